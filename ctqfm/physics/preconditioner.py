"""An approximate inverse of S H H^T + R for the ray transform."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ctqfm.physics.projector import Projector

# These were fitted to make few conjugate-gradient steps go far; none changes the converged answer.
# Below this many cycles across the image the ramp levels off, lest the mean be over-corrected.
_LOWEST_CYCLES = 0.3
_CROSSING_WEIGHT = 1.5  # more damps coarse errors sooner, and fine ones later
# Interpolation blurs a ray over this share of a pixel. The floor keeps its inverse bounded.
_RAY_WIDTH, _LEAST_RESPONSE = 0.8, 0.1
_SHORTEST_CHORD = 0.3  # of the image's side; rays that only clip a corner would take huge steps


def ray_preconditioner(
    projector: Projector,
) -> Callable[[float, Tensor], Callable[[Tensor], Tensor]]:
    """A ramp filter that levels off, scaled to each ray's chord and noise.

    A ray overlaps itself along its chord, which gives H H^T a diagonal. It crosses every other
    view once, which adds 1/|f| below the frequency that the views sample. It needs no set-up
    beyond one projection, and holds for any arc and any noise.
    """
    geometry = projector.geometry
    size = 1 << (2 * geometry.columns - 1).bit_length()
    pitch_mm = geometry.ray_mm
    side_mm = math.sqrt(math.prod(projector.shape) * math.prod(projector.pixel_mm))
    per_mm = np.maximum(np.fft.rfftfreq(size, pitch_mm), _LOWEST_CYCLES / side_mm)
    per_pixel = np.minimum(per_mm * min(projector.pixel_mm), 1)
    crossing = _CROSSING_WEIGHT * geometry.views / (min(geometry.arc, math.pi) * side_mm * per_mm)
    response = np.maximum(np.sinc(_RAY_WIDTH * per_pixel) ** 4, _LEAST_RESPONSE) * np.hypot(
        1, crossing
    )
    response *= math.prod(projector.pixel_mm) / pitch_mm
    chords: dict[torch.device, Tensor] = {}

    def inverse(prior_variance: float, noise_variance: Tensor) -> Callable[[Tensor], Tensor]:
        device = noise_variance.device
        if device not in chords:
            chords[device] = projector.forward(torch.ones(projector.shape, device=device))
        chord = chords[device].clamp(min=_SHORTEST_CHORD * side_mm)
        # Noise is per ray and the signal per frequency, so one product cannot hold both. Each is
        # taken at the other's typical value.
        signal = prior_variance * chord.new_tensor(response)
        noise = noise_variance / chord
        gain = 1 / (signal + noise.log().mean().exp())
        scale = (chord * (2 * signal.mean() + noise)).rsqrt() * (chords[device] > 0)

        def apply(residual: Tensor) -> Tensor:
            filtered = torch.fft.irfft(torch.fft.rfft(residual * scale, size) * gain, size)
            return filtered[:, : geometry.columns] * scale

        return apply

    return inverse
