"""A row of detector columns, as the source sees it."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Detector:
    """It is square to the central ray, or curved about the source. It turns with the source.

    Attributes:
        step_mm: from one column to the next, negative if they count backwards.
        centre: the column, from 0, that the central ray meets.
        distance_mm: from the source; infinite if rays are parallel.
    """

    columns: int
    step_mm: float
    centre: float
    distance_mm: float
    curved: bool

    @property
    def offsets_mm(self) -> np.ndarray:
        """Each column's distance from the central ray, along the detector."""
        return (np.arange(self.columns) - self.centre) * self.step_mm

    @property
    def fan_angles(self) -> np.ndarray:
        """Each column's angle from the central ray, in radians."""
        ratio = self.offsets_mm / self.distance_mm
        return ratio if self.curved else np.arctan(ratio)

    def offset_at(self, fan_angle: float) -> float:
        """The distance along the detector, in mm, at which a fan's ray meets it."""
        return self.distance_mm * (fan_angle if self.curved else math.tan(fan_angle))
