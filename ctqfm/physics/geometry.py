"""A scan as users describe it. It is a `Trajectory` and a `Detector`, and holds no image grid."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, Self

import numpy as np

from ctqfm.errors import InputError, UsageError, require_between
from ctqfm.physics.detector import Detector
from ctqfm.physics.trajectory import Trajectory

MAX_VIEWS = 16_384
MAX_COLUMNS = 16_384
_DEFAULT_VIEWS = 720
_MOST_DEGREES = 3600


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """A circular scan about the image's centre.

    x runs along the image's columns and y against its rows, so y is up on screen. At angle `a`
    the detector's columns count along (cos a, sin a) and the rays travel along (-sin a, cos a).

    Attributes:
        column_mm: the detector's pitch. By default its columns just cover the image's diagonal.
        source_mm: from the source to the centre, for a fan beam.
        detector_mm: from the source to the detector, for a fan beam.
        arc_degrees: view k is at `start + k * arc / views`, so a negative arc is clockwise. By
            default 360 for a fan beam and 180 for a parallel one.
        angles_degrees: each view's angle, in any order, in place of evenly spaced ones.
        curved: whether a fan's detector is an arc about the source.
        reversed_columns: whether the columns count the other way.
        axis_column: the column, from 0, on which the axis of rotation projects. By default
            projection takes the middle, and `reconstruct_ct` finds it from the data.
        axis_offset_mm: how far the axis lies beside the ray that is square to the detector.
    """

    beam: Literal["fan", "parallel"] = "fan"
    views: int = _DEFAULT_VIEWS
    columns: int = 736
    column_mm: float | None = None
    source_mm: float = 595.0
    detector_mm: float = 1086.0
    start_degrees: float = 0.0
    arc_degrees: float | None = None
    angles_degrees: tuple[float, ...] | None = None
    curved: bool = False
    reversed_columns: bool = False
    axis_column: float | None = None
    axis_offset_mm: float | None = None

    def __post_init__(self) -> None:
        if self.beam not in ("fan", "parallel"):
            raise UsageError(f"beam must be 'fan' or 'parallel', not {self.beam!r}")
        if self.angles_degrees is not None:
            object.__setattr__(self, "angles_degrees", tuple(map(float, self.angles_degrees)))
            if self.views == _DEFAULT_VIEWS:
                object.__setattr__(self, "views", len(self.angles))
            if len(self.angles) != self.views:
                raise UsageError(f"{len(self.angles)} angles_degrees for {self.views} views")
            if not np.isfinite(self.angles).all():
                raise UsageError("angles_degrees must be finite")
        require_between("views", self.views, 1, MAX_VIEWS)
        require_between("columns", self.columns, 2, MAX_COLUMNS)
        require_between("source_mm", self.source_mm, 0, open_low=True)
        require_between("detector_mm", self.detector_mm, self.source_mm)
        require_between("start_degrees", self.start_degrees, -360, 360)
        require_between("arc_degrees", self.arc_degrees or 0, -_MOST_DEGREES, _MOST_DEGREES)
        require_between("axis_column", self.axis_column or 0, -MAX_COLUMNS, MAX_COLUMNS)
        require_between("axis_offset_mm", self.axis_offset_mm or 0, -self.source_mm, self.source_mm)
        if self.arc_degrees == 0:
            raise UsageError("arc_degrees must not be 0")
        if self.curved and not self.is_fan:
            raise UsageError("a curved detector needs a fan beam")
        if self.column_mm is not None:
            require_between("column_mm", self.column_mm, 0, open_low=True)

    @property
    def is_fan(self) -> bool:
        return self.beam == "fan"

    @property
    def states_axis(self) -> bool:
        return self.axis_column is not None or self.axis_offset_mm is not None

    @property
    def magnification(self) -> float:
        return self.detector_mm / self.source_mm if self.is_fan else 1.0

    @property
    def angles(self) -> np.ndarray:
        """Each view's angle in radians."""
        if self.angles_degrees is not None:
            return np.radians(self.angles_degrees)
        arc = self.arc_degrees or (360 if self.is_fan else 180)
        return np.radians(self.start_degrees + np.arange(self.views) * arc / self.views)

    @property
    def arc(self) -> float:
        """How much of the circle the views cover, in radians."""
        return _arc(self)

    @property
    def is_short(self) -> bool:
        """Whether the views fall well short of half a turn, so that some edges are never seen."""
        return self.arc < 0.9 * math.pi

    @property
    def trajectory(self) -> Trajectory:
        source_mm = self.source_mm if self.is_fan else math.inf
        return Trajectory(self.angles, source_mm, self.axis_offset_mm or 0.0)

    @property
    def detector(self) -> Detector:
        step_mm = -self.pitch_mm if self.reversed_columns else self.pitch_mm
        distance_mm = self.detector_mm if self.is_fan else math.inf
        centred = Detector(self.columns, step_mm, (self.columns - 1) / 2, distance_mm, self.curved)
        if self.axis_column is None:
            return centred
        return replace(centred, centre=self.axis_column - self._axis_mm(centred) / step_mm)

    @property
    def axis(self) -> float:
        """The column on which the axis projects, whether or not it is stated."""
        detector = self.detector
        return detector.centre + self._axis_mm(detector) / detector.step_mm

    def _axis_mm(self, detector: Detector) -> float:
        offset_mm = self.axis_offset_mm or 0.0
        angle = math.atan(offset_mm / self.source_mm)
        return detector.offset_at(angle) if self.is_fan else offset_mm

    @property
    def pitch_mm(self) -> float:
        if self.column_mm is None:
            raise InputError("this geometry has no column_mm until it is fitted to an image")
        return self.column_mm

    @property
    def ray_mm(self) -> float:
        """The distance between neighbouring rays at the axis."""
        return self.pitch_mm / self.magnification

    @property
    def offsets_mm(self) -> np.ndarray:
        """Each column's centre along the detector."""
        return self.detector.offsets_mm

    @property
    def fan_angles(self) -> np.ndarray:
        """Each column's angle from the central ray, in radians."""
        return self.detector.fan_angles

    @property
    def distances_mm(self) -> np.ndarray:
        """Each column's ray is the line x cos t + y sin t = this, where t = angle - fan angle."""
        fan = self.fan_angles
        along = self.source_mm * np.sin(fan) if self.is_fan else self.offsets_mm
        return along - (self.axis_offset_mm or 0) * np.cos(fan)

    def fitted(self, radius_mm: float) -> Self:
        """This geometry, with its pitch settled for an image that reaches `radius_mm`."""
        if self.is_fan and radius_mm >= self.source_mm:
            raise InputError(
                f"the image reaches {radius_mm:.0f} mm from its centre, past the source at "
                f"{self.source_mm:g} mm; use a larger source_mm or a parallel beam"
            )
        if self.column_mm is None:
            half_mm = radius_mm
            if self.is_fan:
                detector = replace(self, column_mm=1.0).detector
                half_mm = detector.offset_at(math.asin(radius_mm / self.source_mm))
            return replace(self, column_mm=2 * half_mm / self.columns)
        if self.curved and np.abs(self.fan_angles).max() >= math.pi / 2:
            raise InputError("the curved detector reaches behind its source; check column_mm")
        return self

    def taking(self, views: np.ndarray) -> Self:
        """The geometry of the views at these indices."""
        angles = tuple(np.degrees(self.angles[views]))
        return replace(self, views=len(views), angles_degrees=angles)

    def sparse(self, views: int) -> tuple[Self, np.ndarray]:
        """The geometry of `views` of these views, as evenly spread as can be, and their indices."""
        if not 1 <= views <= self.views:
            raise InputError(f"cannot take {views} views from a scan of {self.views}")
        angles = self.angles
        order = np.argsort(angles * (1 if angles[-1] >= angles[0] else -1), kind="stable")
        taken = order[np.arange(views) * self.views // views]
        return self.taking(taken), taken

    def widened(self, before: int, after: int) -> Self:
        """With more columns at each end of the detector."""
        return replace(self, columns=before + self.columns + after, axis_column=before + self.axis)

    def in_units_of(self, mm: float) -> Self:
        """With every length divided by `mm`."""
        return replace(
            self,
            column_mm=self.pitch_mm / mm,
            source_mm=self.source_mm / mm,
            detector_mm=self.detector_mm / mm,
            axis_offset_mm=self.axis_offset_mm and self.axis_offset_mm / mm,
        )

    def binned(self, factor: int) -> Self:
        """With each `factor` columns as one, from the first. Any that are left over are dropped."""
        return replace(
            self,
            columns=self.columns // factor,
            column_mm=self.pitch_mm * factor,
            axis_column=(self.axis + 0.5) / factor - 0.5,
        )


@lru_cache(maxsize=8)
def _arc(geometry: Geometry) -> float:
    return float(geometry.trajectory.coverage().steps.sum())
