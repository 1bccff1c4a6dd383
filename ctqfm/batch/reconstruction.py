"""What the CT and MRI reconstruction steps share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctqfm.batch.steps import describe
from ctqfm.defaults import SAMPLERS
from ctqfm.errors import InputError
from ctqfm.flow import Model
from ctqfm.io.header import SPREAD_STEP
from ctqfm.io.provenance import Derivation
from ctqfm.posterior import Method, Posterior
from ctqfm.workers import in_parallel


def derivations(
    method: Method, model: Model, sampling: str, details: str, seed: int
) -> tuple[Derivation, ...]:
    """The mean's, and the standard deviation's if there are several samples."""
    prior = f", model {model.digest[:16]}" if method.name in SAMPLERS else ""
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


def require_suffix(targets: Sequence[Path], suffixes: tuple[str, ...]) -> None:
    if not targets[0].name.lower().endswith(suffixes):
        raise InputError(f"its output {targets[0]} must end in {' or '.join(suffixes)}")
