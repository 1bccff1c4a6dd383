"""A geometry file: the geometry, and what else is needed to reconstruct its sinogram."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

from ctqfm.errors import InputError, UsageError, require_between
from ctqfm.physics.geometry import Geometry
from ctqfm.physics.projector import Projector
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
    """

    image_size: int | tuple[int, int] | None = None
    pixel_mm: float | tuple[float, float] | None = None
    photons: float | None = None
    noise_sigma: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for side in self._shape or ():
            require_between("image_size", side, MIN_SIDE, MAX_SIDE)
        if self.pixel_mm is not None:
            pixel_size(self.pixel_mm)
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

    def projector(self) -> Projector:
        """The projector of a measured sinogram."""
        if self.column_mm is None:
            if not (self._shape and self.pixel_mm):
                raise InputError("the geometry needs column_mm, or both image_size and pixel_mm")
            return Projector(self.geometry, self._shape, self.pixel_mm)
        width_mm = self.columns * self.column_mm / self.magnification
        side = round(width_mm / min(pixel_size(self.pixel_mm))) if self.pixel_mm else self.columns
        shape = self._shape or (min(max(side, MIN_SIDE), MAX_SIDE),) * 2
        return Projector(self.geometry, shape, self.pixel_mm or width_mm / max(shape))


def read_scan(path: Path | None) -> Scan | None:
    if path is None:
        return None
    from ctqfm.io.settings_file import read_settings  # pydantic is slow to import

    return read_settings(path, Scan)


def check_noise(photons: float | None, noise_sigma: float | None) -> None:
    if photons is not None and noise_sigma is not None:
        raise UsageError("give either photons or noise_sigma")
    require_between("photons", 1 if photons is None else photons, 1, MAX_PHOTONS)
    require_between("noise_sigma", noise_sigma or 0, 0)
