"""The step of `denoise`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ctqfm.defaults import DEFAULT_STRENGTH
from ctqfm.flow import load_model
from ctqfm.flow.denoising import check_settings, denoise_slice
from ctqfm.io.provenance import Derivation
from ctqfm.steps.step import Plane, Step

_SMOOTHING = ("113087", "Smoothing")  # the standard has no code for denoising


@dataclass(frozen=True, kw_only=True)
class Denoise:
    strength: float = DEFAULT_STRENGTH
    sigma: float | None = None
    schedule: str = "adaptive"
    model: Path | None = None

    def build(self, seed: int, device: torch.device) -> Step:
        check_settings(self.strength, self.sigma, self.schedule)
        model = load_model(self.model, "qfm-ct")
        model.network(device)

        def apply(plane: Plane) -> list[np.ndarray]:
            hu = denoise_slice(
                plane.image, plane.noise, model, self.strength, self.sigma, self.schedule
            )
            return [hu.cpu().numpy()]

        derivations = (self.derivation("QFM", model.digest, " HU"),)
        return Step(derivations=derivations, suffix="denoised", apply=apply, model=model.digest)

    def derivation(self, method: str, digest: str, unit: str) -> Derivation:
        sigma = "estimated" if self.sigma is None else f"{float(self.sigma)}{unit}"
        settings = (
            f"{method}, model {digest[:16]}, strength {float(self.strength)}, sigma {sigma}, "
            f"schedule {self.schedule}"
        )
        return Derivation("denoise", "DENOISED", settings, _SMOOTHING, 1000)
