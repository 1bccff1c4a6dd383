"""A scan of a clean image with a given number of photons (the QFM paper's Eq. 33)."""

import numpy as np
import torch
from torch import Tensor

from ctqfm.physics import Geometry, Projector, to_attenuation
from ctqfm.physics.scan import Scan
from ctqfm.simulation.texture import normal
from ctqfm.slices import Slice

ROUTINE_PHOTONS = 1e5
FLOOR_PHOTONS = 1.0
# CUDA's Poisson sampler counts in 32 bits. Past this mean, a draw at it is stretched to fit.
_MOST_DRAWN = 1e6


def photon_counts(expected: Tensor, rng: np.random.Generator) -> Tensor:
    """Poisson counts, drawn where `expected` lies so that a sinogram never has to leave a GPU."""
    generator = torch.Generator(expected.device).manual_seed(int(rng.integers(2**63)))
    counts = torch.poisson(expected.clamp(max=_MOST_DRAWN), generator)
    if expected.max() <= _MOST_DRAWN:
        return counts
    unit = (counts - _MOST_DRAWN) / _MOST_DRAWN**0.5
    return torch.where(expected > _MOST_DRAWN, expected + expected.sqrt() * unit, counts)


def noisy_sinogram(
    integrals: Tensor, photons: float, rng: np.random.Generator, electronic: float = 0.0
) -> Tensor:
    """-log(I / I0), with I = Poisson(I0 exp(-p)) + N(0, electronic^2), floored at one photon."""
    counts = photon_counts(photons * torch.exp(-integrals.double()), rng)
    if electronic:
        counts += electronic * normal(counts.shape, rng, counts.device)
    return -torch.log(counts.clamp(min=FLOOR_PHOTONS) / photons).float()


def line_integrals(image: Slice, geometry: Geometry) -> tuple[Tensor, Projector]:
    """A slice's noise-free sinogram. Nothing attenuates less than air does."""
    projector = Projector(geometry, image.hu.shape, image.pixel_mm)
    return projector.forward(to_attenuation(image.hu).clamp(min=0)), projector


def scan_slice(
    image: Slice, scan: Scan, rng: np.random.Generator, electronic: float = 0.0
) -> tuple[Tensor, Projector]:
    """The slice's sinogram, with the noise that `scan` states."""
    integrals, projector = line_integrals(image, scan.geometry)
    if scan.photons is not None:
        return noisy_sinogram(integrals, scan.photons, rng, electronic), projector
    noise = (scan.noise_sigma or 0) * normal(integrals.shape, rng, integrals.device)
    return integrals + noise, projector
