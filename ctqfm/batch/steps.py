"""What a command does to each frame, and how it describes that."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from ctqfm.defaults import DEFAULT_STRENGTH
from ctqfm.errors import require_between
from ctqfm.flow import Model, denoise, load_model
from ctqfm.flow.denoising import check_settings
from ctqfm.io.provenance import Derivation
from ctqfm.io.reading import Frame
from ctqfm.simulation import LowDose


@dataclass(frozen=True)
class Step:
    """`apply` maps a frame and its identity to new HU. `suffix` names the default output."""

    derivation: Derivation
    suffix: str
    apply: Callable[[Frame, str], np.ndarray]


def denoise_step(
    *,
    strength: float = DEFAULT_STRENGTH,
    sigma_hu: float | None = None,
    schedule: str = "adaptive",
    model: Model | str | Path | None = None,
    device: torch.device | str = "cpu",
) -> Step:
    check_settings(strength, sigma_hu, schedule)
    loaded = load_model(model)
    loaded.network(torch.device(device))
    sigma = "estimated" if sigma_hu is None else f"{float(sigma_hu)} HU"
    settings = (
        f"QFM, model {loaded.digest[:16]}, strength {float(strength)}, sigma {sigma}, "
        f"schedule {schedule}"
    )

    def apply(frame: Frame, identity: str) -> np.ndarray:
        result = denoise(
            torch.from_numpy(frame.hu).to(device),
            frame.pixel_mm,
            strength=strength,
            sigma_hu=sigma_hu,
            schedule=schedule,
            model=loaded,
            padding=frame.padding,
        )
        return result.cpu().numpy()

    code = ("113087", "Smoothing")  # the standard has no code for denoising
    return Step(Derivation("denoise", "DENOISED", settings, code, 1000), "denoised", apply)


def simulate_step(low_dose: LowDose, *, seed: int = 0, device: torch.device | str = "cpu") -> Step:
    require_between("seed", seed, 0)
    if low_dose.dose is not None:
        method, label = "noise insertion", f"SIMULATED {100 * low_dose.dose:.3g}%"
    else:
        method, label = "Poisson counts and FBP", f"SIMULATED {low_dose.photons:g} PHOTONS"
    given = ", ".join(f"{key} {value}" for key, value in asdict(low_dose).items() if value)
    settings = f"{method}, {given}, seed {seed}"

    def apply(frame: Frame, identity: str) -> np.ndarray:
        entropy = hashlib.sha256(f"{settings} {identity}".encode()).digest()
        hu = torch.from_numpy(frame.hu).to(device)
        rng = np.random.default_rng(list(entropy))
        return low_dose.apply(hu, frame.pixel_mm, seed=rng, padding=frame.padding).cpu().numpy()

    code = ("113042", "Pixel by pixel addition")
    derivation = Derivation("simulate", label, settings, code, 2000, changes_dose=True)
    return Step(derivation, "simulated", apply)
