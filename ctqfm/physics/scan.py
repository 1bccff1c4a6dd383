"""A geometry file: the geometry, and what else is needed to reconstruct its sinogram."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

from ctqfm.errors import InputError, UsageError, require_between
from ctqfm.physics.geometry import Geometry
from ctqfm.physics.projector import GRID_RANGE_MM, Projector
from ctqfm.slices import pixel_size
from ctqfm.units import MAX_PHOTONS, MAX_SIDE, MIN_SIDE


@dataclass(frozen=True, kw_only=True)
class Scan(Geometry):
    """A `Geometry` with its image and its noise.

    Attributes:
        image_size: the side, or (rows, columns). By default, a pixel to a column.
        pixel_mm: one number or (row, column). By default the image spans the detector.
        photons: a ray's count in air, for Poisson noise.
        noise_sigma: the line integrals' standard deviation, for Gaussian noise.
        values: what a measured sinogram holds. By default its shape tells.
        view_axis: which axis of a measured array counts the views.
    """

    image_size: int | tuple[int, int] | None = None
    pixel_mm: float | tuple[float, float] | None = None
    photons: float | None = None
    noise_sigma: float | None = None
    values: Literal["line integrals", "counts"] | None = None
    view_axis: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for side in self._shape or ():
            require_between("image_size", side, MIN_SIDE, MAX_SIDE)
        if self.pixel_mm is not None:
            pixel_size(self.pixel_mm, GRID_RANGE_MM)
        require_between("view_axis", self.view_axis or 0, 0, 2)
        check_noise(self.photons, self.noise_sigma)

    @property
    def _shape(self) -> tuple[int, int] | None:
        return (self.image_size,) * 2 if isinstance(self.image_size, int) else self.image_size

    @property
    def geometry(self) -> Geometry:
        return Geometry(**{field.name: getattr(self, field.name) for field in fields(Geometry)})

    def with_views(self, views: int | None) -> "Scan":
        """The same arc, to be scanned with `views` evenly spaced views if that is given."""
        if views is None:
            return self
        if self.angles_degrees is None:
            return replace(self, views=views)
        return self.sparse(views)[0]

    @property
    def has_size(self) -> bool:
        """Whether it states any length, without which there is no attenuation per mm."""
        return self.column_mm is not None or self.pixel_mm is not None

    def measured_geometry(self) -> Geometry:
        """With a pitch. Where no length is stated, a column at the axis is 1 mm wide."""
        if self.column_mm is not None:
            return self.geometry.fitted(0)
        if self._shape and self.pixel_mm:
            return Projector(self.geometry, self._shape, self.pixel_mm).geometry
        if self.is_fan:
            raise InputError("a fan beam needs column_mm, or both image_size and pixel_mm")
        return replace(self.geometry, column_mm=min(pixel_size(self.pixel_mm or 1, GRID_RANGE_MM)))

    def projector(self, geometry: Geometry | None = None) -> Projector:
        """The projector of a measured sinogram. `geometry` adds what was found from the data."""
        geometry = geometry or self.measured_geometry()
        columns, far = geometry.columns, max(geometry.axis + 1, geometry.columns - geometry.axis)
        # A detector is put far off centre to widen the field.
        width_mm = (round(2 * far) if far > 2 / 3 * columns else columns) * geometry.ray_mm
        side = round(width_mm / min(pixel_size(self.pixel_mm or geometry.ray_mm, GRID_RANGE_MM)))
        shape = self._shape or (min(max(side, MIN_SIDE), MAX_SIDE),) * 2
        return Projector(geometry, shape, self.pixel_mm or width_mm / max(shape))


def read_scan(path: Path | None) -> Scan | None:
    if path is None:
        return None
    from ctqfm.io.settings_file import read_settings  # pydantic is slow to import

    return read_settings(path, Scan)


def read_stated(path: Path | None) -> dict[str, Any]:
    """Only the keys that a geometry file states, so that the data can supply the rest."""
    if path is None:
        return {}
    from ctqfm.io.settings_file import read_mapping

    scan = read_scan(path)
    return {key: getattr(scan, key) for key, text in read_mapping(path).items() if text is not None}


def check_noise(photons: float | None, noise_sigma: float | None) -> None:
    if photons is not None and noise_sigma is not None:
        raise UsageError("give either photons or noise_sigma")
    require_between("photons", 1 if photons is None else photons, 1, MAX_PHOTONS)
    require_between("noise_sigma", noise_sigma or 0, 0)
