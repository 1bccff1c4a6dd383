"""What a sinogram shows at a glance: its noise, its level in air, and the object's shadow."""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

_NOISE_LEVELS = 8  # of attenuation, each with its own estimate
_MOST_VIEWS = 256  # that the estimate looks at
# A ray is in shadow above this share of the darkest. Less would take drift in air for an object.
_SHADOW = 0.04
_EDGE_SHARE = 0.02  # of the detector, at each end


class Shadow(NamedTuple):
    """The columns that the object ever shades, and the ends of the detector that it passes."""

    start: int
    stop: int
    passes: tuple[bool, bool]


def ray_noise(sinogram: np.ndarray) -> np.ndarray:
    """Each ray's standard deviation, from the roughness of rays that are about as attenuated."""
    if sinogram.shape[1] < 8:
        return np.zeros_like(sinogram)
    smooth, some = (
        uniform_filter1d(sinogram, 5),
        slice(None, None, len(sinogram) // _MOST_VIEWS + 1),
    )
    level = smooth[some, 2:-2].ravel()
    # Fourth differences leave out all but the sharpest structure, and the median leaves out that.
    roughness = np.abs(np.diff(sinogram[some], 4)).ravel() / (0.6745 * math.sqrt(70))
    groups = np.array_split(np.argsort(level), min(_NOISE_LEVELS, len(level)))
    levels, sigmas = np.array([(np.median(level[g]), np.median(roughness[g])) for g in groups]).T
    # Fewer photons never mean less noise, so what breaks that order is structure.
    sigmas = np.minimum.accumulate(sigmas[::-1])[::-1]
    return np.interp(smooth, levels, sigmas).astype(np.float32)


def edge_columns(columns: int) -> int:
    return max(round(_EDGE_SHARE * columns), 1)


def air_level(sinogram: np.ndarray) -> float:
    """What rays through air read, where a flat field has drifted. It is 0 if no end shows air."""
    width, peak = edge_columns(sinogram.shape[1]), float(sinogram.max())
    levels = []
    for side in (sinogram, sinogram[:, ::-1]) if sinogram.shape[1] > 2 * width else ():
        outer, inner = np.median(side[:, :width], 1), np.median(side[:, width : 2 * width], 1)
        level = float(np.median(outer))
        is_flat = abs(np.median(inner) - level) < 0.003 * peak
        is_steady = np.median(np.abs(outer - level)) < 0.01 * peak
        if is_flat and is_steady and abs(level) < 0.25 * peak:
            levels.append(level)
    return min(levels, default=0.0)


def find_shadow(sinogram: np.ndarray) -> Shadow:
    """For line integrals with air at 0."""
    smooth = uniform_filter1d(sinogram, edge_columns(sinogram.shape[1]), mode="nearest")
    noise = float(np.median(np.abs(sinogram - smooth)))
    shaded = np.flatnonzero(smooth.max(0) > max(_SHADOW * smooth.max(), 5 * noise))
    if not len(shaded):
        return Shadow(0, sinogram.shape[1], (False, False))
    start, stop = int(shaded[0]), int(shaded[-1]) + 1
    return Shadow(start, stop, (start == 0, stop == sinogram.shape[1]))
