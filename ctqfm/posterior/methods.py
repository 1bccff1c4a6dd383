"""β-Flow and the paper's baselines. They differ in how the residual y - H x_hat moves x_hat."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from ctqfm.flow.prior import Denoiser
from ctqfm.posterior.measurement import Measurement
from ctqfm.posterior.sampler import noise_like, sample
from ctqfm.posterior.settings import Tuning

_FLOW_STEPS = 5


def least_norm_image(measurement: Measurement, tuning: Tuning) -> Tensor:
    """Starting from the image of least norm that fits the data spares the highest noise levels."""
    variance = tuning.kappa * tuning.sigma_start**2
    return measurement.gain(measurement.data, variance, 2 * tuning.iterations)


def draw(
    name: str,
    tuning: Tuning,
    measurement: Measurement,
    denoiser: Denoiser,
    start: Tensor,
    rng: np.random.Generator,
) -> Tensor:
    """One sample, for `tuning.steps` evaluations of the denoiser."""
    sigmas = np.geomspace(tuning.sigma_start, tuning.sigma_end, tuning.steps).tolist()
    if name == "d-flow":
        return _d_flow(tuning, measurement, denoiser, start + sigmas[0] * noise_like(start, rng))

    def kalman(residual: Tensor, prior_variance: float) -> Tensor:
        return measurement.gain(residual, prior_variance, tuning.iterations)

    def gradient_step(residual: Tensor, size: float) -> Tensor:
        return size / measurement.norm_squared * measurement.transpose(residual)

    def pseudoinverse_guidance(residual: Tensor, sigma: float) -> Tensor:
        return tuning.weight * (1 + sigma**2) * kalman(residual, _posterior_variance(sigma))

    kappa = tuning.kappa
    gains: dict[str, Callable[[Tensor, float], Tensor]] = {
        "beta-flow": lambda r, sigma: kalman(r, kappa * sigma**2),
        "flower": lambda r, sigma: kalman(r, _posterior_variance(sigma)),
        "pnp-flow": lambda r, sigma: gradient_step(r, tuning.weight),
        # DPS descends the residual's norm, not its square, so its step has a set length.
        "dps": lambda r, sigma: _with_rms(measurement.transpose(r), tuning.weight * sigma),
        "pigdm": pseudoinverse_guidance,
        # OT-ODE gives ΠGDM's guidance to the flow's ODE, so it differs only in its beta of 1.
        "ot-ode": pseudoinverse_guidance,
        # DiffPIR's proximal step is a Kalman gain. Its lambda is 1 / weight, its zeta 1 - beta^2.
        "diffpir": lambda r, sigma: kalman(r, tuning.weight * sigma**2),
    }
    through_network = name in ("dps", "pigdm", "ot-ode")

    def estimate(state: Tensor, sigma: float) -> Tensor:
        with torch.set_grad_enabled(through_network):
            state = state.detach().requires_grad_(through_network)
            clean = denoiser(state, sigma)
        update = gains[name](measurement.residual(clean.detach()), sigma)
        if through_network:
            (update,) = torch.autograd.grad(clean, state, update)
        return clean.detach() + update

    return sample(estimate, start, sigmas, tuning.beta, rng)


def _posterior_variance(sigma: float) -> float:
    """s^2 / (a^2 + s^2): that of x_0 given x_t under a standard normal prior."""
    return sigma**2 / (1 + sigma**2)


def _with_rms(image: Tensor, rms: float) -> Tensor:
    return image * (rms * image.numel() ** 0.5 / image.norm().clamp(min=1e-20))


def _d_flow(tuning: Tuning, measurement: Measurement, denoiser: Denoiser, source: Tensor) -> Tensor:
    """Fit the flow's source to the data by L-BFGS, through the whole of a short flow."""
    sigmas = np.geomspace(tuning.sigma_start, tuning.sigma_end, _FLOW_STEPS).tolist()
    rounds = max(tuning.steps // _FLOW_STEPS, 1)
    source = source.clone().requires_grad_()
    optimiser = torch.optim.LBFGS(
        [source], tuning.weight, rounds, rounds, 0, 0, line_search_fn="strong_wolfe"
    )
    fits: list[tuple[float, Tensor]] = []

    def misfit() -> float:
        image = _flow(denoiser, source, sigmas)
        residual = measurement.residual(image.detach())
        (source.grad,) = torch.autograd.grad(
            image, source, -measurement.transpose(residual) / measurement.norm_squared
        )
        loss = float(residual.norm() ** 2) / 2 / measurement.norm_squared
        fits[:] = [min([*fits, (loss, image.detach())], key=lambda fit: fit[0])]
        return loss

    optimiser.step(misfit)
    return fits[0][1]


def _flow(denoiser: Denoiser, state: Tensor, sigmas: Sequence[float]) -> Tensor:
    for sigma, following in pairwise([*sigmas, 0]):
        clean = denoiser(state, sigma)
        state = clean + following / sigma * (state - clean)
    return state
