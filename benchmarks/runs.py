"""Denoising with neighbours: real noise, added noise, lesions, and resolution across slices.

`runs.py CHECKOUT` also scores another checkout of ctqfm, such as an earlier release's, on single
slices and with its own defaults.
"""

import pickle
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
from common import run_of, table
from measures import coloured_noise, lesion_places, texture_change
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter

from ctqfm import denoise, evaluate, load_model, reduce_dose
from ctqfm.flow.denoising import Qfm
from ctqfm.noise.sharing import noise_correlation
from ctqfm.quality import soft_tissue
from ctqfm.series import Spacing, as_series

NOISES = {"soft, 50 HU": (50, 0.8), "soft, 80 HU": (80, 0.8), "sharp, 80 HU": (80, 1.6)}
CENTRES = (3, 5, 7)


def validation_runs():
    """Slices, pixel size, spacing and the noise's correlation. The thinnest is interpolated."""
    thin, pixel_mm, spacing_mm = run_of("ct/runs/val/RIDER-Pilot-0117/01")
    finer = make_interp_spline(spacing_mm * np.arange(len(thin)), thin, 1)(3 + 0.5 * np.arange(11))
    yield finer.astype(np.float32), pixel_mm, 0.5, 0.72
    yield thin[2:13], pixel_mm, spacing_mm, 0.5
    yield *run_of("ct/runs/val/HCC-015/01"), 0.3
    yield *run_of("ct/runs/val/CRLM-CT-1004/01"), 0.3


def of_one_slice(qfm, hu, pixel_mm, spacing_mm, index):
    return qfm(as_series(hu, pixel_mm, Spacing.of(spacing_mm))[0], index).numpy()


@contextmanager
def other_checkout(folder):
    """Its `denoise`, in a process of its own."""
    serving = (
        "import ctqfm, pickle, sys\n"
        "while sys.stdin.buffer.peek(1):\n"
        "    pickle.dump(ctqfm.denoise(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)\n"
        "    sys.stdout.flush()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", serving], cwd=folder, **pipes) as other:

        def method(hu, pixel_mm, spacing_mm, index):
            pickle.dump((hu[index], pixel_mm), other.stdin)
            other.stdin.flush()
            return pickle.load(other.stdout)

        yield method


def blurred(hu, pixel_mm, spacing_mm, index):
    """The floor: a Gaussian blur that removes about as much soft-kernel noise as the default."""
    return gaussian_filter(hu[index], 1.1 / pixel_mm)


def scores(method, routine, low, pixel_mm, spacing_mm, index):
    """PSNR in two windows, and the contrast that spheres and one-slice calcifications keep."""
    apart_mm = lesion_places(routine[index], pixel_mm, np.random.default_rng(index))
    depths = spacing_mm * (np.arange(len(low))[:, None] - index + np.linspace(-0.4, 0.4, 5))
    sphere = np.float32([np.mean([np.hypot(apart_mm, z) <= 3 for z in zs], 0) for zs in depths])
    speck = np.zeros_like(sphere)
    speck[index] = gaussian_filter(np.float32(apart_mm <= 1), 0.3 / pixel_mm)
    plain = method(low, pixel_mm, spacing_mm, index)
    kept = [
        ((method(low + hu * shape, pixel_mm, spacing_mm, index) - plain) * shape[index]).sum()
        / (hu * np.square(shape[index]).sum())
        for hu, shape in ((-30, sphere), (400, speck))
    ]
    return [
        evaluate(routine[index], plain, window).psnr_db for window in ("aapm", "ldct-chest")
    ] + kept


def added_noise(methods):
    rows, rng = [], np.random.default_rng(0)
    for routine, pixel_mm, spacing_mm, correlation in validation_runs():
        for name, (sigma_hu, cutoff) in NOISES.items():
            low = routine + sigma_hu * coloured_noise(
                routine.shape, pixel_mm, cutoff, correlation, rng
            )
            means = (
                np.mean([scores(method, routine, low, pixel_mm, spacing_mm, i) for i in CENTRES], 0)
                for method in methods.values()
            )
            cells = ["{:.2f}, {:.2f}, {:.1%}, {:.1%}".format(*each) for each in means]
            rows.append([f"{spacing_mm:.1f}", name, *cells])
    print("PSNR dB in [-160, 240] and in the lung window; sphere and calcification kept\n")
    table(["Spacing, mm", "Noise", *methods], rows)


def half_frequency(profile):
    """Where the transfer function of a profile across slices falls to a half."""
    transfer = np.abs(np.fft.rfft(profile, 512))
    falling = transfer[: np.argmax(transfer < 0.4 * transfer[0]) + 1] / transfer[0]
    return np.interp(0.5, falling[::-1], np.arange(len(falling))[::-1])


def real_noise(methods):
    low, pixel_mm, spacing_mm = run_of("ct/low-dose-series")
    guide = gaussian_filter(low, (2, 0, 0))
    # A 900 HU coin, as thin as the 1.25 mm slices can show it.
    coins = lesion_places(guide[16], pixel_mm, np.random.default_rng(0)) <= 5
    profile = np.exp(-4 * np.log(2) * (spacing_mm * (np.arange(len(low)) - 16) / 1.25) ** 2)
    with_coins, rows = low + np.float32(900 * profile[:, None, None] * coins), []
    for name, method in methods.items():
        one = partial(method, pixel_mm=pixel_mm, spacing_mm=spacing_mm)
        inner, ends = (
            np.mean([texture_change(low[i], one(low, index=i), guide[i]) for i in places], 0)
            for places in (range(3, 29, 2), (0, 31))
        )
        seen = [(one(with_coins, index=i) - one(low, index=i))[coins].mean() for i in range(11, 22)]
        lost = 1 - half_frequency(seen) / half_frequency(profile)
        rows.append([name, *(f"{share:z.0%}" for share in (*inner, *ends, lost))])
    heading = ["Noise removed", "Mean frequency's fall", "Removed at the ends", "Fall there"]
    table(["Low-dose series", *heading, "Resolution lost across slices"], rows)


def simulated_sharing():
    rows = []
    for part in ("val/RIDER-Pilot-0117/01", "val/HCC-015/01", "train/KiTS-00000/01"):
        hu, pixel_mm, spacing_mm = run_of(f"ct/runs/{part}")
        (series,) = as_series(hu, pixel_mm, Spacing.of(spacing_mm))
        removed = hu - denoise(hu, pixel_mm)
        added = reduce_dose(hu, pixel_mm, 0.25, spacing_mm=spacing_mm) - hu
        tissue = soft_tissue(hu[5])
        own, new = (np.diag(np.corrcoef(each[:, tissue]), 1).mean() for each in (removed, added))
        estimated = np.mean([noise_correlation(series, index) for index in range(len(hu))])
        rows.append([f"{spacing_mm:.1f}", *(f"{each:.2f}" for each in (own, estimated, new))])
    table(["Spacing, mm", "Of what denoising removes", "Estimated", "Of what is added"], rows)


if __name__ == "__main__":
    qfms = {"Default": Qfm(load_model()), "No neighbours": Qfm(load_model(), neighbours=False)}
    chosen = {name: partial(of_one_slice, qfm) for name, qfm in qfms.items()}
    with ExitStack() as stack:
        chosen |= {name: stack.enter_context(other_checkout(name)) for name in sys.argv[1:]}
        real_noise(chosen | {"Blur": blurred})
        added_noise(chosen | {"Blur": blurred})
    simulated_sharing()
