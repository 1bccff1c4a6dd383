"""What the CT and MRI reconstruction steps share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ctqfm.defaults import SAMPLERS
from ctqfm.flow import Model
from ctqfm.io.files import SPREAD_STEP
from ctqfm.io.provenance import Derivation
from ctqfm.posterior import Method, Posterior
from ctqfm.posterior.sampler import Beta
from ctqfm.steps.step import describe
from ctqfm.workers import in_parallel


@dataclass(frozen=True, kw_only=True)
class Reconstruct:
    method: str = SAMPLERS[0]
    beta: Beta | None = None
    kappa: float | None = None
    steps: int | None = None
    samples: int = 1
    model: Path | None = None

    def checked(self, names: tuple[str, ...]) -> Method:
        method = Method(self.method, self.beta, self.kappa, self.steps, self.samples)
        method.require_in(names)
        return method


def model_hash(method: Method, model: Model) -> str | None:
    return model.digest if method.name in SAMPLERS else None


def derivations(
    method: Method, model: Model, sampling: str, details: str, seed: int
) -> tuple[Derivation, ...]:
    """The mean's, and the standard deviation's if there are several samples."""
    prior = f", model {digest[:16]}" if (digest := model_hash(method, model)) else ""
    mean = Derivation(
        step="reconstruct",
        label=f"{method.name.upper()} {sampling}",
        settings=f"{describe(method)}{prior}, {details}, seed {seed}",
        code=("113961", "Reconstruction Algorithm"),
        series_offset=3000,
        changes_dose=True,
    )
    spread = replace(
        mean,
        step=SPREAD_STEP,
        label=f"STD {mean.label}",
        code=("113061", "Standard Deviation"),
        series_offset=4000,
    )
    return (mean, spread) if method.samples > 1 else (mean,)


def as_arrays(posterior: Posterior) -> list[np.ndarray]:
    return [image.cpu().numpy() for image in (posterior.mean, posterior.std) if image is not None]


def over_slices(work: Callable[[int], list[np.ndarray]], count: int) -> list[np.ndarray]:
    """Each output of `work(index)`, stacked over the slices."""
    return [np.stack(images) for images in zip(*in_parallel(work, range(count)), strict=True)]
