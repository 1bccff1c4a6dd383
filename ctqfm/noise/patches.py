"""A slice as overlapping patches, each reduced to its power in rings of spatial frequency."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.filters import cosines
from ctqfm.layout import transposed

_MIN_PIXELS = 8
_MAX_ACROSS = 72  # patches; more overlap costs time and steadies the estimate little


@dataclass(frozen=True)
class Patches:
    """Statistics on a `(down, across)` grid of patches.

    Attributes:
        power: `(down, across, rings)`, the mean squared cosine coefficient in each ring.
        per_mm: each ring's mean frequency.
        share: the share of the coefficients in each ring, so `power @ share` is the variance.
        level: the share of pixels equal to both their neighbours, as in padding or clipped air.
        filled: whether a patch touches a constant fill.
        step: the distance between neighbouring patches, as a share of their side.
    """

    mean_hu: np.ndarray
    level: np.ndarray
    filled: np.ndarray
    power: np.ndarray
    per_mm: np.ndarray
    share: np.ndarray
    step: tuple[float, float]


def measure_patches(
    hu: Tensor, pixel_mm: tuple[float, float], patch_mm: float, fill: Tensor | None
) -> Patches:
    """The pixels are reduced on their device. Only the small table of results leaves it."""
    (height, row_step), (width, column_step) = map(_tiling, hu.shape, np.divide(patch_mm, pixel_mm))
    rings, per_mm, share = _rings((height, width), pixel_mm)
    # The transform is separable, so overlapping patches share the first product. Each product
    # runs along the first axis, which makes it a few large ones.
    strips = cosines(height, hu.device) @ hu.unfold(0, height, row_step).mT
    columns = transposed(strips.transpose(0, 1).flatten(0, 1)[None])[0]
    both = cosines(width, hu.device) @ columns.unfold(0, width, column_step).mT
    coefficients = both.view(len(both), width * height, len(strips))
    mean_hu = coefficients[:, 0].T / math.sqrt(height * width)
    power = (rings.to(hu).T @ coefficients.square_()).permute(2, 0, 1).contiguous()
    centre = hu[:-1:2, :-1:2]
    equal = ((centre == hu[1::2, :-1:2]) & (centre == hu[:-1:2, 1::2])).float()
    level = F.adaptive_avg_pool2d(equal[None], (mean_hu.shape[0], mean_hu.shape[1]))[0]
    filled = torch.zeros_like(level, dtype=torch.bool)
    if fill is not None:
        filled = fill.unfold(0, height, row_step).any(2).unfold(1, width, column_step).any(2)
    a, b, c, d = (table.cpu().numpy() for table in (mean_hu, level, filled, power))
    return Patches(a, b, c, d, per_mm, share, (row_step / height, column_step / width))


def _tiling(pixels: int, wanted: float) -> tuple[int, int]:
    size = min(max(round(wanted), _MIN_PIXELS), max(pixels // 3, _MIN_PIXELS), 128)
    return size, max(size // 2, math.ceil((pixels - size) / _MAX_ACROSS))


@lru_cache(maxsize=16)
def _rings(
    size: tuple[int, int], pixel_mm: tuple[float, float]
) -> tuple[Tensor, np.ndarray, np.ndarray]:
    down, across = (np.arange(n) / (2 * n * mm) for n, mm in zip(size, pixel_mm, strict=True))
    per_mm = np.hypot(down, across[:, None]).ravel()
    ring = np.maximum(np.rint(per_mm / max(down[1], across[1])), 1)
    members = ring[:, None] == np.unique(ring[1:])
    members[0] = False
    means = members / members.sum(0)
    return torch.from_numpy(means).float(), per_mm @ means, members.mean(0)
