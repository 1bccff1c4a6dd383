"""Denoising, lesion contrast, the estimator and simulation, against Mayo's real pairs."""

import tempfile
from pathlib import Path

import numpy as np
from common import command, data, frames, table
from scipy.ndimage import gaussian_filter, minimum_filter

from ctqfm import denoise, estimate_noise, evaluate
from ctqfm.quality import Scores, soft_tissue

LESION_MM, LESION_HU, LESIONS_A_SLICE = 6, -30, 12


def run(*arguments):
    """The frames that a command writes, with default settings."""
    with tempfile.TemporaryDirectory() as folder:
        command(*arguments, "-o", folder)
        return [frame for _, frame in frames(Path(folder))]


def lesion_mask(full, rng):
    """Disks at least 25 mm apart, wherever 15 mm around is soft tissue of 0 to 200 HU."""
    smooth, pixel_mm = gaussian_filter(full.hu, 2), full.pixel_mm[0]
    room = minimum_filter((smooth > 0) & (smooth < 200), round(15 / pixel_mm))
    rows, columns = np.indices(smooth.shape)
    mask = np.zeros_like(room)
    for _ in range(LESIONS_A_SLICE):
        if room.any():
            row, column = rng.choice(np.argwhere(room)) + rng.uniform(-0.5, 0.5, 2)
            distance_mm = np.hypot(rows - row, columns - column) * pixel_mm
            mask |= distance_mm <= LESION_MM / 2
            room &= distance_mm > 25
    return mask


def contrast_kept(low, full, rng):
    """For each pixel of the lesions: the output with them minus the output without them."""
    mask = lesion_mask(full, rng)
    with_lesions, without = denoise(np.stack([low.hu + LESION_HU * mask, low.hu]), low.pixel_mm)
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
        k: [p for p in pairs if p["kernel"] == k] for k in sorted({p["kernel"] for p in pairs})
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
    close = sum(abs(estimate - 1) <= 0.12 for estimate in column["estimate"])
    ratio = "{:.2f} ({:.2f} to {:.2f})".format(*np.percentile(column["ratio"], [50, 0, 100]))
    return {
        "Pairs": len(pairs),
        "Quarter dose, PSNR dB / SSIM": f"{before.psnr_db:.2f} / {before.ssim:.3f}",
        "Denoised, PSNR dB / SSIM": f"{after.psnr_db:.2f} / {after.ssim:.3f}",
        "Least gain, dB": f"{min(p['after'].psnr_db - p['before'].psnr_db for p in pairs):.2f}",
        "Soft-tissue bias, HU: mean (worst pair)": f"{after.bias_hu:.2f} ({worst['after']:.2f})",
        "The same for the quarter dose itself": f"{before.bias_hu:.2f} ({worst['before']:.2f})",
        "Largest shift by denoising, HU": f"{np.abs(column['shift']).max():.2f}",
        "Lesion contrast kept": f"{np.concatenate(column['kept']).mean():.1%}",
        "Estimate over truth": f"{min(column['estimate']):.2f} to {max(column['estimate']):.2f}",
        "Estimates within 12%": close,
        "Quarter over full estimate: median (range)": ratio,
        "Simulated level, median error": f"{np.median(np.abs(column['level'])):.1%}",
        "Simulated mean frequency, median error": f"{np.median(np.abs(column['frequency'])):.1%}",
    }


if __name__ == "__main__":
    main()
