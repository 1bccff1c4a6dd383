"""Spare the network the empty air around the patient, where its answer is known."""

import math

import numpy as np
from torch import Tensor

from ctqfm.filters import halved, resize
from ctqfm.units import AIR_HU

Box = tuple[slice, slice]

_BLOCK = 8
_GRID = 16  # the network's coarsest. A box that starts on it leaves the body's result as it was.
# A block is not empty if its mean is this far above air, as with a blanket, or if some 2x2 pixels
# are that and four standard deviations above it, as with a wire.
_FAINT_HU, _PEAK_SIGMAS = 35.0, 4.0
# Each new shape costs the time of a slice to compile, so the box grows in few, coarse steps.
_STEPS = (32, 64)


def occupied(hu: Tensor, sigma_hu: Tensor) -> Box:
    """The rows and columns that hold anything but air, with a margin. An empty slice is whole.

    `sigma_hu` is the noise at every second pixel.
    """
    pairs = halved(hu)
    peaks = (pairs > AIR_HU + _FAINT_HU + _PEAK_SIGMAS * sigma_hu).cpu().numpy()
    blocks = (halved(halved(pairs)) > AIR_HU + _FAINT_HU).cpu().numpy()
    box = []
    for axis, (size, step) in enumerate(zip(hu.shape, _STEPS, strict=True)):
        lines = np.r_[
            2 * np.flatnonzero(peaks.any(1 - axis)), _BLOCK * np.flatnonzero(blocks.any(1 - axis))
        ]
        first, last = (lines.min() - _BLOCK, lines.max() + 2 * _BLOCK) if lines.size else (0, size)
        first = max(first, 0) // _GRID * _GRID
        length = min(math.ceil((min(last, size) - first) / step) * step, size)
        start = int(min(first, size - length))
        box.append(slice(start, start + length))
    return box[0], box[1]


def noise_in_air(hu: Tensor) -> Tensor:
    """All but the coarsest detail, which is what the network calls noise in empty air."""
    return hu - resize(halved(halved(halved(hu))), hu.shape)
