"""Where the source is for each view, and how much of the circle the views cover."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# A gap between views is a missing arc if it is this many usual steps wide, and at least 10°.
# Neighbouring views stand in for a narrower one.
_MISSING_STEPS, _LEAST_MISSING = 2.9, math.radians(10)


class Coverage(NamedTuple):
    """How views share a circle, in radians.

    Attributes:
        steps: the angle that each view stands for.
        missing: `(arcs, 2)`, the start and the length of each arc that has no views.
    """

    steps: np.ndarray
    missing: np.ndarray


@dataclass(frozen=True, eq=False)
class Trajectory:
    """A circle about the axis. It knows nothing of the detector or the image.

    Attributes:
        angles: in radians, in any order.
        source_mm: from the source to the axis along the central ray; infinite if rays are parallel.
        axis_offset_mm: how far the axis lies beside the central ray.
    """

    angles: np.ndarray
    source_mm: float
    axis_offset_mm: float

    def coverage(self, period: float = 2 * math.pi) -> Coverage:
        """With a `period` of π, opposite views count as one direction."""
        # Rounding joins views that repeat, as at 0° and 360°.
        folded = np.round(self.angles % period, 9) % round(period, 9)
        angles, index, repeats = np.unique(folded, return_inverse=True, return_counts=True)
        after = np.diff(angles, append=angles[0] + period)
        usual = np.quantile(after, 0.9, method="lower")
        is_missing = after > max(_MISSING_STEPS * usual, _LEAST_MISSING)
        halves = np.where(is_missing, usual, after) / 2
        steps = (halves + np.roll(halves, 1)) / repeats
        missing = np.stack([angles + halves, after - 2 * halves], 1)[is_missing]
        return Coverage(steps[index], missing)
