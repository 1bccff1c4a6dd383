"""Recognise, from the pixels alone, the part of a slice that the scanner never reconstructed."""

from functools import lru_cache

import torch
from torch import Tensor

_BELOW_ANY_MATERIAL_HU = -1200.0
_BELOW_AIR_HU = -1005.0
_RIM_PIXELS = 2.0


def find_padding(hu: Tensor) -> Tensor:
    """The mask of a constant region outside the reconstruction circle, for one 2-D slice."""
    border = torch.cat([hu[0], hu[-1], hu[:, 0], hu[:, -1]])
    lowest = border.min()
    # Noise may dip as low as this, but does not repeat one value along the border.
    if lowest < _BELOW_ANY_MATERIAL_HU and (border == lowest).sum() >= 4:
        outside = hu == lowest
        if hu.min() == lowest and _has_run(outside):
            return outside
    corners = torch.stack([hu[0, 0], hu[0, -1], hu[-1, 0], hu[-1, -1]])
    if (corners == corners[0]).all():
        return _outside_circle(hu == corners[0], float(corners[0]))
    return torch.zeros_like(hu, dtype=torch.bool)


def is_material(hu: float) -> bool:
    """Whether something denser than air, and common in scans, can have this value."""
    return -990 < hu < 3000


def _has_run(mask: Tensor) -> bool:
    return bool((mask[1:, 1:] & mask[:-1, 1:] & mask[1:, :-1] & mask[:-1, :-1]).any())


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
