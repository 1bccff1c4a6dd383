"""A trained network as a denoiser of white noise: the prior of posterior sampling.

A prior's images are scaled. CT is attenuation over water's, so air is 0 and water 1. MR is
magnitude over its 99th percentile.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.filters import resample
from ctqfm.flow.model import Model
from ctqfm.flow.prediction import unit_noise

Denoiser = Callable[[Tensor, float], Tensor]
"""From a `(rows, columns)` image and the standard deviation of its noise to the clean mean."""

WHITE_TEXTURE = (0.75, 0.25)  # a prior is told neither its pixel size nor a spectrum
GAIN_AND_OFFSET = {
    "prior-ct": (1000.0, -1000.0),
    "prior-mr": (500.0, -200.0),
    "qfm-photo": (400.0, -160.0),
}
_MOST_NOISE = 150.0


def to_network_units(image: Tensor, kind: str) -> Tensor:
    """HU for CT. Other images are put in a similar range, so that one design serves all."""
    gain, offset = GAIN_AND_OFFSET[kind]
    return gain * image + offset


def magnitude_scale(magnitude: Tensor) -> float:
    return float(magnitude.flatten().kthvalue(math.ceil(0.99 * magnitude.numel())).values)


def prior_denoiser(model: Model) -> Denoiser:
    """Strong noise is met on a coarser grid, where it is weaker and the network sees farther."""
    gain, _ = GAIN_AND_OFFSET[model.kind]

    def denoiser(noisy: Tensor, sigma: float) -> Tensor:
        factor = 2 ** max(math.ceil(math.log2(gain * sigma / _MOST_NOISE)), 0)
        small = resample(noisy, [math.ceil(size / factor) for size in noisy.shape])
        # Each noise level shows the network another turn and shift, so that the errors of its
        # fixed grid do not build up over the steps.
        turns, top, left = np.random.default_rng(hash(sigma)).integers(4, size=3).tolist()
        turned = F.pad(small.rot90(turns)[None, None], (left, 0, top, 0), mode="replicate")
        sigma *= math.sqrt(small.numel() / noisy.numel())
        noise = unit_noise(
            model.network(noisy.device),
            to_network_units(turned, model.kind),
            torch.full_like(turned, gain * sigma),
            *noisy.new_tensor(WHITE_TEXTURE)[:, None],
        )
        clean = small - sigma * noise[0, 0, top:, left:].rot90(-turns)
        return resample(clean, noisy.shape).clamp(min=0)

    return denoiser
