"""A scan of a clean image with a given number of photons (the QFM paper's Eq. 33)."""

import numpy as np
import torch
from torch import Tensor

from ctqfm.errors import require_between
from ctqfm.physics import Geometry, Projector, to_attenuation, to_hu
from ctqfm.simulation.texture import normal
from ctqfm.slices import Array, Image, PixelSize, Slice, map_slices
from ctqfm.units import MAX_PHOTONS

ROUTINE_PHOTONS = 1e5
_FLOOR = 1.0


def check_photons(photons: float, gaussian_hu: float, electronic: float) -> None:
    require_between("photons", photons, _FLOOR, MAX_PHOTONS)
    require_between("the Gaussian noise in HU", gaussian_hu, 0)
    require_between("the electronic noise", electronic, 0)


def noisy_sinogram(
    integrals: Tensor, photons: float, rng: np.random.Generator, electronic: float = 0.0
) -> Tensor:
    """-log(I / I0), with I = Poisson(I0 exp(-p)) + N(0, electronic^2), floored at one photon."""
    expected = photons * torch.exp(-integrals.double())
    # Drawn where the sinogram lies, so that it never has to leave a GPU.
    generator = torch.Generator(expected.device).manual_seed(int(rng.integers(2**63)))
    counts = torch.poisson(expected, generator)
    if electronic:
        counts += electronic * normal(counts.shape, rng, counts.device)
    return -torch.log(counts.clamp(min=_FLOOR) / photons).float()


def line_integrals(image: Slice, geometry: Geometry) -> tuple[Tensor, Projector]:
    """A slice's noise-free sinogram. Nothing attenuates less than air does."""
    projector = Projector(geometry, image.hu.shape, image.pixel_mm)
    return projector.forward(to_attenuation(image.hu).clamp(min=0)), projector


def simulate_photons(
    hu: Image,
    pixel_mm: PixelSize,
    photons: float,
    *,
    gaussian_hu: float = 0.0,
    electronic: float = 0.0,
    seed: int | np.random.Generator = 0,
    geometry: Geometry | None = None,
    padding: Array | None = None,
) -> Image:
    """Scan `(..., rows, columns)` in HU with `photons` a ray: FBP(-log(I / I0)) + eta.

    eta is white noise of `gaussian_hu`, and `electronic` is the detector's noise in photons. The
    whole image goes through FBP. For a scan that has noise already, use `reduce_dose`.
    """
    check_photons(photons, gaussian_hu, electronic)

    def rescanned(image: Slice, rng: np.random.Generator) -> Tensor:
        integrals, projector = line_integrals(image, geometry or Geometry())
        scanned = to_hu(projector.fbp(noisy_sinogram(integrals, photons, rng, electronic)))
        if gaussian_hu:
            scanned += gaussian_hu * normal(scanned.shape, rng, scanned.device)
        return image.changed_by(scanned - image.hu)

    return map_slices(rescanned, hu, pixel_mm, padding, seed)
