"""A geometry's rays on an image grid: all that the kernels know of either."""

from typing import NamedTuple

import numpy as np

from ctqfm.physics.geometry import Geometry

_VIEWS_AT_ONCE = 256  # which bounds the memory taken in double precision


def trace(
    geometry: Geometry,
    shape: tuple[int, int],
    pixel_mm: tuple[float, float],
    views: int | None = None,
) -> np.ndarray:
    """`(views, columns, 4)` in float32: each ray's steepness, origin, slope and length.

    A ray crosses line i of the image at pixel `origin + slope * i`. Lines are rows if it is steep
    (1) and columns if not (0). `length` is the mm that it travels between two lines.
    """
    angles = geometry.angles[:views, None]
    parts = np.array_split(angles, len(angles) // _VIEWS_AT_ONCE + 1)
    return np.concatenate([_traced(geometry, part, shape, pixel_mm) for part in parts])


def _traced(
    geometry: Geometry, angles: np.ndarray, shape: tuple[int, int], pixel_mm: tuple[float, float]
) -> np.ndarray:
    fan = geometry.fan_angles
    cos = np.cos(angles) * np.cos(fan) + np.sin(angles) * np.sin(fan)
    sin = np.sin(angles) * np.cos(fan) - np.cos(angles) * np.sin(fan)
    # The ray is per_column * column + per_row * row = level.
    per_row, per_column = -sin * pixel_mm[0], cos * pixel_mm[1]
    level = geometry.distances_mm + (per_row * (shape[0] - 1) + per_column * (shape[1] - 1)) / 2
    steep = np.abs(per_column) >= np.abs(per_row)
    major, minor = np.where(steep, per_column, per_row), np.where(steep, per_row, per_column)
    length = pixel_mm[0] * pixel_mm[1] / np.abs(major)
    return np.stack([steep, level / major, -minor / major, length], -1, dtype=np.float32)


class ColumnMap(NamedTuple):
    """A point `across` mm beside the axis and `depth` mm past it projects on this column:

    centre + per_mm * u, where u = (across + offset_mm) / (1 + depth * per_source_mm).

    On a curved detector, u is replaced by the arc that it subtends.
    """

    centre: float
    per_mm: float
    offset_mm: float
    per_source_mm: float
    curved: bool


def column_map(geometry: Geometry) -> ColumnMap:
    detector, trajectory = geometry.detector, geometry.trajectory
    return ColumnMap(
        float(detector.centre),
        geometry.magnification / detector.step_mm,
        float(trajectory.axis_offset_mm),
        1 / trajectory.source_mm,
        detector.curved,
    )
