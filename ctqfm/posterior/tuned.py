"""The defaults, from `benchmarks/tuning.py` and `benchmarks/sweep.py` on the tuning subjects."""

import math
from dataclasses import replace

from ctqfm.physics import Projector
from ctqfm.posterior.settings import Tuning

# At 512 pixels a side to 60 views. PnP-Flow's step is just short of 2, where it would diverge.
_CT = {
    "beta-flow": Tuning(beta=-0.6, kappa=3, sigma_start=0.4, sigma_end=0.015),
    "flower": Tuning(sigma_start=0.6, sigma_end=0.015),
    "pnp-flow": Tuning(sigma_start=0.3, sigma_end=0.005, weight=1.9),
    "dps": Tuning(beta="diffusion", sigma_start=0.6, sigma_end=0.08, weight=0.5),
    "pigdm": Tuning(beta="diffusion", sigma_start=1.2, sigma_end=0.04, weight=6),
    "ot-ode": Tuning(beta=1, sigma_start=1.2, sigma_end=0.04, weight=8),
    "diffpir": Tuning(beta=0.3, sigma_start=0.4, sigma_end=0.015, weight=3),
    "d-flow": Tuning(sigma_start=0.3, sigma_end=0.08),
}
_TV = Tuning(steps=400, weight=3)
_MRI = {
    "beta-flow": Tuning(beta=-0.8, kappa=4, sigma_start=0.3, sigma_end=0.005),
    "flower": Tuning(sigma_start=0.6, sigma_end=0.015),
    "pnp-flow": Tuning(sigma_start=0.6, sigma_end=0.01, weight=1.9),
    "dps": Tuning(beta="diffusion", sigma_start=0.6, sigma_end=0.0025, weight=3),
    "pigdm": Tuning(beta="diffusion", sigma_start=0.6, sigma_end=0.005, weight=12),
    "ot-ode": Tuning(beta=1, sigma_start=1.2, sigma_end=0.005, weight=20),
    "diffpir": Tuning(beta=0.3, sigma_start=0.6, sigma_end=0.005, weight=4),
    "d-flow": Tuning(sigma_start=0.6, sigma_end=0.005),
}


def for_ct(name: str, projector: Projector) -> Tuning:
    """The less the views determine, the higher sampling starts and the more steps it takes."""
    if name == "tv":
        return _TV
    geometry, tuning = projector.geometry, _CT[name]
    if name == "beta-flow":
        tuning = replace(tuning, kappa=min(max(tuning.kappa * 60 / geometry.views, 1.5), 10))
    missing_arc = max(1 - geometry.arc / math.pi, 0)
    sparsity = max(projector.shape) / geometry.views / (512 / 60) + 10 * missing_arc
    return replace(
        tuning,
        sigma_start=tuning.sigma_start * min(max(sparsity, 0.3), 6),
        steps=min(max(round(50 * sparsity), 20), 100),
        iterations=2 if sparsity > 0.8 else 4,
    )


def for_mri(name: str, coils: int = 1, acceleration: float = 4, noise_sigma: float = 0) -> Tuning:
    """The more is missing and the fewer the coils, the more steps. Noisy data stops higher."""
    tuning = replace(_MRI[name], iterations=4)
    if name != "beta-flow":
        return tuning
    tuning = replace(tuning, sigma_end=min(max(0.8 * noise_sigma, tuning.sigma_end), 0.02))
    # One coil gains 3 dB from 50 steps to 100 at 4x. Eight gain nothing beyond 20.
    steps = min(max(round(acceleration * (4 + 24 / coils**2)), 16), tuning.steps)
    return replace(tuning, steps=steps, sigma_start=tuning.sigma_start if coils == 1 else 0.2)


def for_any_operator(name: str) -> Tuning:
    """Nothing is known of what the operator leaves out, so this starts high and solves longer."""
    return replace(_CT[name], sigma_start=1.0, iterations=10)
