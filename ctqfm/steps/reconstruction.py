"""What the CT and MRI reconstruction steps share."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from ctqfm.defaults import SAMPLERS
from ctqfm.flow.model import Kind, Model
from ctqfm.formats.provenance import Derivation
from ctqfm.formats.source import SPREAD_STEP
from ctqfm.posterior import Method
from ctqfm.posterior.sampler import Beta
from ctqfm.steps.step import Step, describe
from ctqfm.units import Units

# CID 7203 has no code for a reconstruction or a standard deviation. These are the nearest.
_RESAMPLING, _MEAN = ("113085", "Spatial resampling"), ("113049", "Pixel by pixel mean")


@dataclass(frozen=True, kw_only=True)
class Reconstruct(Step):
    suffix = "reconstructed"
    is_slow = True
    methods: ClassVar[tuple[str, ...]]
    prior_kind: ClassVar[Kind]
    method: str = SAMPLERS[0]
    beta: Beta | None = None
    kappa: float | None = None
    steps: int | None = None
    samples: int = 1
    model: Path | None = None
    ignore_fit: bool = False

    @cached_property
    def _method(self) -> Method:
        method = Method(self.method, self.beta, self.kappa, self.steps, self.samples)
        method.require_in(self.methods)
        return method

    @cached_property
    def _prior(self) -> Model:
        return self._load(self.model, self.prior_kind)

    @property
    def model_digest(self) -> str | None:
        return self._prior.digest if self._method.name in SAMPLERS else None

    @abstractmethod
    def _sampling(self, units: Units) -> tuple[str, str]:
        """What is measured of input in `units`: in a word or two, and in full."""

    def derivations(self, units: Units) -> tuple[Derivation, ...]:
        """The mean's, and the standard deviation's if there are several samples."""
        (brief, details), digest = self._sampling(units), self.model_digest
        action = f"{self._method.name.upper()} {brief}"
        label = self._label(action, "method", "views", "acceleration", model=self._prior.digest[:6])
        prior = f", model {digest[:16]}" if digest else ""
        settings = (
            f"{describe(self._method)}{prior}, {details}, seed {self.seed}, {self.arithmetic}"
        )
        mean = Derivation("reconstruct", label, settings, _RESAMPLING, 3000, changes_dose=True)
        spread = replace(
            mean, step=SPREAD_STEP, label=f"STD {label}", code=_MEAN, series_offset=4000
        )
        return (mean, spread) if self.samples > 1 else (mean,)
