"""The step of `denoise --noise gaussian` and `--noise poisson`."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ctqfm.flow import Model, denoise_photo
from ctqfm.flow.photos import check_photo_settings
from ctqfm.formats.format import Format
from ctqfm.formats.photos import Photos
from ctqfm.formats.provenance import Derivation
from ctqfm.series import Series
from ctqfm.steps.denoising import SMOOTHING
from ctqfm.steps.step import Result, Step
from ctqfm.units import Units


@dataclass(frozen=True, kw_only=True)
class DenoisePhotos(Step):
    suffix = "denoised"
    is_slow = True
    noise: str
    strength: float = 1.0
    sigma: float | None = None
    schedule: str = "adaptive"
    model: Path | None = None

    @cached_property
    def _model(self) -> Model:
        check_photo_settings(self.noise, self.strength, self.sigma, self.schedule)
        return self._load(self.model, "qfm-photo")

    @property
    def formats(self) -> tuple[Format, ...]:
        return (Photos(),)

    @property
    def model_digest(self) -> str:
        return self._model.digest

    def derivations(self, units: Units) -> tuple[Derivation, ...]:
        sigma = "estimated" if self.sigma is None else float(self.sigma)
        settings = (
            f"QFM for {self.noise} noise, model {self.model_digest[:16]}, strength "
            f"{float(self.strength)}, sigma {sigma}, schedule {self.schedule}, {self.arithmetic}"
        )
        return (Derivation("denoise", "DENOISED", settings, SMOOTHING, 1000),)

    def apply(self, series: Series, index: int) -> Result:
        denoised = denoise_photo(
            series[index].values,
            self.noise,
            strength=self.strength,
            sigma=self.sigma,
            schedule=self.schedule,
            model=self._model,
        )
        return Result([denoised])
