"""The filtering half of filtered back-projection."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from ctqfm.physics.geometry import Geometry


def ramp_filter(sinogram: Tensor, geometry: Geometry) -> Tensor:
    """Weight and filter `(..., views, columns)` so that summing its views gives attenuation."""
    size = 1 << (2 * geometry.columns - 1).bit_length()
    spectrum = torch.fft.rfft(sinogram * _weights(geometry).to(sinogram.device), size)
    spectrum *= sinogram.new_tensor(_ramp(size))
    return torch.fft.irfft(spectrum, size)[..., : geometry.columns]


@lru_cache(maxsize=4)
def _weights(geometry: Geometry) -> Tensor:
    pitch_mm = geometry.pitch_mm / geometry.magnification
    weights = _redundancy(geometry) * np.cos(geometry.fan_angles)
    return torch.from_numpy(weights * (geometry.arc / geometry.views / pitch_mm)).float()


def _ramp(size: int) -> np.ndarray:
    """Ram-Lak, sampled in space. Sampling |f| itself would shift every HU value."""
    lag = np.abs(np.fft.fftfreq(size, 1 / size))
    taps = -(lag % 2) / (math.pi * np.maximum(lag, 1)) ** 2
    taps[0] = 0.25
    return np.fft.rfft(taps).real


def _redundancy(geometry: Geometry) -> np.ndarray:
    """Weights that sum to 1 over the rays on one line, and fade out at the ends of a short scan."""
    arc = geometry.arc
    if math.isclose(arc, 2 * math.pi):
        return np.full(geometry.columns, 0.5)

    def fade(angle: np.ndarray) -> np.ndarray:
        return np.sin(np.clip(np.minimum(angle, arc - angle) * 4, 0, math.pi / 2)) ** 2

    angle = (np.arange(geometry.views)[:, None] + 0.5) * arc / geometry.views
    opposite = (angle + math.pi - 2 * geometry.fan_angles) % (2 * math.pi)
    return fade(angle) / (fade(angle) + fade(opposite))
