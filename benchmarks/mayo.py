"""Denoising, lesion contrast, the estimator and simulation, against Mayo's real pairs."""

import tempfile
from pathlib import Path

import numpy as np
from common import command, data, frames, table
from measures import lesion_places, texture_change
from scipy.ndimage import gaussian_filter

from ctqfm import denoise, estimate_noise, evaluate
from ctqfm.quality import Scores, soft_tissue

LESION_MM, LESION_HU = 6, -30


def run(*arguments):
    """The frames that a command writes, with default settings."""
    with tempfile.TemporaryDirectory() as folder:
        command(*arguments, "-o", folder)
        return [frame for _, frame in frames(Path(folder))]


def contrast_kept(low, full, rng, **settings):
    """For each pixel of the lesions: the output with them minus the output without them."""
    mask = lesion_places(full.hu, full.pixel_mm[0], rng) <= LESION_MM / 2
    scans = np.stack([low.hu + LESION_HU * mask, low.hu])
    with_lesions, without = denoise(scans, low.pixel_mm, **settings)
    return (with_lesions - without)[mask] / LESION_HU


def mean_frequency(noise, tissue, size=32):
    """Of the radially averaged spectrum of Hann-windowed soft-tissue patches, in cycles a pixel."""
    windows = [
        np.lib.stride_tricks.sliding_window_view(a, (size, size))[:: size // 2, :: size // 2]
        for a in (noise, tissue)
    ]
    patches = windows[0][windows[1].mean((2, 3)) > 0.9]
    taper = np.outer(np.hanning(size), np.hanning(size))
    power = np.mean(
        np.abs(np.fft.fft2((patches - patches.mean((1, 2), keepdims=True)) * taper)) ** 2, 0
    )
    ring = np.rint(np.hypot(*np.meshgrid(*[np.fft.fftfreq(size, 1 / size)] * 2)))
    rings = np.arange(1, size // 2 + 1)
    return np.average(rings, weights=[power[ring == index].mean() for index in rings]) / size


def smooth(hu):
    """The body with next to no noise or detail, to carry a known noise."""
    return np.where(soft_tissue(hu), 40, gaussian_filter(hu, 4))


def main():
    headers, lows = zip(*frames(data("mayo/quarter")), strict=True)
    fulls = [frame for _, frame in frames(data("mayo/full"))]
    denoised = run("denoise", data("mayo/quarter"))
    simulated = run("simulate", data("mayo/full"), "--dose", 0.25)
    rng, pairs = np.random.default_rng(0), []
    for header, low, full, result, fake in zip(
        headers, lows, fulls, denoised, simulated, strict=True
    ):
        tissue, real, added = soft_tissue(full.hu), low.hu - full.hu, fake.hu - full.hu
        sigmas = [estimate_noise(frame.hu, frame.pixel_mm).sigma_hu for frame in (low, full)]
        pairs.append(
            {
                "kernel": header.kernel,
                "patient": header.patient,
                "texture": texture_change(low.hu, result.hu, full.hu),
                "added": estimate_noise(smooth(full.hu) + real, low.pixel_mm).sigma_hu
                / real[tissue].std(),
                "before": evaluate(full.hu, low.hu),
                "after": evaluate(full.hu, result.hu),
                "shift": (result.hu - low.hu)[tissue].mean(),
                "kept": contrast_kept(low, full, rng),
                # The pair shares the full dose's noise, a quarter of the variance.
                "estimate": sigmas[0] / (real[tissue].std() * np.sqrt(4 / 3)),
                "ratio": sigmas[0] / sigmas[1],
                "level": added[tissue].std() / real[tissue].std() - 1,
                "frequency": mean_frequency(added, tissue) / mean_frequency(real, tissue) - 1,
            }
        )
    groups = {
        name: [p for p in pairs if p[key] == name]
        for key in ("kernel", "patient")
        for name in sorted({p[key] for p in pairs})
    }
    columns = [summary(group) for group in (*groups.values(), pairs)]
    print(f"window {pairs[0]['after'].window}\n")
    table(
        ["", *groups, "All"], [[name, *(column[name] for column in columns)] for name in columns[0]]
    )


def summary(pairs):
    column = {key: [pair[key] for pair in pairs] for key in pairs[0]}
    before, after = Scores.mean(column["before"]), Scores.mean(column["after"])
    worst = {key: max(abs(scores.bias_hu) for scores in column[key]) for key in ("before", "after")}
    removed, fall = np.mean(column["texture"], 0)
    added = f"{min(column['added']):.2f} to {max(column['added']):.2f}"
    level = f"{np.median(np.abs(column['level'])):.1%} ({np.mean(column['level']):+.1%})"
    close = sum(abs(estimate - 1) <= 0.05 for estimate in column["estimate"])
    ratio = "{:.2f} ({:.2f} to {:.2f})".format(*np.percentile(column["ratio"], [50, 0, 100]))
    return {
        "Pairs": len(pairs),
        "Quarter dose, PSNR dB / SSIM": f"{before.psnr_db:.2f} / {before.ssim:.3f}",
        "Denoised, PSNR dB / SSIM": f"{after.psnr_db:.2f} / {after.ssim:.3f}",
        "Least gain, dB": f"{min(p['after'].psnr_db - p['before'].psnr_db for p in pairs):.2f}",
        "Soft-tissue bias, HU: mean (worst pair)": f"{after.bias_hu:.2f} ({worst['after']:.2f})",
        "The same for the quarter dose itself": f"{before.bias_hu:.2f} ({worst['before']:.2f})",
        "Largest shift by denoising, HU": f"{np.abs(column['shift']).max():.2f}",
        "Noise removed in flat tissue": f"{removed:.0%}",
        "Its mean frequency's fall": f"{fall:.0%}",
        "Lesion contrast kept": f"{np.concatenate(column['kept']).mean():.1%}",
        "Estimate over truth": f"{min(column['estimate']):.2f} to {max(column['estimate']):.2f}",
        "Estimates within 5%": close,
        "Estimate of the added noise alone, over its truth": added,
        "Quarter over full estimate: median (range)": ratio,
        "Simulated level, median error (signed mean)": level,
        "Simulated mean frequency, median error": f"{np.median(np.abs(column['frequency'])):.1%}",
    }


if __name__ == "__main__":
    main()
