"""The noise that takes a real scan, which has noise already, to a lower dose."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from ctqfm.errors import InputError
from ctqfm.filters import resize
from ctqfm.noise import NoiseEstimate
from ctqfm.noise.beam import Beam, shrink
from ctqfm.noise.rays import coarse_rays
from ctqfm.noise.sharing import noise_correlation
from ctqfm.physics import Geometry, to_attenuation
from ctqfm.seeds import random_stream
from ctqfm.series import MAX_NEIGHBOURS, Series
from ctqfm.simulation.acquisition import ROUTINE_PHOTONS
from ctqfm.simulation.texture import normal, streaked_noise
from ctqfm.slices import Slice
from ctqfm.units import SOFT_TISSUE_HU

# The detector's variance in photons squared, as is usual in simulations of clinical scanners. An
# image does not tell its photon count, so the source is taken to have a routine one.
_ELECTRONIC_VARIANCE = 10.0
_MOST_ELECTRONIC_GAIN = 2.0  # in variance. Scanners filter the rays that are starved past this.
_OFFSETS = np.arange(-MAX_NEIGHBOURS, MAX_NEIGHBOURS + 1)
_LEAST_WEIGHT = 0.03  # a neighbour with less adds under 0.1% of the variance, and is not drawn


def added_noise(
    series: Series,
    index: int,
    estimate: NoiseEstimate,
    dose: float,
    seed: object,
    geometry: Geometry | None,
) -> Tensor | None:
    """Noise with the slice's own map and spectrum, which its neighbours share as they do its own.

    It is None for a slice that is to be left alone, such as one of nothing but clipped air.
    """
    image = series[index]
    if estimate.sigma_hu == 0:
        tissue = image.hu > SOFT_TISSUE_HU[0]
        if tissue.float().mean() > 0.05 and image.hu.min() < image.hu.max():
            raise InputError(
                "the image shows no noise of its own, so a share of its dose means nothing; "
                "simulate it by a photon count instead"
            )
        return None

    def rays(shape: tuple[int, int]) -> Tensor:
        return _shared_draws(series, index, seed, shape).to(image.hu.device)

    field = streaked_noise(image.hu, image.pixel_mm, estimate.spectrum, rays, Beam(), geometry)
    gain = _electronic_gain(image, estimate.fill, dose).sqrt() * math.sqrt(1 / dose - 1)
    return field.mul_(estimate.map_hu).mul_(resize(gain, field.shape))


def _electronic_gain(image: Slice, fill: Tensor | None, dose: float) -> Tensor:
    """A coarse map of the added variance over what photon noise alone would add.

    A ray's variance is 1 / N + e / N^2, so that behind a large patient it grows faster than the
    dose falls: by (1 / dose - 1) (1 + share / dose), where `share` is the second term's.
    """
    small, small_mm = shrink(
        image.hu if fill is None else image.hu.masked_fill(fill, -1e3), image.pixel_mm
    )
    rays = coarse_rays(small.shape, small_mm, small.device)
    integrals = rays.forward(to_attenuation(small).clamp(min=0))
    variance = Beam().ray_variance(integrals, rays.offsets_mm)
    share = _ELECTRONIC_VARIANCE / (_ELECTRONIC_VARIANCE + ROUTINE_PHOTONS * torch.exp(-integrals))
    gain = (1 + share / dose).clamp(max=_MOST_ELECTRONIC_GAIN)
    return (
        (rays.smear(variance * gain) / rays.smear(variance))
        .nan_to_num(1)
        .clamp(1, _MOST_ELECTRONIC_GAIN)
    )


def _shared_draws(series: Series, index: int, seed: object, shape: tuple[int, int]) -> Tensor:
    """Unit normal values: a weighted sum of the draws that belong to the slices around this one.

    Each draw follows from its slice's identity, so chunks agree. Past the end of a run, draws
    belong to the last slice and their distance from it.
    """
    slices = series.neighbours(index, MAX_NEIGHBOURS) | {0: series[index]}
    total = torch.zeros(shape)
    for offset, weight in zip(
        _OFFSETS.tolist(), _weights(noise_correlation(series, index)), strict=True
    ):
        if weight:
            last = min(max(offset, min(slices)), max(slices))
            total.add_(_draw((seed, slices[last].identity, offset - last), shape), alpha=weight)
    return total


@lru_cache(maxsize=24)
def _draw(key: tuple[object, ...], shape: tuple[int, int]) -> Tensor:
    return normal(shape, random_stream(*key), torch.device("cpu"))


def _weights(correlation: float) -> list[float]:
    """The Gaussian slice profile that gives adjacent slices this correlation."""
    profiles = np.exp(-0.5 * (_OFFSETS / np.linspace(0.2, 3, 200)[:, None]) ** 2)
    profiles *= profiles >= _LEAST_WEIGHT
    profiles /= np.linalg.norm(profiles, axis=1, keepdims=True)
    given = (profiles[:, 1:] * profiles[:, :-1]).sum(1)
    return profiles[np.abs(given - correlation).argmin()].tolist()
