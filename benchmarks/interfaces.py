"""Each command, function and transform beside a peer, by matrix and by number of slices."""

import shutil
import time

import numpy as np
import torch
from common import command, seconds, table
from monai.data import MetaTensor
from monai.transforms import LoadImage
from peers import astra_pair, red_cnn
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from skimage.restoration import estimate_sigma
from timed_inputs import series, slices_at

import ctqfm
from ctqfm import transforms

SIZES = ((256, 64), (512, 1), (512, 64), (1024, 16))  # the side, and the number of slices


def cases(work, side, device):
    """By name: the peer's name, and a function from a count to the seconds that it takes."""
    scan, mm = slices_at(side)

    def stack(count):
        return torch.from_numpy(scan[np.arange(count) % len(scan)]).to(device)

    def folder(count):
        return series(work / f"{side}-{count}", side, count)

    def call(function, make=stack):
        def timed(count):
            given, start = make(count), time.perf_counter()
            function(given)
            torch.get_device_module(device).synchronize()
            return time.perf_counter() - start

        return timed

    def each(function):
        return call(lambda given: [*map(function, given)])

    def transform(kind, **options):
        affine = torch.diag(torch.tensor([mm, mm, 1, 1], dtype=torch.float64))
        return call(
            kind(**options),
            lambda n: MetaTensor(stack(n).permute(2, 1, 0)[None].contiguous(), affine),
        )

    def process(*words, writes=True):
        def timed(count):
            output = ["-o", f"{work / 'out'}/"] if writes else []
            last = [folder(count)] if words[0] == "evaluate" else ["--device", device]
            elapsed, _ = command(*words, folder(count), *output, *last)
            shutil.rmtree(work / "out", ignore_errors=True)
            return elapsed

        return timed

    return {
        "`ctqfm denoise`": ("RED-CNN", process("denoise")),
        "`denoise`": ("RED-CNN", call(lambda hu: ctqfm.denoise(hu, mm, spacing_mm=1))),
        "`Denoise`": ("RED-CNN", transform(transforms.Denoise)),
        "`denoise_photo`": ("RED-CNN", each(ctqfm.denoise_photo)),
        "`ctqfm estimate`": ("`estimate_sigma`", process("estimate", writes=False)),
        "`estimate_noise`": ("`estimate_sigma`", each(lambda hu: ctqfm.estimate_noise(hu, mm))),
        "`EstimateNoise`": ("`estimate_sigma`", transform(transforms.EstimateNoise)),
        "`ctqfm simulate --dose`": ("ASTRA", process("simulate", "--dose", 0.25)),
        "`reduce_dose`": ("ASTRA", call(lambda hu: ctqfm.reduce_dose(hu, mm, 0.25, spacing_mm=1))),
        "`SimulateLowDose`": ("ASTRA", transform(transforms.SimulateLowDose, dose=0.25)),
        "`ctqfm simulate --photons`": ("ASTRA", process("simulate", "--photons", 1e4)),
        "`simulate_photons`": ("ASTRA", call(lambda hu: ctqfm.simulate_photons(hu, mm, 1e4))),
        "`ctqfm evaluate`": ("scikit-image", process("evaluate", writes=False)),
        "`evaluate`": ("scikit-image", call(lambda hu: ctqfm.evaluate(hu, hu.flip(-1)))),
        "`LoadCT`": ("`LoadImage`", call(transforms.LoadCT(), folder)),
    }


def peers(work, side, device):
    first, second = (slices_at(side)[0][:2].clip(-160, 240) + 160) / 400
    source = series(work / f"{side}-32", side, 32)
    return {
        "RED-CNN": red_cnn(side, device, repeats=1),
        "ASTRA": astra_pair(side, device),
        "scikit-image": seconds(
            lambda: (
                peak_signal_noise_ratio(first, second),
                structural_similarity(first, second, data_range=1),
            )
        ),
        "`estimate_sigma`": seconds(lambda: estimate_sigma(first)),
        "`LoadImage`": seconds(lambda: LoadImage()(source), 1) / 32,
    }


def ratio(value):
    return f"{value:.{0 if value >= 10 else 1 if value >= 1 else 2}f}x"


def main(work, device):
    rows = {}
    for side in sorted({side for side, _ in SIZES}):
        times = peers(work, side, device)
        for name, (peer, timed) in cases(work, side, device).items():
            if not name.startswith("`ctqfm"):
                timed(1)  # a function is timed warm, as its peer is
            for count in (count for each, count in SIZES if each == side):
                rows.setdefault(name, [peer]).append(ratio(times[peer] * count / timed(count)))
    heading = ["Speed-up", "Peer", *(f"{count} of {side}²" for side, count in SIZES)]
    table(heading, [[name, *cells] for name, cells in rows.items()])
