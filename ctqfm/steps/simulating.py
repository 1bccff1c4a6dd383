"""The step of `simulate`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ctqfm.io.provenance import Derivation
from ctqfm.physics.scan import Scan, read_scan
from ctqfm.simulation import LowDose
from ctqfm.simulation.dose import reduce_slice
from ctqfm.steps.step import Plane, Step, describe, random_stream

_ADDITION = ("113042", "Pixel by pixel addition")


@dataclass(frozen=True, kw_only=True)
class Simulate:
    dose: float | None = None
    photons: float | None = None
    gaussian: float = 0.0
    electronic: float = 0.0
    geometry: Path | None = None
    views: int | None = None

    def checked(self) -> tuple[LowDose, Scan]:
        scan = (read_scan(self.geometry) or Scan()).with_views(self.views)
        photons = scan.photons if self.dose is None and self.photons is None else self.photons
        geometry = scan.geometry if self.geometry or self.views else None
        return LowDose(self.dose, photons, self.gaussian, self.electronic, geometry), scan

    def build(self, seed: int, device: torch.device) -> Step:
        low_dose, _ = self.checked()
        derivation = simulation_derivation(low_dose, seed)

        def apply(plane: Plane) -> list[np.ndarray]:
            image, rng = plane.image, random_stream(derivation.settings, plane.identity)
            if low_dose.dose is None:
                hu = low_dose.apply(image.original, image.pixel_mm, seed=rng, padding=image.padding)
            else:
                hu = reduce_slice(image, plane.noise, low_dose.dose, rng, low_dose.geometry)
            return [hu.cpu().numpy()]

        return Step(derivations=(derivation,), suffix="simulated", apply=apply)


def simulation_derivation(low_dose: LowDose, seed: int) -> Derivation:
    if low_dose.dose is not None:
        method, label = "noise insertion", f"SIMULATED {100 * low_dose.dose:.3g}%"
    else:
        method, label = "Poisson counts and FBP", f"SIMULATED {low_dose.photons:g} PHOTONS"
    settings = f"{method}, {describe(low_dose)}, seed {seed}"
    return Derivation("simulate", label, settings, _ADDITION, 2000, changes_dose=True)
