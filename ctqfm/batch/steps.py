"""What a command does to each frame, and how it describes that."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ctqfm.defaults import DEFAULT_STRENGTH
from ctqfm.errors import require_between
from ctqfm.flow import Model, denoise, load_model
from ctqfm.flow.denoising import check_settings
from ctqfm.io.kinds import Modality
from ctqfm.io.provenance import Derivation
from ctqfm.io.reading import Frame
from ctqfm.io.search import ArrayFile
from ctqfm.simulation import LowDose


@dataclass(frozen=True)
class Step:
    """What a command makes of each input: one output for each derivation.

    Attributes:
        suffix: what the default output's name ends with.
        apply: from a frame and its identity to the new pixels of each output.
        apply_to_array: reads a file that ends in one of `array_suffixes`, and writes each output.
    """

    derivations: tuple[Derivation, ...]
    suffix: str
    apply: Callable[[Frame, str], Sequence[np.ndarray]]
    modality: Modality = "CT"
    array_suffixes: tuple[str, ...] = ()
    apply_to_array: Callable[[ArrayFile, Sequence[Path]], None] | None = None


def random_stream(*parts: object) -> np.random.Generator:
    """Random numbers that follow from the settings and an image's identity, and nothing else."""
    return np.random.default_rng(list(hashlib.sha256(repr(parts).encode()).digest()))


def describe(settings: Any) -> str:
    """A dataclass's given fields, as text short enough for a DICOM header."""
    parts = []
    for name, value in vars(settings).items():
        if isinstance(value, tuple) and len(value) > 2:
            value = hashlib.sha256(repr(value).encode()).hexdigest()[:16]
        if value is not None:
            parts.append(
                f"{name} ({describe(value)})" if is_dataclass(value) else f"{name} {value}"
            )
    return ", ".join(parts)


def denoise_step(
    *,
    strength: float = DEFAULT_STRENGTH,
    sigma_hu: float | None = None,
    schedule: str = "adaptive",
    model: Model | str | Path | None = None,
    device: torch.device | str = "cpu",
) -> Step:
    check_settings(strength, sigma_hu, schedule)
    loaded = load_model(model, "qfm-ct")
    loaded.network(torch.device(device))
    sigma = "estimated" if sigma_hu is None else f"{float(sigma_hu)} HU"
    settings = (
        f"QFM, model {loaded.digest[:16]}, strength {float(strength)}, sigma {sigma}, "
        f"schedule {schedule}"
    )

    def apply(frame: Frame, identity: str) -> list[np.ndarray]:
        result = denoise(
            torch.from_numpy(frame.hu).to(device),
            frame.pixel_mm,
            strength=strength,
            sigma_hu=sigma_hu,
            schedule=schedule,
            model=loaded,
            padding=frame.padding,
        )
        return [result.cpu().numpy()]

    code = ("113087", "Smoothing")  # the standard has no code for denoising
    return Step((Derivation("denoise", "DENOISED", settings, code, 1000),), "denoised", apply)


def simulate_step(low_dose: LowDose, *, seed: int = 0, device: torch.device | str = "cpu") -> Step:
    require_between("seed", seed, 0)
    if low_dose.dose is not None:
        method, label = "noise insertion", f"SIMULATED {100 * low_dose.dose:.3g}%"
    else:
        method, label = "Poisson counts and FBP", f"SIMULATED {low_dose.photons:g} PHOTONS"
    settings = f"{method}, {describe(low_dose)}, seed {seed}"

    def apply(frame: Frame, identity: str) -> list[np.ndarray]:
        hu = torch.from_numpy(frame.hu).to(device)
        rng = random_stream(settings, identity)
        return [low_dose.apply(hu, frame.pixel_mm, seed=rng, padding=frame.padding).cpu().numpy()]

    code = ("113042", "Pixel by pixel addition")
    derivation = Derivation("simulate", label, settings, code, 2000, changes_dose=True)
    return Step((derivation,), "simulated", apply)
