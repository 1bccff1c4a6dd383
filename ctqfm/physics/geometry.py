"""Where the source and the detector are for each view."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ctqfm.errors import InputError, UsageError, require_between

MAX_VIEWS = 8192
MAX_COLUMNS = 8192


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """A circular scan about the image's centre, with a flat, centred detector.

    x runs along the image's columns and y against its rows, so y is up on screen. At angle `a`
    the detector's columns count along (cos a, sin a) and the rays travel along (-sin a, cos a).

    Attributes:
        column_mm: the detector's pitch. By default its columns just cover the image's diagonal.
        source_mm: from the source to the centre, for a fan beam.
        detector_mm: from the source to the detector, for a fan beam.
        arc_degrees: view k is at `start + k * arc / views`. By default 360 for a fan beam and
            180 for a parallel one.
        angles_degrees: each view's angle, rising, in place of evenly spaced ones.
    """

    beam: Literal["fan", "parallel"] = "fan"
    views: int = 720
    columns: int = 736
    column_mm: float | None = None
    source_mm: float = 595.0
    detector_mm: float = 1086.0
    start_degrees: float = 0.0
    arc_degrees: float | None = None
    angles_degrees: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if self.beam not in ("fan", "parallel"):
            raise UsageError(f"beam must be 'fan' or 'parallel', not {self.beam!r}")
        require_between("views", self.views, 1, MAX_VIEWS)
        require_between("columns", self.columns, 2, MAX_COLUMNS)
        require_between("source_mm", self.source_mm, 0, open_low=True)
        require_between("detector_mm", self.detector_mm, self.source_mm)
        require_between("start_degrees", self.start_degrees, -360, 360)
        if self.column_mm is not None:
            require_between("column_mm", self.column_mm, 0, open_low=True)
        if self.arc_degrees is not None:
            require_between("arc_degrees", self.arc_degrees, 0, 360, open_low=True)
        if self.angles_degrees is not None:
            object.__setattr__(self, "angles_degrees", tuple(map(float, self.angles_degrees)))
            if len(self.angles) != self.views:
                raise UsageError(f"{len(self.angles)} angles_degrees for {self.views} views")
            if not (np.isfinite(self.angles).all() and (np.diff(self.angles) > 0).all()):
                raise UsageError("angles_degrees must rise")

    @property
    def is_fan(self) -> bool:
        return self.beam == "fan"

    @property
    def magnification(self) -> float:
        return self.detector_mm / self.source_mm if self.is_fan else 1.0

    @property
    def arc(self) -> float:
        """In radians."""
        if self.angles_degrees and not self.arc_degrees and self.views > 1:
            return min(float(np.ptp(self.angles)) * self.views / (self.views - 1), 2 * math.pi)
        return math.radians(self.arc_degrees or (360 if self.is_fan else 180))

    @property
    def angles(self) -> np.ndarray:
        """Each view's angle in radians."""
        if self.angles_degrees is not None:
            return np.radians(self.angles_degrees)
        return math.radians(self.start_degrees) + np.arange(self.views) * self.arc / self.views

    @property
    def pitch_mm(self) -> float:
        if self.column_mm is None:
            raise InputError("this geometry has no column_mm until it is fitted to an image")
        return self.column_mm

    @property
    def offsets_mm(self) -> np.ndarray:
        """Each column's centre along the detector."""
        return (np.arange(self.columns) - (self.columns - 1) / 2) * self.pitch_mm

    @property
    def fan_angles(self) -> np.ndarray:
        """Each column's angle from the central ray, in radians."""
        return np.arctan(self.offsets_mm / self.detector_mm) * self.is_fan

    def fitted(self, radius_mm: float) -> "Geometry":
        """This geometry, with its pitch settled for an image that reaches `radius_mm`."""
        if self.is_fan and radius_mm >= self.source_mm:
            raise InputError(
                f"the image reaches {radius_mm:.0f} mm from its centre, past the source at "
                f"{self.source_mm:g} mm; use a larger source_mm or a parallel beam"
            )
        if self.column_mm is not None:
            return self
        half_mm = radius_mm
        if self.is_fan:
            half_mm = self.detector_mm * math.tan(math.asin(radius_mm / self.source_mm))
        return replace(self, column_mm=2 * half_mm / self.columns)

    def sparse(self, views: int) -> tuple["Geometry", np.ndarray]:
        """The geometry of `views` of these views, as evenly spread as can be, and their indices."""
        if not 1 <= views <= self.views:
            raise InputError(f"cannot take {views} views from a scan of {self.views}")
        taken = np.arange(views) * self.views // views
        angles = tuple(np.degrees(self.angles[taken]))
        arc = min(math.degrees(self.arc), 360)
        return replace(self, views=views, angles_degrees=angles, arc_degrees=arc), taken

    def vectors(self, pixel_mm: tuple[float, float]) -> np.ndarray:
        """`(views, 6)`, in pixels: (x, y) of the source, the detector's centre and one column.

        For a parallel beam the first pair is the rays' direction.
        """
        cos, sin = np.cos(self.angles), np.sin(self.angles)
        source = self.source_mm if self.is_fan else 1.0
        behind = self.detector_mm - self.source_mm if self.is_fan else 0.0
        pitch = self.pitch_mm
        in_mm = [source * sin, -source * cos, -behind * sin, behind * cos, pitch * cos, pitch * sin]
        return np.stack(in_mm, axis=1) / np.tile(pixel_mm[::-1], 3)
