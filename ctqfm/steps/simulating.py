"""The steps of `simulate`."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ctqfm.errors import UsageError
from ctqfm.formats.format import Format, Writer
from ctqfm.formats.provenance import Derivation, digest_of
from ctqfm.formats.sinograms import SinogramWriter
from ctqfm.noise import estimate_slice
from ctqfm.physics.scan import Scan, read_scan
from ctqfm.seeds import random_stream
from ctqfm.series import Series
from ctqfm.simulation import LowDose
from ctqfm.simulation.acquisition import scan_slice
from ctqfm.steps.step import Result, Step, describe
from ctqfm.units import Units

_ADDITION = ("113042", "Pixel by pixel addition")


@dataclass(frozen=True, kw_only=True)
class Simulate(Step):
    suffix = "simulated"
    dose: float | None = None
    photons: float | None = None
    gaussian: float = 0.0
    electronic: float = 0.0
    geometry: Path | None = None
    views: int | None = None

    @cached_property
    def _scan(self) -> Scan:
        return (read_scan(self.geometry) or Scan()).with_views(self.views)

    @cached_property
    def _low_dose(self) -> LowDose:
        photons = self._scan.photons if self.dose is None and self.photons is None else self.photons
        geometry = self._scan.geometry if self.geometry or self.views else None
        return LowDose(self.dose, photons, self.gaussian, self.electronic, geometry)

    @property
    def reach(self) -> int:
        return self._low_dose.reach

    def derivations(self, units: Units) -> tuple[Derivation, ...]:
        low_dose = self._low_dose
        settings = f"{low_dose.method}, {describe(low_dose)}, seed {self.seed}, {self.device.type}"
        action, scan = f"SIMULATED {low_dose.amount}", digest_of(self._scan)[:6]
        label = self._label(action, "dose", "photons", geometry=scan)
        return (Derivation("simulate", label, settings, _ADDITION, 2000, changes_dose=True),)

    def reason_to_skip(self, made_by_us: tuple[str, ...]) -> str | None:
        if self.dose is not None and made_by_us[-1:] == ("denoise",):
            return "denoised, so its noise no longer tells its dose (simulate from the original)"
        return None

    def apply(self, series: Series, index: int) -> Result:
        estimate = estimate_slice(series[index])
        seed = (describe(self._low_dose), self.seed)
        return Result([self._low_dose(series, index, seed, estimate)], estimate.sigma_hu)


@dataclass(frozen=True, kw_only=True)
class SimulateSinograms(Simulate):
    suffix = "sinogram"

    @cached_property
    def _counted(self) -> Scan:
        if self._low_dose.photons is None or self.gaussian:
            raise UsageError("--sinogram goes with --photons, and not with --dose or --gaussian")
        return replace(self._scan, photons=self._low_dose.photons, noise_sigma=None)

    def derivations(self, units: Units) -> tuple[Derivation, ...]:
        settings = (
            f"Poisson counts as a sinogram, {describe(self._counted)}, electronic "
            f"{self.electronic}, seed {self.seed}, {self.device.type}"
        )
        return (replace(super().derivations(units)[0], settings=settings),)

    def writer(self, format: Format) -> Writer:
        return SinogramWriter(self._counted)

    def apply(self, series: Series, index: int) -> Result:
        rng = random_stream(describe(self._counted), self.seed, series[index].identity)
        return Result([scan_slice(series[index], self._counted, rng, self.electronic)[0]])
