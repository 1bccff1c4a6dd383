"""The loop that every method but D-Flow shares.

On a path x_t = a_t x_0 + s_t eps, the state here is x_t / a_t, whose noise is sigma = s_t / a_t.
A step depends on the path only through sigma, so the path is given as its noise levels.
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ctqfm.simulation.texture import normal

Beta = float | Literal["diffusion"]
Estimate = Callable[[Tensor, float], Tensor]
"""From the state and its noise level to m, the estimate of x_0 given the data too."""


def noise_like(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Standard normal values, in the real and in the imaginary part if there is one."""
    if image.is_complex():
        return torch.view_as_complex(normal((*image.shape, 2), rng, image.device))
    return normal(image.shape, rng, image.device)


def transport(
    state: Tensor, mean: Tensor, sigma: float, following: float, beta: Beta, noise: Tensor
) -> Tensor:
    """m + beta (sigma' / sigma) (x - m) + sigma' sqrt(1 - beta^2) z; beta* is sigma' / sigma."""
    ratio = following / sigma
    kept = ratio if beta == "diffusion" else beta
    return mean + kept * ratio * (state - mean) + following * math.sqrt(1 - kept**2) * noise


def sample(
    estimate: Estimate, start: Tensor, sigmas: Sequence[float], beta: Beta, rng: np.random.Generator
) -> Tensor:
    """One estimate at each falling noise level. The last step goes to 0, so it returns m."""
    state = start + sigmas[0] * noise_like(start, rng)
    for sigma, following in zip(sigmas, [*sigmas[1:], 0], strict=True):
        state = transport(
            state, estimate(state, sigma), sigma, following, beta, noise_like(state, rng)
        )
    return state
