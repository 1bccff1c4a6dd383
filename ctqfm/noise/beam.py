"""How photon statistics spread noise over a slice."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ctqfm.filters import resize
from ctqfm.noise.rays import coarse_rays
from ctqfm.physics import to_attenuation
from ctqfm.units import WATER_PER_MM

_COARSE_SIDE = 64
_BOWTIE_RADIUS_MM = 200.0
# Scanners filter rays that are starved of photons, so variance stops growing behind metal.
_MAX_LINE_INTEGRAL = 11.0


@dataclass(frozen=True)
class Beam:
    """What a scanner does to even out its photon counts. The defaults are a typical body scan.

    Attributes:
        hardening: variance grows as exp(hardening * p) with the line integral p.
        bowtie: the share of a 400 mm water cylinder's profile that the bowtie filter cancels.
        modulation: the share of each view's mean variance that the tube current cancels.
    """

    hardening: float = 0.85
    bowtie: float = 0.6
    modulation: float = 0.5

    def ray_variance(self, integrals: Tensor, offsets_mm: Tensor) -> Tensor:
        """Each ray's variance after the logarithm, up to one factor. Offsets are at the centre."""
        chord = (_BOWTIE_RADIUS_MM**2 - offsets_mm**2).clamp(min=0).sqrt()
        filtered = self.bowtie * WATER_PER_MM * 2 * (_BOWTIE_RADIUS_MM - chord)
        variance = torch.exp(self.hardening * (integrals.clamp(max=_MAX_LINE_INTEGRAL) + filtered))
        return variance / variance.mean(-1, keepdim=True) ** self.modulation


def shrink(
    hu: Tensor, pixel_mm: tuple[float, float], side: int = _COARSE_SIDE
) -> tuple[Tensor, tuple[float, float]]:
    """A copy of at most `side` pixels a side over the same extent, and its pixel size."""
    rows, columns = hu.shape
    small = resize(hu, (min(rows, side), min(columns, side)), "area")
    return small, (pixel_mm[0] * rows / small.shape[0], pixel_mm[1] * columns / small.shape[1])


def variance_shape(small_hu: Tensor, pixel_mm: tuple[float, float], beam: Beam) -> Tensor:
    """FBP's noise variance at each pixel of a shrunken slice, up to one factor."""
    rays = coarse_rays(small_hu.shape, pixel_mm, small_hu.device)
    variance = beam.ray_variance(
        rays.forward(to_attenuation(small_hu).clamp(min=0)), rays.offsets_mm
    )
    # What ringing is left must not take a pixel below what its quietest rays would give it.
    return rays.smear(variance).maximum(variance.amin(1).sum())
