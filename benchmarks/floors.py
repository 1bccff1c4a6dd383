"""The denoisers that stand beside ours in every table, each as `(hu, pixel_mm) -> hu`.

BM3D is for non-commercial use only, so nothing installs it: `pip install bm3d` for `--bm3d`.
"""

import argparse
from functools import partial

import numpy as np
import torch
from measures import flat_noise
from scipy.ndimage import find_objects, gaussian_filter, maximum_filter

from ctqfm import denoise
from ctqfm.defaults import DEFAULT_STRENGTH
from ctqfm.quality import floors

OURS, BM3D = "ctqfm", "BM3D, true spectrum"


def arguments(description, **more):
    """`more` gives further options by their defaults."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", help="a model file in place of the shipped one")
    parser.add_argument("--strength", type=float, default=DEFAULT_STRENGTH)
    parser.add_argument("--bm3d", action="store_true", help="add BM3D, which takes minutes")
    parser.add_argument("--alone", action="store_true", help="leave out the floors")
    for name, default in more.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    return parser.parse_args()


def line_up(given, noisy, pixel_mm, spacing_mm=None, noise=None, guide=None):
    """Ours, the floors and the peer, for stacks like `noisy`.

    The blur leaves as much noise as ours does in the flattest tissue of `guide`. `noise` is a
    stack of noise alone, from which BM3D is told the spectrum.
    """
    ours = partial(denoise, spacing_mm=spacing_mm, strength=given.strength, model=given.model)
    chosen = {OURS: ours}
    if not given.alone:
        middle = slice(max(len(noisy) // 2 - 2, 0), len(noisy) // 2 + 3)
        guides = (noisy if guide is None else guide)[middle]
        level = flat_noise(guides)
        chosen[floors.BLUR] = floors.equal_blur(
            level(ours(noisy, pixel_mm)[middle]),
            lambda blur: level(blur(torch.from_numpy(noisy[middle]), pixel_mm).numpy()),
        )
        if spacing_mm:
            chosen[floors.SLAB] = floors.slab(3)
        chosen[floors.ERASER] = floors.eraser(given.model, given.strength)
    if given.bm3d and noise is not None:
        chosen[BM3D] = bm3d_for(noise)
    return chosen


def apply(denoiser, hu, pixel_mm):
    """On an array."""
    return np.asarray(denoiser(torch.from_numpy(np.float32(hu)), pixel_mm))


def bm3d_for(noise):
    """BM3D for correlated noise (Mäkinen, Azzari and Foi 2020), slice by slice.

    `noise` is `(count, rows, columns)`, with NaN where it does not count.
    """
    import bm3d

    np.trapz = np.trapezoid  # bm4d 4.2 uses a name that NumPy 2.4 dropped
    known = np.isfinite(noise)
    power = np.square(np.abs(np.fft.fft2(np.nan_to_num(noise)))).sum(0) / known.sum()
    power = gaussian_filter(power, min(power.shape) / 100, mode="wrap")
    profile = bm3d.BM3DProfile()
    profile.num_threads = 1

    def denoised(hu, pixel_mm):
        images = hu.numpy()
        index = [
            np.rint(np.fft.fftfreq(new) * old).astype(int)
            for new, old in zip(images.shape[1:], power.shape, strict=True)
        ]
        # Its settings are for images in [0, 1].
        spectrum = power[np.ix_(*index)] * images[0].size / 2000**2
        return np.stack([bm3d.bm3d(x / 2000, spectrum, profile) for x in images]) * 2000

    return denoised


def within(mask, denoiser):
    """A slow denoiser, run only on the box around the pixels that are scored."""
    box = find_objects(np.uint8(maximum_filter(mask, 33)))[0]

    def denoised(hu, pixel_mm):
        result = hu.numpy().copy()
        result[:, *box] = denoiser(hu[:, *box], pixel_mm)
        return result

    return denoised


def flattened(hu, pixel_mm):
    """Looks clean and keeps strong edges, but erases whatever is faint or small."""
    fine, coarse = (floors.blur(mm)(hu, pixel_mm) for mm in (1.5, 6))
    return torch.where((fine - coarse).abs() < 60, coarse, hu)


def with_specks(noise_hu):
    """Draws a bright or dark speck of about 3 mm and 6 times the noise in every 2,500 pixels."""

    def denoised(hu, pixel_mm):
        rng = np.random.default_rng(0)
        seeds = rng.choice(np.float32([-1, 0, 1]), hu.shape, p=[2e-4, 1 - 4e-4, 2e-4])
        specks = floors.blur(1.2)(torch.from_numpy(seeds), pixel_mm)
        return hu + specks * (6 * noise_hu * 2 * np.pi * (1.2 / pixel_mm) ** 2)

    return denoised
