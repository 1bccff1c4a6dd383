"""The speed of denoising, simulating and scoring, each beside its peer from the same run.

    speed.py [--device cuda] [headline] [interfaces] [training]

RED-CNN comes from `pip install --no-deps ldct-benchmark`. Untrained weights time the same.
"""

import argparse
import shutil
import tempfile
from functools import partial
from pathlib import Path

import interfaces
import numpy as np
import torch
import training_share
from common import command, table
from peers import astra_pair, matrix_rate, red_cnn
from timed_inputs import series


def whole_process(work, count, *arguments, **environment):
    """The seconds a slice and peak GB of a command on `count` slices of 512²."""
    source = series(work / f"512-{count}", 512, count)
    seconds, peak_gb = command(*arguments, source, "-o", work / "out", **environment)
    shutil.rmtree(work / "out")
    return seconds / count, peak_gb


def headline(work, device):
    def row(name, count, peer_name, peer, runs, **environment):
        """The peer is timed before each run, since a shared machine's speed drifts."""
        words = [*name.split("`")[1].split(), "--device", device]
        rounds = [(peer(), *whole_process(work, count, *words, **environment)) for _ in range(runs)]
        theirs, ours, peak_gb = np.transpose(rounds)
        ratios = theirs / ours
        spread = f" ({ratios.min():.0f} to {ratios.max():.0f})" if runs > 1 else ""
        return [
            name,
            count,
            f"{1000 * np.median(ours):.1f}",
            f"{peak_gb.max():.2f}",
            f"{peer_name}, {1000 * np.median(theirs):.0f}",
            f"{np.median(ratios):.0f}x{spread}",
        ]

    full, halved = (
        partial(red_cnn, 512, device, dtype, repeats=1) for dtype in (torch.float32, torch.bfloat16)
    )
    pair = partial(astra_pair, 512, device)
    rows = [
        row("`denoise`", 128, "RED-CNN", full, 5),
        row("`denoise`", 1280, "RED-CNN", full, 1),
        row("`denoise`", 128, "RED-CNN in bf16", halved, 1),
        row("`denoise`, bf16 off", 128, "RED-CNN", full, 1, CTQFM_BF16="0"),
        row("`denoise`, all float32", 128, "RED-CNN", full, 1, CTQFM_BF16="0", CTQFM_INT8="0"),
        row("`simulate --dose 0.25`", 128, "ASTRA", pair, 1),
        row("`simulate --photons 1e4`", 128, "ASTRA", pair, 1),
    ]
    table(
        ["Whole process", "Slices", "ms a slice", "Peak GB", "Peer, ms a slice", "Speed-up"], rows
    )


PARTS = {
    "headline": headline,
    "interfaces": interfaces.main,
    "training": lambda work, device: training_share.main(device),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    rates = [matrix_rate(given.device, dtype) for dtype in (torch.float32, torch.bfloat16)]
    print(f"{given.device}, {torch.get_num_threads()} threads, torch {torch.__version__}.")
    print(f"Matrix rate: {rates[0]:.0f} GFLOP/s in float32, {rates[1]:.0f} in bf16.\n")
    with tempfile.TemporaryDirectory() as folder:
        for part in given.parts:
            PARTS[part](Path(folder), given.device)
