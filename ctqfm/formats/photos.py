"""Photographs and micrographs in PNG and TIFF."""

import math
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile

from ctqfm.errors import InputError, as_input_error
from ctqfm.formats.arrays import ArrayReader
from ctqfm.formats.format import Format, with_suffix
from ctqfm.formats.provenance import Provenance
from ctqfm.formats.source import Source, has_suffix
from ctqfm.io.atomic import atomic_file
from ctqfm.units import MAX_PHOTO_SIDE, MAX_PIXELS, MIN_SIDE

_PNG, _TIFF = (".png",), (".tif", ".tiff")
_PNG_HEAD = 33  # the signature and IHDR
_PNG_KEPT = (b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"pHYs", b"eXIf")
_TIFF_KEPT = (274, 34675)  # orientation and colour profile


class Photo(ArrayReader):
    """An open file, whose slices are `(rows, columns, colours)`.

    Attributes:
        values: `(..., rows, columns, samples)`: grey or RGB, and then any alpha.
        png_chunks, tiff_options: what says how to show the values, to be written with results.
    """

    def __init__(
        self,
        values: np.ndarray,
        colours: int,
        png_chunks: bytes = b"",
        tiff_options: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(values.reshape(-1, *values.shape[-3:])[..., :colours])
        self.values, self.png_chunks, self.tiff_options = values, png_chunks, tiff_options


@dataclass(frozen=True)
class Photos(Format):
    name = "PNG or TIFF"
    units = "grey levels"
    suffixes = _PNG + _TIFF

    def open(self, source: Source) -> Photo:
        return read_photo(source.path)

    def outputs(self, source: Source, path: Path) -> list[Path]:
        return with_suffix(path, _PNG if has_suffix(source.name, _PNG) else _TIFF)

    def encode(self, reader: Photo, index: int, image: np.ndarray) -> np.ndarray:
        kind = reader.values.dtype
        if kind.kind != "f":
            image = np.rint(image).clip(np.iinfo(kind).min, np.iinfo(kind).max)
        return image.astype(kind)

    def write(self, reader: Photo, images: np.ndarray, provenance: Provenance, path: Path) -> None:
        """Alpha comes back exactly."""
        values = reader.values.copy()
        values.reshape(-1, *values.shape[-3:])[..., : images.shape[-1]] = images
        values = values[..., 0] if values.shape[-1] == 1 else values
        with as_input_error(f"cannot write {path}"), atomic_file(path) as file:
            if reader.tiff_options is None:
                data = imagecodecs.png_encode(values)
                file.write(data[:_PNG_HEAD] + reader.png_chunks + data[_PNG_HEAD:])
            else:
                tifffile.imwrite(file, values, **reader.tiff_options)


def read_photo(path: Path) -> Photo:
    with as_input_error("cannot read the image"):
        photo = _read_png(path.read_bytes()) if has_suffix(path, _PNG) else _read_tiff(path)
    if photo.values.dtype.kind not in "uif" or not np.isfinite(photo.values).all():
        raise InputError("the image must hold finite grey or colour levels")
    return photo


def _read_png(data: bytes) -> Photo:
    if not imagecodecs.png_check(data):
        raise InputError("the file is empty, cut short or not PNG")
    columns, rows = struct.unpack_from(">II", data, 16)
    _require_size(1, rows, columns)
    chunks, start = b"", _PNG_HEAD
    while (kind := data[start + 4 : start + 8]) not in (b"IDAT", b""):
        end = start + 12 + int.from_bytes(data[start : start + 4])
        if kind == b"acTL":
            raise InputError("the PNG is animated; save its frames as a TIFF stack")
        chunks += data[start:end] if kind in _PNG_KEPT else b""
        start = end
    values = np.atleast_3d(imagecodecs.png_decode(data))
    return Photo(values, 3 if values.shape[-1] >= 3 else 1, png_chunks=chunks)


def _read_tiff(path: Path) -> Photo:
    with tifffile.TiffFile(path) as tiff:
        page, series = tiff.pages.first, tiff.series[0]
        if len({(each.shape, each.dtype) for each in tiff.series}) > 1:
            raise InputError("the TIFF holds images of different sizes or types")
        if page.photometric.name not in ("MINISBLACK", "MINISWHITE", "RGB", "YCBCR"):
            raise InputError(f"the TIFF is {page.photometric.name}, not grey or RGB")
        rows, columns = page.imagelength, page.imagewidth
        _require_size(len(tiff.series) * math.prod(series.shape) // (rows * columns), rows, columns)
        # A stack that was appended page by page reads as many series.
        values, axes = np.stack([each.asarray() for each in tiff.series]), f"I{series.axes}"
        values, axes = (values, axes) if len(values) > 1 else (values[0], axes[1:])
        values = np.moveaxis(values, axes.index("S"), -1) if "S" in axes else values[..., None]
        is_colour = page.photometric.name in ("RGB", "YCBCR")
        axes = axes.replace("S", "") + "S" * (values.shape[-1] > 1)
        tags = [page.tags[code] for code in _TIFF_KEPT if code in page.tags]
        options = {
            "photometric": "rgb" if is_colour else page.photometric,
            "planarconfig": "contig" if values.shape[-1] > 1 else None,
            "extrasamples": page.extrasamples or None,
            "resolution": page.resolution,
            "resolutionunit": page.resolutionunit,
            "extratags": [(tag.code, tag.dtype, tag.count, tag.value, True) for tag in tags],
            "metadata": {"axes": axes},
        }
        if tiff.is_imagej and set(axes) <= set("TZCYXS"):
            options |= {"imagej": True, "metadata": {**tiff.imagej_metadata, "axes": axes}}
        elif tiff.is_ome and len(tiff.series) == 1:
            options |= {"ome": True, "metadata": {**_ome_scales(tiff.ome_metadata), "axes": axes}}
    colours = 3 if is_colour else values.shape[-1] - sum(map(bool, page.extrasamples))
    return Photo(np.ascontiguousarray(values), colours, tiff_options={"ome": False} | options)


def _ome_scales(xml: str) -> dict[str, Any]:
    pixels = tifffile.xml2dict(xml)["OME"]["Image"]["Pixels"]
    return {k: v for k, v in pixels.items() if k.startswith(("PhysicalSize", "TimeIncrement"))}


def _require_size(planes: int, rows: int, columns: int) -> None:
    if min(rows, columns) < MIN_SIDE or max(rows, columns) > MAX_PHOTO_SIDE:
        raise InputError(
            f"the image is {rows} x {columns}; sides must be {MIN_SIDE} to {MAX_PHOTO_SIDE} pixels"
        )
    if planes * rows * columns > MAX_PIXELS:
        raise InputError(f"the file holds more than the limit of {MAX_PIXELS:,} values")
