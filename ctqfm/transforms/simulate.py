"""Simulate a lower dose."""

import os
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, cast

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import Randomizable, Transform

from ctqfm.errors import UsageError
from ctqfm.physics import Geometry
from ctqfm.seeds import random_stream
from ctqfm.simulation import LowDose
from ctqfm.slices import Image, PixelSize
from ctqfm.transforms.layout import ForEachKey, Layout


class SimulateLowDose(Randomizable, Transform):
    """`ctqfm.reduce_dose` given `dose`, or `ctqfm.simulate_photons` given `photons`.

    Either may be `(lowest, highest)`. Each call then draws one amount, evenly in its logarithm.

    Every call draws new noise: from the transform's random state if that was set in this process,
    and else from torch's. A worker of torch's `DataLoader` gets only a copy of the first, which
    would repeat in every worker and epoch.
    """

    def __init__(
        self,
        *,
        dose: float | tuple[float, float] | None = None,
        photons: float | tuple[float, float] | None = None,
        gaussian_hu: float = 0.0,
        electronic: float = 0.0,
        geometry: Geometry | None = None,
        pixel_mm: PixelSize | None = None,
        spacing_mm: float | None = None,
    ) -> None:
        self.ends = [
            LowDose(*amounts, gaussian_hu, electronic, geometry)
            for amounts in zip(_ends("dose", dose), _ends("photons", photons), strict=True)
        ]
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
        low_dose, highest = self.ends
        if low_dose != highest:
            name = "dose" if low_dose.dose else "photons"
            low, high = (getattr(each, name) for each in self.ends)
            amount = min(low * (high / low) ** random_stream(seed, name).random(), high)
            low_dose = replace(low_dose, **{name: amount})
        return self.layout.apply(low_dose, image, seed)


def _ends(name: str, amount: float | Sequence[float] | None) -> Sequence[float | None]:
    if not isinstance(amount, tuple | list):
        return [cast(float | None, amount)] * 2
    if (
        len(amount) != 2
        or not all(isinstance(each, Real) for each in amount)
        or amount[0] > amount[1]
    ):
        raise UsageError(f"{name} must be one number or (lowest, highest), not {amount!r}")
    return amount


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
