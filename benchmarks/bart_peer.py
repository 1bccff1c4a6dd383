"""`reconstruct_mri` against BART's ESPIRiT and L1-wavelet: python benchmarks/bart_peer.py

It needs `bart`. Each of BART's images gets the weight and the scale that suit it best.
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from coil_problems import coil_problems, every_fifth, root_sum_of_squares
from common import data, table
from problems import MrProblem
from scipy.ndimage import binary_fill_holes

from ctqfm import Method, reconstruct_mri
from ctqfm.formats.cfl import planes, read_cfl, write_cfl
from ctqfm.physics.masks import sampling_mask

WEIGHTS = (0.001, 0.002, 0.004, 0.008)


def timed(work):
    """Its result, and its seconds by the clock and in the processor, with those of children."""
    before = time.perf_counter(), sum(os.times()[:4])
    return work(), np.subtract((time.perf_counter(), sum(os.times()[:4])), before)


def bart(problem, weight):
    with tempfile.TemporaryDirectory() as folder:
        coils, rows, columns = problem.kspace.shape
        write_cfl(problem.kspace * problem.mask, (1, rows, columns, coils), Path(folder, "k.cfl"))
        script = f"bart ecalib -m1 -c0 -r20 k maps && bart pics -S -l1 -r{weight} -i100 k maps x"
        _, seconds = timed(
            lambda: subprocess.run(script, shell=True, cwd=folder, check=True, capture_output=True)
        )
        image = np.abs(planes(read_cfl(Path(folder, "x.cfl"))).squeeze())
    return image * np.vdot(image, problem.truth) / np.vdot(image, image), seconds


def psnrs(problem, image):
    """Of the whole image, and inside the body, where the reference's noise floor plays no part."""
    squares = np.square((np.abs(image) - problem.truth) / problem.truth.max())
    inside = binary_fill_holes(problem.truth > 0.2 * np.percentile(problem.truth, 99))
    return -10 * np.log10([squares.mean(), squares[inside].mean()])


def compared(problem):
    """Two PSNRs for each of four images, and then BART's two times and ours."""
    peers = [bart(problem, weight) for weight in WEIGHTS]
    ours, seconds = timed(lambda: problem.solve(Method()))
    return [
        psnrs(problem, problem.solve(Method("zero-filled")).mean),
        np.max([psnrs(problem, image) for image, _ in peers], axis=0),
        psnrs(problem, ours.mean),
        psnrs(problem, reconstruct_mri(problem.kspace, problem.mask, denoise=True).mean),
        np.median([each for _, each in peers], axis=0),
        seconds,
    ]


if __name__ == "__main__":
    brain = np.array(planes(read_cfl(data("mr/kspace/brain_8coil_full.cfl")))[0, 0])
    truth = root_sum_of_squares(brain)
    cases = {
        "Brain, equispaced": [MrProblem(truth, brain, every_fifth(truth.shape), None)],
        "Brain, random": [MrProblem(truth, brain, sampling_mask(truth.shape, 4), None)],
        "Simulated, equispaced": coil_problems("scoring"),
    }
    reconstruct_mri(brain, every_fifth(truth.shape), Method(steps=1))  # loads the prior
    rows = [
        [name, *("{:.2f} / {:.2f}".format(*pair) for pair in np.mean([*map(compared, each)], 0))]
        for name, each in cases.items()
    ]
    images = ["Zero-filled", "BART", "β-Flow", "With `--denoise`"]
    table(["PSNR dB, whole / body", *images, "BART's s, clock / CPU", "Ours"], rows)
