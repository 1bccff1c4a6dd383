"""Denoising, lesion contrast, the estimator and simulation, against Mayo's real pairs."""

import tempfile
from pathlib import Path

import numpy as np
from common import command, data, frames, table
from floors import BM3D, apply, arguments, line_up, within
from measures import lesion_places, texture_change
from scipy.ndimage import binary_opening, gaussian_filter, label, maximum_filter, minimum_filter

from ctqfm import estimate_noise, evaluate
from ctqfm.quality import Scores, floors, soft_tissue
from ctqfm.quality.intervals import Interval

LESION_MM, LESION_HU = 6, -30
SPECK_MM, SPECK_HU = 2, 400


def run(*words):
    """The frames that a command writes, with default settings."""
    with tempfile.TemporaryDirectory() as folder:
        command(*words, "-o", folder)
        return [frame for _, frame in frames(Path(folder))]


def against_floors(given, low, full, rng):
    """Each denoiser's figures for one pair.

    Contrast is the output with lesions minus the output without, over their pixels. Every other
    place has a calcification.
    """
    pixel_mm, tissue = low.pixel_mm[0], soft_tissue(full.hu)
    apart_mm = lesion_places(full.hu, pixel_mm, rng)
    is_even = label(apart_mm < 8)[0] % 2 == 0
    masks = is_even & (apart_mm <= LESION_MM / 2), ~is_even & (apart_mm <= SPECK_MM / 2)
    scans = np.stack([low.hu, low.hu + LESION_HU * masks[0] + SPECK_HU * masks[1]])
    # The pair shares the full dose's noise, a quarter of the variance.
    noise = np.where(tissue, (low.hu - full.hu) * np.sqrt(4 / 3), np.nan)
    chosen = line_up(given, scans[:1], pixel_mm, None, noise[None], full.hu[None])
    if BM3D in chosen:
        chosen[BM3D] = within(binary_opening(tissue, iterations=4), chosen[BM3D])
    figures = {}
    for name, denoiser in ({"Quarter dose": floors.unchanged} | chosen).items():
        plain, with_lesions = apply(denoiser, scans, pixel_mm)
        figures[name] = {
            "scores": evaluate(full.hu, plain, pixel_mm=pixel_mm),
            "texture": texture_change(low.hu, plain, full.hu),
            "lesion": (with_lesions - plain)[masks[0]] / LESION_HU,
            "speck": (with_lesions - plain)[masks[1]] / SPECK_HU,
        }
    return figures


def floors_table(title, pairs):
    rows = []
    for name in pairs[0]["floors"]:
        each = {key: [p["floors"][name][key] for p in pairs] for key in pairs[0]["floors"][name]}
        mean = Scores.mean(each["scores"])
        gains = (
            s.psnr_db - p["before"].psnr_db for s, p in zip(each["scores"], pairs, strict=True)
        )
        shares = [*np.mean(each["texture"], 0)]
        shares += [np.concatenate(each[key]).mean() for key in ("lesion", "speck")]
        cells = [f"{mean.psnr_db:.2f}", f"{Interval.of_mean(gains):z.2f}" if rows else ""]
        cells += [f"{value:.3f}" for value in (mean.ssim, mean.vif, mean.detectability)]
        rows.append([name, *cells, f"{mean.bias_hu:.2f}", *(f"{share:z.0%}" for share in shares)])
    scores = ["PSNR dB", "Gain, dB", "SSIM", "VIF", "d' over full dose", "Bias, HU"]
    kept = [f"{LESION_MM} mm, {LESION_HU} HU kept", f"{SPECK_MM} mm, +{SPECK_HU} HU kept"]
    table([title, *scores, "Noise removed", "Mean frequency's fall", *kept], rows)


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


def whole_over_added(low, full, tissue):
    """The quarter dose's noise over that of the pair's difference, with no assumption.

    It is taken from the finest detail of the flattest tissue. Anatomy there makes it a little high.
    """
    guide = gaussian_filter(full, 2)
    span = maximum_filter(guide, 9) - minimum_filter(guide, 9)
    flat = tissue & (span < np.percentile(span[tissue], 30))
    whole, added = ((hu - gaussian_filter(hu, 1))[flat].std() for hu in (low, low - full))
    return whole / added


def main():
    given = arguments(__doc__)
    model = ["--model", given.model] if given.model else []
    headers, lows = zip(*frames(data("mayo/quarter")), strict=True)
    fulls = [frame for _, frame in frames(data("mayo/full"))]
    denoised = run("denoise", data("mayo/quarter"), "--strength", given.strength, *model)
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
                "added": estimate_noise(smooth(full.hu) + real, low.pixel_mm).sigma_hu
                / real[tissue].std(),
                "before": evaluate(full.hu, low.hu),
                "after": evaluate(full.hu, result.hu),
                "shift": (result.hu - low.hu)[tissue].mean(),
                "floors": against_floors(given, low, full, rng),
                # The pair shares the full dose's noise, a quarter of the variance.
                "estimate": sigmas[0] / (real[tissue].std() * np.sqrt(4 / 3)),
                "whole": whole_over_added(low.hu, full.hu, tissue),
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
    floors_table("All pairs", pairs)
    for kernel in sorted({p["kernel"] for p in pairs}):
        floors_table(kernel, groups[kernel])
    table(
        ["", *groups, "All"], [[name, *(column[name] for column in columns)] for name in columns[0]]
    )


def summary(pairs):
    column = {key: [pair[key] for pair in pairs] for key in pairs[0]}
    before, after = Scores.mean(column["before"]), Scores.mean(column["after"])
    worst = {key: max(abs(scores.bias_hu) for scores in column[key]) for key in ("before", "after")}
    added = f"{min(column['added']):.2f} to {max(column['added']):.2f}"
    level = f"{np.median(np.abs(column['level'])):.1%} ({np.mean(column['level']):+.1%})"
    close = sum(abs(estimate - 1) <= 0.05 for estimate in column["estimate"])
    whole = np.array(column["whole"])
    direct = np.array(column["estimate"]) * np.sqrt(4 / 3) / whole
    ratio = "{:.2f} ({:.2f} to {:.2f})".format(*np.percentile(column["ratio"], [50, 0, 100]))
    return {
        "Pairs": len(pairs),
        "Quarter dose, PSNR dB / SSIM": f"{before.psnr_db:.2f} / {before.ssim:.3f}",
        "Denoised, PSNR dB / SSIM": f"{after.psnr_db:.2f} / {after.ssim:.3f}",
        "Least gain, dB": f"{min(p['after'].psnr_db - p['before'].psnr_db for p in pairs):.2f}",
        "Soft-tissue bias, HU: mean (worst pair)": f"{after.bias_hu:.2f} ({worst['after']:.2f})",
        "The same for the quarter dose itself": f"{before.bias_hu:.2f} ({worst['before']:.2f})",
        "Largest shift by denoising, HU": f"{np.abs(column['shift']).max():.2f}",
        "Estimate over truth": f"{min(column['estimate']):.2f} to {max(column['estimate']):.2f}",
        "Estimates within 5%": close,
        "Whole over added noise, as measured": f"{whole.min():.2f} to {whole.max():.2f}",
        "Estimate over the truth by that": f"{direct.min():.2f} to {direct.max():.2f}",
        "Within 5% of that": int((np.abs(direct - 1) <= 0.05).sum()),
        "Estimate of the added noise alone, over its truth": added,
        "Quarter over full estimate: median (range)": ratio,
        "Simulated level, median error (signed mean)": level,
        "Simulated mean frequency, median error": f"{np.median(np.abs(column['frequency'])):.1%}",
    }


if __name__ == "__main__":
    main()
