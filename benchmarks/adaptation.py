"""Adaptive against fixed inference from 5% to 50% dose, as in the QFM paper's ablation."""

from functools import partial

import numpy as np
from common import data, frames, table

from ctqfm import denoise, estimate_noise, evaluate, reduce_dose
from ctqfm.quality import Scores
from ctqfm.workers import in_parallel

DOSES, NOMINAL = (0.05, 0.1, 0.25, 0.5), 0.25


def score(slices, lows, method):
    def one(pair):
        frame, low = pair
        return evaluate(frame.hu, method(low, frame.pixel_mm))

    mean = Scores.mean(list(in_parallel(one, zip(slices, lows, strict=True))))
    return f"{mean.psnr_db:.2f} / {mean.ssim:.3f}"


def main():
    slices = [frame for _, frame in frames(data("ct/val"))][::3]
    lows, sigmas = {}, {}
    for dose in DOSES:
        lows[dose] = [reduce_dose(f.hu, f.pixel_mm, dose, seed=i) for i, f in enumerate(slices)]
        estimates = map(estimate_noise, lows[dose], (frame.pixel_mm for frame in slices))
        sigmas[dose] = np.median([estimate.sigma_hu for estimate in estimates])
    methods = {
        "Input": lambda hu, pixel_mm: hu,
        f"Fixed at {sigmas[NOMINAL]:.0f} HU": partial(denoise, sigma_hu=sigmas[NOMINAL]),
        "Adaptive": denoise,
        "Adaptive, the paper's grid": partial(denoise, schedule="paper"),
    }
    print(f"{len(slices)} slices, PSNR dB / SSIM against the routine dose in [-160, 240] HU\n")
    table(
        ["Dose", "Median noise, HU", *methods],
        [
            [
                f"{dose:.0%}",
                f"{sigmas[dose]:.0f}",
                *(score(slices, lows[dose], m) for m in methods.values()),
            ]
            for dose in DOSES
        ],
    )


if __name__ == "__main__":
    main()
