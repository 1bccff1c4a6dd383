"""The share of a whole training run that the forward and backward passes take.

`training_share.py CONFIG` runs another config than fine-tuning's.
"""

import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch
from common import data

from ctqfm import load_model
from ctqfm.flow.network import UNet
from ctqfm.io.settings_file import read_settings
from ctqfm.training import TrainingConfig, train

CONFIG = Path(__file__).parents[1] / "configs/fine-tune.yaml"


def main(device, path=CONFIG):
    config, inside = read_settings(path, TrainingConfig), []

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
        train(config, data("ct/train"), Path(folder) / "model", init=load_model(), device=device)
        total = time.perf_counter() - start
    step_ms, share = 1000 * total / config.steps, sum(inside) / total
    print(f"Training: {step_ms:.0f} ms a step, {share:.0%} in the network.\n")


if __name__ == "__main__":
    main("cpu", *map(Path, sys.argv[1:]))
