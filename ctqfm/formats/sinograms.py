"""Measured projections as a format, with their geometry in the file or in a YAML file."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ctqfm.errors import InputError, naming
from ctqfm.formats.arrays import read_images, read_numbers, write_array
from ctqfm.formats.format import Format, Reader, Writer, with_suffix
from ctqfm.formats.projections import read_projections
from ctqfm.formats.provenance import Provenance
from ctqfm.formats.source import Source, has_suffix, split_name
from ctqfm.physics import Projector
from ctqfm.physics.scan import Scan, read_stated

if TYPE_CHECKING:
    from ctqfm.formats.measured import SinogramReader

_ARRAYS = (".npy", ".tif", ".tiff")


@dataclass(frozen=True, kw_only=True)
class Sinograms(Format):
    """With no `geometry`, that of `a.npy` is in `a.yaml`, if there is one. Results are arrays.

    Attributes:
        variable: the array's name in a MATLAB or HDF5 file of no known layout.
        slices: the first slice to use, and the one after the last.
    """

    geometry: Path | None = None
    variable: str | None = None
    flats: Path | None = None
    darks: Path | None = None
    slices: tuple[int, int | None] = (0, None)
    remove_stripes: bool = False
    name = "a sinogram"
    units = "line integrals"
    suffixes = (*_ARRAYS, ".h5", ".hdf5", ".hdf", ".mat")

    def inspect(self, folder: Path, name: str) -> Source | str | None:
        fields = [each.resolve() for each in (self.flats, self.darks) if each]
        if (folder / name).resolve() in fields:
            return "flat or dark field"
        return super().inspect(folder, name)

    def parts(self, path: Path) -> list[Path]:
        beside = None if self.geometry else _sidecar(path)
        return [each for each in (path, beside, self.flats, self.darks) if each]

    def open(self, source: Source) -> "SinogramReader":
        from ctqfm.formats.measured import SinogramReader  # `simulate` can do without its imports

        beside, slices = _sidecar(source.path), slice(*self.slices)
        stated = read_stated(self.geometry or (beside if beside.is_file() else None))
        found = read_projections(source.path, self.variable, slices)
        part = np.s_[..., slices, :] if found.is_cut else ()
        if self.flats:
            with naming(self.flats):
                found = replace(found, flats=np.atleast_2d(read_numbers(self.flats))[part])
        if self.darks:
            with naming(self.darks):
                found = replace(found, darks=np.atleast_2d(read_numbers(self.darks))[part])
        return SinogramReader(found, stated, slices, self.remove_stripes)

    def outputs(self, source: Source, path: Path) -> list[Path]:
        return with_suffix(path, self.suffixes)

    def write(
        self, reader: "SinogramReader", images: np.ndarray, provenance: Provenance, path: Path
    ) -> None:
        units = "HU" if reader.scan.has_size else "attenuation per pixel"
        write_array(images if reader.is_stack else images[0], path, units)

    def open_result(self, source: Source, path: Path) -> Reader:
        return read_images(path)


def read_sinogram(
    path: str | Path,
    geometry: str | Path | None = None,
    *,
    index: int = 0,
    variable: str | None = None,
    flats: str | Path | None = None,
    darks: str | Path | None = None,
    remove_stripes: bool = False,
) -> tuple[np.ndarray, Projector]:
    """Slice `index` as line integrals, and its projector, as `ctqfm reconstruct ct` reads them.

    Where no size is stated, a column at the axis is taken as 1 mm wide.
    """
    geometry, flats, darks = (Path(each) if each else None for each in (geometry, flats, darks))
    format = Sinograms(
        geometry=geometry,
        variable=variable,
        flats=flats,
        darks=darks,
        slices=(index, index + 1),
        remove_stripes=remove_stripes,
    )
    with naming(path):
        reader = format.open(Source(folder=Path(path).parent, name=Path(path).name, format=format))
        return reader.slice(0).values.numpy(), reader.settled().projector


@dataclass(frozen=True)
class SinogramWriter(Writer):
    """For the image `a.dcm`, `a.npy` and `a.yaml`, which `Sinograms` reads as they are."""

    scan: Scan

    def outputs(self, source: Source, path: Path) -> list[Path]:
        array = path if has_suffix(path, _ARRAYS) else path.with_name(f"{split_name(path)[0]}.npy")
        return [array, _sidecar(array)]

    def write(self, reader: Reader, images: np.ndarray, provenance: Provenance, path: Path) -> None:
        from ctqfm.io.settings_file import write_settings  # pydantic is slow to import

        sizes = {image.pixel_mm for image in reader}
        if len(sizes) > 1:
            raise InputError("its frames differ in PixelSpacing, so they share no geometry")
        projector = Projector(self.scan.geometry, reader.shape[1:], sizes.pop())
        fitted = replace(
            self.scan,
            column_mm=projector.geometry.column_mm,
            image_size=projector.shape,
            pixel_mm=projector.pixel_mm,
        )
        write_settings(fitted, _sidecar(path))
        write_array(images if len(images) > 1 else images[0], path)


def _sidecar(sinogram: Path) -> Path:
    return sinogram.with_suffix(".yaml")
