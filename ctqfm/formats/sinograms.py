"""Sinograms in NumPy and TIFF files, with their geometry in a YAML file."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ctqfm.errors import InputError
from ctqfm.formats.arrays import ArrayReader, read_array, read_images, write_array
from ctqfm.formats.format import Format, Reader, Writer, with_suffix
from ctqfm.formats.provenance import Provenance
from ctqfm.formats.source import Source, has_suffix, split_name
from ctqfm.physics import Projector
from ctqfm.physics.scan import Scan, read_scan
from ctqfm.slices import Slice

_SUFFIXES = (".npy", ".tif", ".tiff")


class Sinogram(Slice):
    """`(views, columns)` line integrals, and the scan that measured them."""

    scan: Scan


@dataclass(frozen=True)
class Sinograms(Format):
    """With no `scan`, the geometry of `a.npy` is in `a.yaml`. Results are plain arrays in HU."""

    scan: Scan | None
    name = "a sinogram"
    units = "line integrals"
    suffixes = _SUFFIXES

    def parts(self, path: Path) -> list[Path]:
        return [path] if self.scan else [path, _sidecar(path)]

    def open(self, source: Source) -> Reader:
        beside = _sidecar(source.path)
        scan = self.scan or read_scan(beside if beside.is_file() else None)
        if scan is None:
            raise InputError(f"a sinogram needs --geometry, or {beside.name} beside it")
        values = read_array(source.path)
        if np.iscomplexobj(values) or values.ndim not in (2, 3):
            raise InputError(
                "a sinogram must be real ([slices,] views, columns), "
                f"not {values.dtype} {values.shape}"
            )
        return _SinogramReader(values, scan)

    def outputs(self, source: Source, path: Path) -> list[Path]:
        return with_suffix(path, _SUFFIXES)

    def write(self, reader: Reader, images: np.ndarray, provenance: Provenance, path: Path) -> None:
        write_array(images if reader.is_stack else images[0], path)

    def open_result(self, source: Source, path: Path) -> Reader:
        return read_images(path)


class _SinogramReader(ArrayReader):
    def __init__(self, values: np.ndarray, scan: Scan) -> None:
        super().__init__(values.reshape(-1, *values.shape[-2:]), values.ndim == 3)
        self._scan = scan

    def slice(self, index: int) -> Sinogram:
        plain = super().slice(index)
        sinogram = Sinogram(plain.values, identity=plain.identity)
        sinogram.scan = self._scan
        return sinogram


@dataclass(frozen=True)
class SinogramWriter(Writer):
    """For the image `a.dcm`, `a.npy` and `a.yaml`, which `Sinograms` reads as they are."""

    scan: Scan

    def outputs(self, source: Source, path: Path) -> list[Path]:
        array = (
            path if has_suffix(path, _SUFFIXES) else path.with_name(f"{split_name(path)[0]}.npy")
        )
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
