"""Lay a stack of slices on an even grid, and name its planes and sides as in the patient."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np

from ctqfm.formats.runs import Place

GAP = -1
SAME_MM = 0.001
MAX_VOXELS = 2**30
"""The most that are held in memory for the other planes: 4,096 slices of 512 x 512."""

_UNEVEN_SHARE = 0.2  # positions that were rounded to 0.1 mm still count as even
_GAP_RATIO = 1.5  # a step this much longer than those beside it has lost a slice
_MOST_LEVELS = 8192
_OBLIQUE = 0.25  # a direction's second letter is shown from about 15 degrees
_LETTERS = ("RL", "AP", "IS")
# By the patient axis that a plane is normal to: its name, and the axis and sense down and across.
_USUAL = {
    2: ("Axial", (1, 1), (0, 1)),
    1: ("Coronal", (2, -1), (0, 1)),
    0: ("Sagittal", (2, -1), (1, 1)),
}


@dataclass(frozen=True)
class Grid:
    """Axis 0 goes through the slices, 1 down them and 2 across them. No value is interpolated.

    Attributes:
        slice_at: the slice that each level along axis 0 shows, or `GAP`.
        shifts: `(slices, 2)`, the grid's row and column at each slice's first pixel. They differ
            where the gantry was tilted.
        steps_mm: each axis' step in patient coordinates, or None if that is unknown.
        origin_mm: of the grid's first voxel.
        flat: why there are no planes but the slices' own, if there are none.
    """

    shape: tuple[int, int, int]
    slice_at: np.ndarray
    shifts: np.ndarray
    steps_mm: np.ndarray | None = None
    origin_mm: np.ndarray | None = None
    flat: str = ""

    @classmethod
    def of(cls, places: Sequence[Place | None], rows: int, columns: int) -> "Grid":
        """`places` is in order along the normal, either way, unless positions repeat."""
        count, known = len(places), [place for place in places if place]
        slice_at, shifts = np.arange(count), np.zeros((count, 2), int)
        flat = "it is a single slice" * (count == 1)
        steps = origin = None
        if len(known) == count:
            across, down = np.reshape(known[0].orientation, (2, 3))
            steps = np.array([np.cross(across, down), down, across], float)
            steps[1:] *= np.array(known[0].pixel_mm)[:, None]
            origin = np.array(known[0].position_mm)
            positions = np.array([place.position_mm for place in known]) - origin
            where = positions @ np.linalg.pinv(steps)
            sense = -1 if where[-1, 0] < 0 else 1
            depths = sense * where[:, 0]
            if (np.diff(depths) < SAME_MM).any():
                flat = "several slices lie at one position"
            elif count > 1:
                slice_at, step_mm = _levels(depths)
                steps[0] *= sense * step_mm
                shifts = np.rint(where[:, 1:]).astype(int)
                origin = origin + shifts.min(0) @ steps[1:]
                shifts -= shifts.min(0)
        shape = (len(slice_at), rows + int(shifts[:, 0].max()), columns + int(shifts[:, 1].max()))
        if count * shape[1] * shape[2] > MAX_VOXELS:
            flat = flat or f"it has over {MAX_VOXELS:,} voxels"
        return cls(shape, slice_at, shifts, steps, origin, flat)

    def planes(self) -> list[dict[str, Any]]:
        """How to turn each plane for the screen. Those of an unplaced stack are left as stored."""
        if self.steps_mm is None:
            names = ("Slices", "Along rows", "Along columns")
            planes = [
                _plane(name, axis, [(other, False) for other in range(3) if other != axis], [])
                for axis, name in enumerate(names)
            ]
        else:
            planes = [self._usual(self.steps_mm, normal) for normal in _USUAL]
        return [plane for plane in planes if plane["through"] == 0 or not self.flat]

    def _usual(self, steps: np.ndarray, normal: int) -> dict[str, Any]:
        name, *usual = _USUAL[normal]
        along = _along(steps)
        turned = [(along[axis], steps[along[axis], axis] * sense < 0) for axis, sense in usual]
        down, across = (steps[axis] * (-1 if flip else 1) for axis, flip in turned)
        return _plane(name, along[normal], turned, [*map(_side, (-down, across, down, -across))])

    def position(self, axis: int, point_mm: Sequence[float] | np.ndarray) -> str:
        """A point's coordinate on the patient axis nearest to a grid axis, as in "S 12.5 mm"."""
        if self.steps_mm is None:
            return ""
        nearest = _along(self.steps_mm).index(axis)
        mm = round(float(point_mm[nearest]), 2)
        return f"{_LETTERS[nearest][mm >= 0]} {abs(mm):g} mm"


def _levels(depths: np.ndarray) -> tuple[np.ndarray, float]:
    """The nearest slice to each of evenly spaced levels, and their step."""
    steps = np.diff(depths)
    if np.abs(steps / np.median(steps) - 1).max() <= _UNEVEN_SHARE:
        return np.arange(len(depths)), float(steps.mean())
    count = min(int(np.ceil(depths[-1] / steps.min() - 0.01)), _MOST_LEVELS)
    levels = np.linspace(0, depths[-1], count + 1)
    nearest = np.searchsorted(depths[:-1] + steps / 2, levels)
    beside = np.maximum(np.r_[0, steps[:-1]], np.r_[steps[1:], 0])
    reach = np.where(steps > _GAP_RATIO * beside, beside, steps) / 2 + SAME_MM
    between = np.searchsorted(depths[1:-1], levels)
    is_reached = np.abs(levels - depths[nearest]) <= reach[between]
    return np.where(is_reached, nearest, GAP), float(depths[-1] / count)


def _along(steps: np.ndarray) -> tuple[int, ...]:
    """For each patient axis, the grid axis that runs most nearly along it."""
    cosines = np.abs(steps) / np.linalg.norm(steps, axis=1, keepdims=True).clip(1e-12)
    return max(permutations(range(3)), key=lambda axes: cosines[axes, range(3)].sum())


def _side(direction: np.ndarray) -> str:
    sizes = np.abs(direction)
    axes = [axis for axis in np.argsort(-sizes) if sizes[axis] > _OBLIQUE * sizes.max()]
    return "".join(_LETTERS[axis][int(direction[axis] > 0)] for axis in axes)


def _plane(
    name: str, through: int, turned: Sequence[tuple[int, bool]], sides: list[str]
) -> dict[str, Any]:
    """`turned` is the axes down and across the screen, and `sides` runs clockwise from the top."""
    axes, flips = [axis for axis, _ in turned], [bool(flip) for _, flip in turned]
    return {"name": name, "through": through, "axes": axes, "flips": flips, "sides": sides}
