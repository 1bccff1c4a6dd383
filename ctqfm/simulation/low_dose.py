"""The choice between the two simulations, as the command and the transform offer it."""

from dataclasses import dataclass

import numpy as np

from ctqfm.errors import UsageError
from ctqfm.physics import Geometry
from ctqfm.simulation.acquisition import check_photons, simulate_photons
from ctqfm.simulation.dose import check_dose, reduce_dose
from ctqfm.slices import Array, Image, PixelSize


@dataclass(frozen=True)
class LowDose:
    """Either a share of a scan's own dose, or a photon count for a clean image."""

    dose: float | None = None
    photons: float | None = None
    gaussian_hu: float = 0.0
    electronic: float = 0.0
    geometry: Geometry | None = None

    def __post_init__(self) -> None:
        if self.dose is None and self.photons is not None:
            check_photons(self.photons, self.gaussian_hu, self.electronic)
        elif self.dose is None or self.photons is not None:
            raise UsageError("give either a dose or a photon count")
        elif self.gaussian_hu or self.electronic:
            raise UsageError("Gaussian and electronic noise go with a photon count, not a dose")
        else:
            check_dose(self.dose)

    def apply(
        self,
        hu: Image,
        pixel_mm: PixelSize,
        *,
        seed: int | np.random.Generator,
        padding: Array | None = None,
    ) -> Image:
        if self.dose is not None:
            return reduce_dose(
                hu, pixel_mm, self.dose, seed=seed, geometry=self.geometry, padding=padding
            )
        assert self.photons is not None
        return simulate_photons(
            hu,
            pixel_mm,
            self.photons,
            gaussian_hu=self.gaussian_hu,
            electronic=self.electronic,
            seed=seed,
            geometry=self.geometry,
            padding=padding,
        )
