"""Every speed figure, each beside its peer from the same run.

    speed.py [--device cuda] [headline] [interfaces] [training] [reconstruction]

RED-CNN comes from `pip install --no-deps ldct-benchmark`. Untrained weights time the same.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import astra_peer
import interfaces
import torch
import training_share
from common import command, seconds, table
from peers import astra_pair, matrix_rate, red_cnn
from timed_inputs import series, slices_at

import ctqfm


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
    before, short, after = red_cnn(512, device), timed(128, "denoise"), red_cnn(512, device)
    peer, long = min(before, after), timed(1280, "denoise", repeats=1)
    rows = [
        row("`denoise`", 128, short, "RED-CNN", peer),
        row("`denoise`", 1280, long, "RED-CNN", peer),
        row("`denoise`", 128, short, "RED-CNN in bf16", red_cnn(512, device, torch.bfloat16)),
        row("`denoise`, bf16 off", 128, timed(128, "denoise", CTQFM_BF16="0"), "RED-CNN", peer),
        row("`estimate`", 128, timed(128, "estimate"), "`denoise`", short[0] / 128),
        row("`estimate`", 1280, timed(1280, "estimate", repeats=1), "`denoise`", long[0] / 1280),
    ]
    pair = astra_pair(512, device)
    for mode in ("--dose 0.25", "--photons 1e4"):
        run = timed(128, "simulate", *mode.split(), repeats=1)
        rows.append(row(f"`simulate {mode}`", 128, run, "ASTRA", pair))
    table(
        ["Whole process", "Slices", "ms a slice", "Peak GB", "Peer, ms a slice", "Speed-up"], rows
    )

    hu, pixel_mm = slices_at(512)
    one = torch.from_numpy(hu[0]).to(device)
    times = [
        seconds(lambda f=f: f(one, pixel_mm), 15) for f in (ctqfm.estimate_noise, ctqfm.denoise)
    ]
    print(
        f"As functions on one slice, the estimate takes {times[0] / times[1]:.0%} of denoising.\n"
    )
    starts = {
        "`import torch`": seconds(
            lambda: subprocess.run([sys.executable, "-c", "import torch"]), 5
        ),
        "`ctqfm --help`": min(command("--help")[0] for _ in range(3)),
        "`ctqfm denoise`, one slice": timed(1, "denoise", repeats=5)[0],
    }
    base = starts["`import torch`"]
    table(
        ["Start-up", "Seconds", "Over torch's"],
        [[k, f"{v:.2f}", f"{v / base:.2f}"] for k, v in starts.items()],
    )


def reconstruction(work, device):
    """On the CPU, whatever the device."""
    astra_peer.main()
    try:
        import deepinv_peer
    except ImportError as error:
        print(f"No reconstruction peer: {error}.\n")
    else:
        for kind in ("ct", "mri"):
            deepinv_peer.main(kind)


PARTS = {
    "headline": headline,
    "interfaces": interfaces.main,
    "training": lambda work, device: training_share.main(device),
    "reconstruction": reconstruction,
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
