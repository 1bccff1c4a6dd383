"""Simulate a lower dose."""

from functools import partial

import numpy as np
from monai.config import KeysCollection
from monai.transforms import Randomizable, Transform

from ctqfm.physics import Geometry
from ctqfm.simulation import LowDose
from ctqfm.slices import Image, PixelSize
from ctqfm.transforms.layout import ForEachKey, in_plane


class SimulateLowDose(Randomizable, Transform):
    """`ctqfm.reduce_dose` given `dose`, or `ctqfm.simulate_photons` given `photons`.

    Every call draws new noise from the transform's random state.
    """

    def __init__(
        self,
        *,
        dose: float | None = None,
        photons: float | None = None,
        gaussian_hu: float = 0.0,
        electronic: float = 0.0,
        geometry: Geometry | None = None,
        pixel_mm: PixelSize | None = None,
    ) -> None:
        self.low_dose = LowDose(dose, photons, gaussian_hu, electronic, geometry)
        self.pixel_mm = pixel_mm

    def __call__(self, image: Image) -> Image:
        seed = int(self.R.randint(2**63, dtype=np.int64))
        return in_plane(partial(self.low_dose.apply, seed=seed), image, self.pixel_mm)


class SimulateLowDosed(Randomizable, ForEachKey):
    """The dictionary form of `SimulateLowDose`. With a `suffix`, the input stays as the target."""

    transform: SimulateLowDose

    def __init__(
        self,
        keys: KeysCollection,
        *,
        dose: float | None = None,
        photons: float | None = None,
        gaussian_hu: float = 0.0,
        electronic: float = 0.0,
        geometry: Geometry | None = None,
        pixel_mm: PixelSize | None = None,
        suffix: str = "",
        allow_missing_keys: bool = False,
    ) -> None:
        transform = SimulateLowDose(
            dose=dose,
            photons=photons,
            gaussian_hu=gaussian_hu,
            electronic=electronic,
            geometry=geometry,
            pixel_mm=pixel_mm,
        )
        ForEachKey.__init__(self, keys, transform, suffix, allow_missing_keys)

    def set_random_state(
        self, seed: int | None = None, state: np.random.RandomState | None = None
    ) -> "SimulateLowDosed":
        self.transform.set_random_state(seed, state)
        return self
