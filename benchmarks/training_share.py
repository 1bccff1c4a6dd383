"""The share of training that the network's forward and backward passes take.

The run is a twentieth of the default one, with its bank of slices shrunk to match.
"""

import tempfile
import time
from pathlib import Path
from unittest import mock

import torch
from common import data

from ctqfm.flow.network import UNet
from ctqfm.training import TrainingConfig, train

SHRINK = 20


def main(device="cpu"):
    default, inside = TrainingConfig(), []
    config = TrainingConfig(
        steps=default.bank_steps // SHRINK,
        bank_slices=default.bank_slices // SHRINK,
        validation_share=0,
    )

    def timed(function):
        def call(*arguments):
            torch.get_device_module(device).synchronize()
            start = time.perf_counter()
            result = function(*arguments)
            torch.get_device_module(device).synchronize()
            inside.append(time.perf_counter() - start)
            return result

        return call

    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(UNet, "forward", timed(UNet.forward)),
        mock.patch.object(torch.Tensor, "backward", timed(torch.Tensor.backward)),
    ):
        start = time.perf_counter()
        train(config, data("ct/train"), Path(folder) / "model", device=device)
        total = time.perf_counter() - start
    step_ms, share = 1000 * total / config.steps, sum(inside) / total
    print(f"Training: {step_ms:.0f} ms a step, {share:.0%} in the network.\n")


if __name__ == "__main__":
    main()
