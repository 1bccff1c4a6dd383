"""Hounsfield units and linear attenuation."""

from ctqfm.slices import Image
from ctqfm.units import WATER_PER_MM


def to_attenuation(hu: Image) -> Image:
    """mu = mu_water (1 + HU / 1000), in 1/mm."""
    return (hu / 1000 + 1) * WATER_PER_MM


def to_hu(per_mm: Image) -> Image:
    """The inverse of `to_attenuation`."""
    return (per_mm / WATER_PER_MM - 1) * 1000
