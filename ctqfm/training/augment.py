"""Random changes to clean slices, which widen what the network knows as anatomy."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.filters import gaussian
from ctqfm.series import MAX_SPACING_MM
from ctqfm.slices import Slice
from ctqfm.units import AIR_HU

_MAX_SIDE = 512
# Ranges of the factor on the pixel size, and their chances. Most scans lie near the data's own.
_ZOOMS, _ZOOM_CHANCES = [(1, 1), (0.75, 1.3), (0.4, 0.75), (1.3, 2)], [0.4, 0.4, 0.13, 0.07]


def reslice(
    stack: Tensor, spacing_mm: float, reach: int, rng: np.random.Generator
) -> tuple[dict[int, Tensor], int, float]:
    """A random slice of a run and its neighbours, now and then as a thicker scan would show them.

    Returns the slices by their offset, the place of slice 0 in `stack`, and their spacing.
    """
    most = max(min(int(MAX_SPACING_MM / spacing_mm), (len(stack) - 1) // 4), 1)
    step = int(rng.integers(1, most + 1)) if rng.uniform() < 0.35 else 1
    width = step * int(rng.choice([1, 1, 2])) if step > 1 else 1
    starts = np.arange(rng.integers(step), len(stack) - width + 1, step)
    # A long scan has few slices near its ends, so those of a short run are drawn less often.
    room = np.minimum(np.arange(len(starts)), np.arange(len(starts))[::-1]).clip(max=reach)
    middle = int(rng.choice(len(starts), p=3.0**room / (3.0**room).sum()))
    slices = {
        place - middle: stack[start : start + width].mean(0)
        for place, start in enumerate(starts)
        if abs(place - middle) <= reach
    }
    return slices, int(starts[middle]) + width // 2, step * spacing_mm


def augment(stack: Tensor, like: Slice, rng: np.random.Generator) -> tuple[Tensor, Slice]:
    """`(slices, rows, columns)` at another pixel size and sharpness, and its first as a `Slice`."""
    low, high = _ZOOMS[rng.choice(len(_ZOOMS), p=_ZOOM_CHANCES)]
    factor = math.exp(rng.uniform(math.log(low), math.log(high)))
    size = [max(round(n / factor), 16) for n in stack.shape[1:]]
    planes = torch.cat([stack, like.padding.float()[None]])
    if factor != 1:
        planes = F.interpolate(planes[None], size, mode="bicubic", antialias=True)[0]
    top, left = (max(n - _MAX_SIDE, 0) // 2 for n in size)
    planes = planes[:, top : top + _MAX_SIDE, left : left + _MAX_SIDE]
    hu, padding = planes[:-1].contiguous(), planes[-1] > 0.5
    row_mm, column_mm = (np.multiply(like.pixel_mm, stack.shape[1:]) / size).tolist()
    if rng.uniform() < 0.35:
        # Most routine scans have a soft kernel; a sharp one steepens every edge.
        hu += rng.uniform(0.2, 1.5) * (hu - gaussian(hu, (0.6 / row_mm, 0.6 / column_mm)))
    hu.masked_fill_(padding, AIR_HU)
    return hu, Slice(hu[0], (row_mm, column_mm), padding)
