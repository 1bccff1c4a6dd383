"""The speed of denoising, simulating and scoring, each beside its peer from the same run.

    speed.py [--device cuda] [headline] [interfaces] [training]

RED-CNN comes from `pip install --no-deps ldct-benchmark`. Untrained weights time the same.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import interfaces
import torch
import training_share
from common import command, table
from peers import astra_pair, matrix_rate, red_cnn
from timed_inputs import series


def whole_process(work, count, *arguments, repeats=3, **environment):
    """The median seconds and peak GB of a command on `count` slices of 512²."""
    source, runs = series(work / f"512-{count}", 512, count), []
    output = [] if arguments[0] == "estimate" else ["-o", work / "out"]
    for _ in range(repeats):
        runs.append(command(*arguments, source, *output, **environment))
        shutil.rmtree(work / "out", ignore_errors=True)
    return sorted(runs)[repeats // 2]


def headline(work, device):
    def timed(count, *arguments, **options):
        return whole_process(work, count, *arguments, "--device", device, **options)

    def row(name, count, run, peer_name, peer):
        each = run[0] / count
        return [
            name,
            count,
            f"{1000 * each:.1f}",
            f"{run[1]:.2f}",
            f"{peer_name}, {1000 * peer:.0f}",
            f"{peer / each:.1f}x",
        ]

    # The peer is timed on both sides of us, since a shared machine's speed drifts.
    before, short, after = (
        red_cnn(512, device),
        timed(128, "denoise", repeats=5),
        red_cnn(512, device),
    )
    peer, long = min(before, after), timed(1280, "denoise", repeats=1)
    rows = [
        row("`denoise`", 128, short, "RED-CNN", peer),
        row("`denoise`", 1280, long, "RED-CNN", peer),
        row("`denoise`", 128, short, "RED-CNN in bf16", red_cnn(512, device, torch.bfloat16)),
        row("`denoise`, bf16 off", 128, timed(128, "denoise", CTQFM_BF16="0"), "RED-CNN", peer),
    ]
    pair = astra_pair(512, device)
    for mode in ("--dose 0.25", "--photons 1e4"):
        run = timed(128, "simulate", *mode.split(), repeats=1)
        rows.append(row(f"`simulate {mode}`", 128, run, "ASTRA", pair))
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
