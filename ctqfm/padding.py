"""Recognise, from the pixels alone, the parts of a slice that hold no measurement."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

_BELOW_ANY_MATERIAL_HU = -1200.0
_BELOW_AIR_HU = -1005.0
_RIM_PIXELS = 2.0
_MOST_FILLS = 2  # one of a mask and one of a border
_SOLID_SHARE = 0.93  # of the pixels with air's value, those in constant runs if it is a fill


def find_padding(hu: Tensor) -> Tensor:
    """The mask of a constant region outside the reconstruction circle, for one 2-D slice."""
    border = torch.cat([hu[0], hu[-1], hu[:, 0], hu[:, -1]])
    lowest = border.min()
    # Noise may dip as low as this, but does not repeat one value along the border.
    if lowest < _BELOW_ANY_MATERIAL_HU and (border == lowest).sum() >= 4:
        outside = hu == lowest
        if hu.min() == lowest and _squares(outside.cpu().numpy(), 2).any():
            return outside
    corners = torch.stack([hu[0, 0], hu[0, -1], hu[-1, 0], hu[-1, -1]])
    if (corners == corners[0]).all():
        return _outside_circle(hu == corners[0], float(corners[0]))
    return torch.zeros_like(hu, dtype=torch.bool)


def is_material(hu: float) -> bool:
    """Whether something denser than air, and common in scans, can have this value."""
    return -990 < hu < 3000


def _outside_circle(equal: Tensor, value_hu: float) -> Tensor:
    """Clipped air can share the padding's value, so only the part beyond the circle counts."""
    radius = _radius(*equal.shape, equal.device)
    inscribed = min(equal.shape) / 2
    reach = float(radius.masked_fill(equal, 0).max())
    if reach > max(equal.shape) / 2 + 2 * _RIM_PIXELS:
        return torch.zeros_like(equal)
    rim = (radius > reach - 2 * _RIM_PIXELS) & (radius <= reach - _RIM_PIXELS)
    ends_in_a_circle = (rim & ~equal).count_nonzero() > 0.2 * rim.count_nonzero()
    # A round phantom in noise-free air also ends in a circle, but a smaller one.
    if ends_in_a_circle and (reach > inscribed - 2 * _RIM_PIXELS or value_hu < _BELOW_AIR_HU):
        return equal & (radius > reach - _RIM_PIXELS)
    return equal & (radius > inscribed) & (value_hu < _BELOW_AIR_HU)


@lru_cache(maxsize=4)
def _radius(rows: int, columns: int, device: torch.device) -> Tensor:
    y = torch.arange(rows, device=device) - (rows - 1) / 2
    x = torch.arange(columns, device=device) - (columns - 1) / 2
    return torch.hypot(y[:, None], x)


def find_fill(hu: Tensor, padding: Tensor) -> Tensor | None:
    """The mask of what was painted over with one value, as by masking or `np.pad`, if any was.

    Clipped air is constant only here and there, and is no fill. Nor is the `padding`.
    """
    values, measured = hu.cpu().numpy(), ~padding.cpu().numpy()
    fill = np.zeros(values.shape, bool)
    for lines, marks in ((values, fill), (values.T, fill.T)):
        for side in (slice(None), slice(None, None, -1)):
            marks[side][: _constant_lines(lines[side])] = True
    rows, columns = values.shape
    probes = [values[k : rows - 3 + k : 4, k : columns - 3 + k : 4] for k in range(4)]
    probed = measured[: rows - 3 : 4, : columns - 3 : 4]
    level = probed & np.logical_and.reduce([probe == probes[0] for probe in probes[1:]])
    levels, counts = np.unique(probes[0][_squares(np.pad(level, (0, 1)), 2)], return_counts=True)
    for value in levels[np.argsort(-counts, kind="stable")[:_MOST_FILLS]]:
        has_value = probed & (probes[0] == value)
        if is_material(value) or level[has_value].mean() > _SOLID_SHARE:
            # Noisy tissue has the fill's value too, but only in scattered pixels.
            equal = values == value
            fill |= _grown(np.pad(_squares(equal, 4), (1, 2)), 3) & equal
    fill &= measured
    return torch.from_numpy(fill).to(hu.device) if fill.any() else None


def _constant_lines(lines: np.ndarray) -> int:
    """How many of the first lines hold nothing but the first pixel's value."""
    varying = (count for count, line in enumerate(lines) if (line != lines[0, 0]).any())
    return next(varying, len(lines))


def _squares(mask: np.ndarray, side: int) -> np.ndarray:
    """Where a square of `side` pixels, a power of 2, lies wholly in the mask, by its corner."""
    for step in 2 ** np.arange(side.bit_length() - 1):
        mask = mask[step:] & mask[:-step]
        mask = mask[:, step:] & mask[:, :-step]
    return mask


def _grown(mask: np.ndarray, pixels: int) -> np.ndarray:
    for _ in range(pixels):
        mask = np.pad(mask, 1)
        mask = mask[:-2] | mask[1:-1] | mask[2:]
        mask = mask[:, :-2] | mask[:, 1:-1] | mask[:, 2:]
    return mask
