"""Blind low-dose CT denoising and dose simulation.

Names are imported on first use, so that `ctqfm --help` does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ctqfm.errors import InputError
from ctqfm.version import VERSION as __version__

if TYPE_CHECKING:
    from ctqfm.batch.engine import run_pipeline
    from ctqfm.flow import denoise, denoise_photo, load_model
    from ctqfm.noise import estimate_noise, estimate_white_noise
    from ctqfm.physics import Geometry, Projector
    from ctqfm.posterior import Method, reconstruct, reconstruct_ct, reconstruct_mri
    from ctqfm.quality import evaluate
    from ctqfm.simulation import body_phantom, reduce_dose, simulate_photons

_PACKAGES = {
    "batch.engine": ("run_pipeline",),
    "flow": ("denoise", "denoise_photo", "load_model"),
    "noise": ("estimate_noise", "estimate_white_noise"),
    "physics": ("Geometry", "Projector"),
    "posterior": ("Method", "reconstruct", "reconstruct_ct", "reconstruct_mri"),
    "quality": ("evaluate",),
    "simulation": ("body_phantom", "reduce_dose", "simulate_photons"),
}

__all__ = [
    "Geometry",
    "InputError",
    "Method",
    "Projector",
    "__version__",
    "body_phantom",
    "denoise",
    "denoise_photo",
    "estimate_noise",
    "estimate_white_noise",
    "evaluate",
    "load_model",
    "reconstruct",
    "reconstruct_ct",
    "reconstruct_mri",
    "reduce_dose",
    "run_pipeline",
    "simulate_photons",
]


def __getattr__(name: str) -> Any:
    for package, names in _PACKAGES.items():
        if name in names:
            return getattr(import_module(f"ctqfm.{package}"), name)
    raise AttributeError(f"module 'ctqfm' has no attribute {name!r}")
