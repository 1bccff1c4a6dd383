"""Denoisers that know nothing. A figure counts only where it is better than theirs."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import torch
from scipy.ndimage import gaussian_filter, uniform_filter1d
from scipy.optimize import brentq
from torch import Tensor

from ctqfm.defaults import DEFAULT_STRENGTH
from ctqfm.flow import Model, load_model
from ctqfm.flow.sparing import without_low_frequencies

Floor = Callable[[Tensor, float], Tensor]
BLUR, SLAB, ERASER = "Blur at equal noise", "Slab of 3 slices", "Erasing network"
_BLURS_MM = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


def unchanged(hu: Tensor, pixel_mm: float) -> Tensor:
    """The noisy input."""
    return hu


def blur(sigma_mm: float) -> Floor:
    """A Gaussian blur of each slice."""

    def blurred(hu: Tensor, pixel_mm: float) -> Tensor:
        sigma = sigma_mm / pixel_mm
        return torch.from_numpy(gaussian_filter(hu.cpu().numpy(), sigma, axes=(-2, -1)))

    return blurred


def equal_blur(noise_hu: float, noise_after: Callable[[Floor], float]) -> Floor:
    """The blur that leaves `noise_hu`, as `noise_after(denoiser)` measures it, or the nearest."""

    def excess(sigma_mm: float) -> float:
        return noise_after(blur(sigma_mm)) - noise_hu

    # Too wide a blur spreads edges into the measure, so the search goes up from no blur.
    if excess(0) <= 0:
        return unchanged
    for narrow, wide in pairwise(_BLURS_MM):
        if excess(wide) <= 0:
            return blur(brentq(excess, narrow, wide, xtol=0.005))
    return blur(min(_BLURS_MM, key=excess))


def slab(slices: int = 3) -> Floor:
    """A thicker slice: the running mean of `slices`."""

    def averaged(hu: Tensor, pixel_mm: float) -> Tensor:
        return torch.from_numpy(uniform_filter1d(hu.cpu().numpy(), slices, 0))

    return averaged


def eraser(model: Model | str | Path | None = None, strength: float = DEFAULT_STRENGTH) -> Floor:
    """`ctqfm.denoise` with a network that takes the whole image for noise.

    What it keeps is owed to the strength and to the band that the model spares, not to a network.
    """
    spared_per_mm = load_model(model, "qfm-ct").spared_per_mm

    def erased(hu: Tensor, pixel_mm: float) -> Tensor:
        return hu - strength * without_low_frequencies(hu, (pixel_mm, pixel_mm), spared_per_mm)

    return erased
