"""A lower dose from a real scan, which has noise already."""

import math

import numpy as np
from torch import Tensor

from ctqfm.errors import InputError, require_between
from ctqfm.noise import NoiseEstimate, estimate_slice
from ctqfm.noise.beam import Beam
from ctqfm.physics import Geometry
from ctqfm.simulation.texture import streaked_noise
from ctqfm.slices import Array, Image, PixelSize, Slice, map_slices
from ctqfm.units import SOFT_TISSUE_HU


def check_dose(dose: float) -> None:
    require_between("dose", dose, 0, 1, open_low=True)


def reduce_dose(
    hu: Image,
    pixel_mm: PixelSize,
    dose: float,
    *,
    seed: int | np.random.Generator = 0,
    geometry: Geometry | None = None,
    padding: Array | None = None,
) -> Image:
    """`(..., rows, columns)` in HU as it would look at `dose` times its own dose.

    x + sqrt(1 / dose - 1) n, where n is photon noise after FBP with the level, map and spectrum
    estimated from x. The anatomy is not reconstructed again, so it loses no resolution.
    `geometry` only shapes the streaks. Each slice of a stack gets independent noise.
    """
    check_dose(dose)

    def reduced(image: Slice, rng: np.random.Generator) -> Tensor:
        return reduce_slice(image, estimate_slice(image), dose, rng, geometry)

    return map_slices(reduced, hu, pixel_mm, padding, seed)


def reduce_slice(
    image: Slice,
    estimate: NoiseEstimate,
    dose: float,
    rng: np.random.Generator,
    geometry: Geometry | None,
) -> Tensor:
    if dose == 1:
        return image.original
    # A real series may hold slices of little but clipped air, which must not fail.
    if estimate.sigma_hu == 0 and (image.hu > SOFT_TISSUE_HU[0]).float().mean() > 0.05:
        raise InputError(
            "the image shows no noise of its own, so a share of its dose means nothing; "
            "simulate it by a photon count instead"
        )
    field = streaked_noise(image.hu, image.pixel_mm, estimate.spectrum, rng, Beam(), geometry)
    return image.changed_by(math.sqrt(1 / dose - 1) * estimate.map_hu * field)
