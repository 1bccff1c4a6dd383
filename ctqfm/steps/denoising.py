"""The steps of `denoise`."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ctqfm.defaults import DEFAULT_STRENGTH
from ctqfm.flow.denoising import Qfm
from ctqfm.flow.named import Named, load_denoiser
from ctqfm.formats.provenance import Derivation
from ctqfm.noise import estimate_slice
from ctqfm.series import Series
from ctqfm.steps.step import Result, Step
from ctqfm.units import Units

SMOOTHING = ("113087", "Smoothing")  # the standard has no code for denoising


class _Denoising(Step):
    suffix = "denoised"

    def reason_to_skip(self, made_by_us: tuple[str, ...]) -> str | None:
        return "already denoised" if made_by_us[-1:] == ("denoise",) else None


@dataclass(frozen=True, kw_only=True)
class Denoise(_Denoising):
    strength: float = DEFAULT_STRENGTH
    sigma: float | None = None
    schedule: str = "adaptive"
    neighbours: bool = True
    model: Path | None = None

    @cached_property
    def _qfm(self) -> Qfm:
        model = self._load(self.model, "qfm-ct")
        return Qfm(model, self.strength, self.sigma, self.schedule, self.neighbours)

    @property
    def reach(self) -> int:
        return self._qfm.reach

    @property
    def model_digest(self) -> str:
        return self._qfm.model.digest

    def derivations(self, units: Units) -> tuple[Derivation, ...]:
        sigma = "estimated" if self.sigma is None else f"{float(self.sigma)} HU"
        settings = (
            f"QFM, model {self.model_digest[:16]}, strength {float(self.strength)}, sigma {sigma}, "
            f"schedule {self.schedule}, up to {self.reach} neighbours a side, {self.arithmetic}"
        )
        if self._qfm.model.design.eight_bit and self.arithmetic.integers:
            settings += " and int8"
        label = self._label("DENOISED", "seed", model=self.model_digest[:6])
        return (Derivation("denoise", label, settings, SMOOTHING, 1000),)

    def apply(self, series: Series, index: int) -> Result:
        estimate = estimate_slice(series[index])
        shortfall = None if self._qfm.noise_hu(estimate) else "NOT DENOISED, as no noise was found"
        return Result([self._qfm(series, index, estimate)], estimate.sigma_hu, shortfall)


@dataclass(frozen=True, kw_only=True)
class DenoiseWith(_Denoising):
    """The user's own `FILE.py:NAME` or `module:NAME`. It runs code, so no YAML file may name it."""

    denoiser: str
    neighbours: bool = True

    @cached_property
    def _named(self) -> Named:
        return load_denoiser(self.denoiser, self.device)

    @cached_property
    def reach(self) -> int:
        return self._named.custom.reach if self.neighbours else 0

    @property
    def model_digest(self) -> str:
        return self._named.digest

    def derivations(self, units: Units) -> tuple[Derivation, ...]:
        name = re.sub(r"[^A-Za-z0-9_.:-]", "_", self._named.name)[-100:]
        settings = (
            f"the user's denoiser {name}, code {self.model_digest[:16]}, "
            f"up to {self.reach} neighbours a side, {self.device.type}"
        )
        alone = "" if self.neighbours else ", alone"
        label = f"DENOISED ({name[-22:]} {self.model_digest[:6]}{alone})"
        return (Derivation("denoise", label, settings, SMOOTHING, 1000),)

    def apply(self, series: Series, index: int) -> Result:
        return Result([self._named.custom.on_slice(series, index, self.reach)])
