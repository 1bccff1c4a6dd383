"""Simulate a lower dose."""

import os
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import Randomizable, Transform

from ctqfm.physics import Geometry
from ctqfm.simulation import LowDose
from ctqfm.slices import Image, PixelSize
from ctqfm.transforms.layout import ForEachKey, Layout


class SimulateLowDose(Randomizable, Transform):
    """`ctqfm.reduce_dose` given `dose`, or `ctqfm.simulate_photons` given `photons`.

    Every call draws new noise: from the transform's random state if that was set in this process,
    and else from torch's. A worker of torch's `DataLoader` gets only a copy of the first, which
    would repeat in every worker and epoch.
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
        spacing_mm: float | None = None,
    ) -> None:
        self.low_dose = LowDose(dose, photons, gaussian_hu, electronic, geometry)
        self.layout = Layout(pixel_mm, spacing_mm)
        self._seeded_in: int | None = None

    def set_random_state(
        self, seed: int | None = None, state: np.random.RandomState | None = None
    ) -> "SimulateLowDose":
        super().set_random_state(seed, state)
        self._seeded_in = os.getpid()
        return self

    def __call__(self, image: Image) -> Image:
        if self._seeded_in == os.getpid():
            seed = int(self.R.randint(2**63, dtype=np.int64))
        else:
            seed = int(torch.randint(2**62, (), device="cpu"))
        return self.layout.apply(self.low_dose, image, seed)


class SimulateLowDosed(Randomizable, ForEachKey):
    """The dictionary form of `SimulateLowDose`, which takes the `options`.

    With a `suffix`, the input stays as the target.
    """

    transform: SimulateLowDose

    def __init__(
        self,
        keys: KeysCollection,
        *,
        suffix: str = "",
        allow_missing_keys: bool = False,
        **options: Any,
    ) -> None:
        ForEachKey.__init__(self, keys, SimulateLowDose(**options), suffix, allow_missing_keys)

    def set_random_state(
        self, seed: int | None = None, state: np.random.RandomState | None = None
    ) -> "SimulateLowDosed":
        self.transform.set_random_state(seed, state)
        return self
