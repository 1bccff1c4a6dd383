"""What each strength gains and costs at quarter dose, and the bias in water from 3 to 60 HU.

`tradeoff.py PICTURE.png` also draws the curves.
"""

import sys

import lesions
import numpy as np
from common import data, frames, table
from matplotlib.figure import Figure

from ctqfm import denoise, evaluate
from ctqfm.defaults import DEFAULT_STRENGTH
from ctqfm.quality.qa import assess

STRENGTHS = (0.3, 0.5, DEFAULT_STRENGTH, 0.8, 1.0)
LESION = ("Liver lesion, -30 HU", 6)
NAMES = [
    "Noise removed",
    "Mean frequency's fall",
    "TTF loss, 100 HU",
    "TTF loss, 900 HU",
    "6 mm lesion lost",
]


def losses(result):
    old, new = result.noisy, result.denoised
    kept = [new.transfer[hu].half_per_mm / old.transfer[hu].half_per_mm for hu in (100, 900)]
    return [
        1 - share
        for share in (new.noise_hu / old.noise_hu, new.mean_per_mm / old.mean_per_mm, *kept)
    ]


def main():
    measured = {
        (r.kernel, r.strength): losses(r) for r in assess(doses=[0.25], strengths=STRENGTHS)
    }
    trials = [
        (mm, scans, {LESION: masks[LESION]})
        for mm, scans, masks in lesions.trials(4)
        if LESION in masks
    ]
    pairs = [*zip(frames(data("mayo/quarter")), frames(data("mayo/full")), strict=True)]
    rows = []
    for strength in STRENGTHS:
        kept = lesions.contrast_kept(trials, strength=strength)[LESION]
        measured["soft", strength].append(1 - kept["Soft, 25 HU"])
        measured["sharp", strength].append(1 - kept["Sharp, 60 HU"])
        results = [
            (full.hu, denoise(low.hu, low.pixel_mm, strength=strength))
            for (_, low), (_, full) in pairs
        ]
        both = zip(measured["soft", strength], measured["sharp", strength], strict=True)
        psnr = np.mean([evaluate(*pair).psnr_db for pair in results])
        rows.append([strength, *(f"{a:z.0%} / {b:z.0%}" for a, b in both), f"{psnr:.2f}"])
    table(["Strength (soft / sharp)", *NAMES, "Mayo PSNR dB"], rows)
    levels = [
        r for r in assess(doses=[100, 17, 4, 1, 0.043], repeats=8) if 2.9 < r.noisy.noise_hu < 70
    ]
    noise = [result.noisy.noise_hu for result in levels]
    bias = max(abs(result.denoised.bias_hu[0] - result.noisy.bias_hu[0]) for result in levels)
    print(f"Most shift in water at {min(noise):.0f} to {max(noise):.0f} HU of noise: {bias:.3f} HU")
    if sys.argv[1:]:
        draw(measured, sys.argv[1])


def draw(measured, path):
    figure = Figure((9, 3.4), layout="constrained")
    for axis, kernel in zip(figure.subplots(1, 2, sharey=True), ("soft", "sharp"), strict=True):
        curves = 100 * np.array([[0] * len(NAMES), *(measured[kernel, each] for each in STRENGTHS)])
        axis.plot((0, *STRENGTHS), curves, marker=".", label=NAMES)
        axis.axvline(DEFAULT_STRENGTH, color="grey", linestyle=":")
        axis.set(title=f"{kernel.capitalize()} kernel, quarter dose", xlabel="Strength", ylabel="%")
    figure.legend(*axis.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main()
