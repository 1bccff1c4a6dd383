"""The filtering half of filtered back-projection."""

import math
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.physics.geometry import MAX_COLUMNS, Geometry

# A ray's weight fades to nothing over this angle before a missing arc, and over this share of the
# detector before its end. Shorter fades use more of the data, and leave sharper streaks.
_FADE_RADIANS, _FADE_SHARE = math.pi / 8, 0.1


def ramp_filter(sinogram: Tensor, geometry: Geometry, radius_mm: float) -> tuple[Tensor, Geometry]:
    """Weight and filter `(..., views, columns)` so that summing its views gives attenuation.

    The filter spreads past the detector's ends, so the result is wider, towards `radius_mm` from
    the axis. Its geometry is returned too.
    """
    before, after = _margins(geometry, radius_mm)
    wide = geometry.widened(before, after) if before or after else geometry
    weighted = F.pad(sinogram * _weights(geometry).to(sinogram.device), (before, after))
    size = 1 << (2 * (geometry.columns + max(before, after)) - 1).bit_length()
    spectrum = torch.fft.rfft(weighted, size) * sinogram.new_tensor(_ramp(size, geometry))
    filtered = torch.fft.irfft(spectrum, size)[..., : wide.columns]
    if geometry.curved:
        # Back-projection divides by the squared depth, where an arc wants the squared distance.
        filtered = filtered * sinogram.new_tensor(np.cos(wide.fan_angles) ** 2)
    return filtered, wide


def _margins(geometry: Geometry, radius_mm: float) -> tuple[int, int]:
    """The columns to add at each end, which are at most as many as there are."""
    reach_mm = radius_mm
    if geometry.is_fan:
        reach_mm = geometry.detector.offset_at(math.asin(radius_mm / geometry.source_mm))
    reach, axis = reach_mm / geometry.pitch_mm - 0.5, geometry.axis
    most = min(geometry.columns, (MAX_COLUMNS - geometry.columns) // 2)
    before, after = np.clip([reach - axis, reach + axis + 1 - geometry.columns], 0, most)
    return round(before), round(after)


@lru_cache(maxsize=4)
def _weights(geometry: Geometry) -> Tensor:
    fan, pitch_mm = geometry.fan_angles, geometry.ray_mm
    slant = np.cos(fan) + np.sin(fan) * (geometry.axis_offset_mm or 0) / geometry.source_mm
    return torch.from_numpy(_angle_shares(geometry) * slant / pitch_mm).float()


def _ramp(size: int, geometry: Geometry) -> np.ndarray:
    """Ram-Lak, sampled in space. Sampling |f| itself would shift every HU value."""
    lag = np.abs(np.fft.fftfreq(size, 1 / size))
    taps = -(lag % 2) / (math.pi * np.maximum(lag, 1)) ** 2
    taps[0] = 0.25
    if geometry.curved:
        half_turns = lag * geometry.pitch_mm / geometry.detector_mm / math.pi
        taps /= np.sinc(np.minimum(half_turns, 0.9)) ** 2
    return np.fft.rfft(taps).real


def _angle_shares(geometry: Geometry) -> np.ndarray:
    """The angle that each ray stands for. Rays on one line share it, with no sudden change."""
    trajectory = geometry.trajectory
    steps, missing = trajectory.coverage()
    if len(missing) and not geometry.is_fan:
        return trajectory.coverage(math.pi).steps[:, None]
    distances = geometry.distances_mm
    half_column = np.abs(np.diff(distances)).max() / 2
    low, high = distances.min() - half_column, distances.max() + half_column
    fade_mm = max(min(_FADE_SHARE * (high - low), 2 * min(-low, high)), half_column)

    def presence(angle: np.ndarray, distance: np.ndarray) -> np.ndarray:
        result = _fade(np.minimum(distance - low, high - distance) / fade_mm)
        for start, length in missing:
            past = (angle - start) % (2 * math.pi) - length
            result = result * _fade(np.minimum(past, 2 * math.pi - length - past) / _FADE_RADIANS)
        return result

    angles = trajectory.angles[:, None]
    from_axis = geometry.fan_angles - math.atan(trajectory.axis_offset_mm / trajectory.source_mm)
    own, opposite = (
        presence(angles, distances),
        presence(angles + math.pi - 2 * from_axis, -distances),
    )
    return steps[:, None] * own / (own + opposite)


def _fade(share: np.ndarray) -> np.ndarray:
    return np.sin(np.clip(share, 0, 1) * math.pi / 2) ** 2
