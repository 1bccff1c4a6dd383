"""β-Flow's defaults against tuned classical methods: python benchmarks/classical.py ct|mri"""

import sys
from functools import partial

import numpy as np
import torch
from common import data, table
from problems import MrProblem, cell, ct_problems, mr_problems, scores
from sigpy.mri.app import L1WaveletRecon

from ctqfm import Method
from ctqfm.physics.masks import sampling_mask
from ctqfm.physics.mri import to_image

TV_WEIGHTS = (1, 3, 10)
WAVELET_WEIGHTS = (3e-4, 1e-3, 3e-3, 1e-2, 3e-2)


def best(candidates, problems):
    return max(candidates, key=lambda weight: scores(problems, candidates[weight])[0])


def ct():
    rows, tv = [], {weight: Method("tv", weight=weight) for weight in TV_WEIGHTS}
    for views in (18, 60):
        weight, problems = (
            best(tv, ct_problems("tuning", views)),
            ct_problems("scoring", views, each=2),
        )
        results = [scores(problems, method) for method in (Method("fbp"), tv[weight], Method())]
        rows.append([views, *map(cell, results), weight, f"{results[2][0] - results[1][0]:.2f}"])
    table(["Views", "FBP", "TV", "β-Flow", "TV's weight", "Gain over TV, dB"], rows)


def l1_wavelet(problem, weight):
    kspace = (problem.kspace * problem.mask)[None]
    strength = weight * problem.truth.max()
    return L1WaveletRecon(
        kspace, np.ones_like(kspace), strength, max_iter=200, show_pbar=False
    ).run()


def measured_head(acceleration):
    kspace = np.load(data("mr/kspace/head_1coil_full.npy"))
    truth = to_image(torch.from_numpy(kspace)).abs().numpy()
    return [MrProblem(truth, kspace, sampling_mask(kspace.shape, acceleration), None)]


def mri():
    rows, wavelet = [], {weight: partial(l1_wavelet, weight=weight) for weight in WAVELET_WEIGHTS}
    for acceleration in (4, 8):
        weight = best(wavelet, mr_problems("tuning", acceleration))
        groups = {
            "magnitudes": mr_problems("scoring", acceleration, 3),
            "with a smooth phase": mr_problems("scoring", acceleration, 3, with_phase=True),
            "measured head": measured_head(acceleration),
        }
        for name, problems in groups.items():
            results = [
                scores(problems, m) for m in (Method("zero-filled"), wavelet[weight], Method())
            ]
            rows.append([f"{acceleration}x, {name}", *map(cell, results), weight])
    table(["", "Zero-filled", "L1-wavelet", "β-Flow", "Wavelet's weight"], rows)


if __name__ == "__main__":
    {"ct": ct, "mri": mri}[sys.argv[1]]()
