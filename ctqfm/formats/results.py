"""Images in plain files, such as reconstructions and photographs, to be scored."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ctqfm.errors import InputError, as_input_error
from ctqfm.formats.arrays import ArrayReader, read_array, read_images
from ctqfm.formats.format import Format
from ctqfm.formats.provenance import Provenance
from ctqfm.formats.source import Source, has_suffix
from ctqfm.hounsfield import require_hu
from ctqfm.units import MIN_SIDE, Units


@dataclass(frozen=True)
class PlainImages(Format):
    """Slices lie along all but the last two axes. Each colour counts as a slice."""

    units: Units
    name = "an array or picture"
    suffixes = (".npy", ".tif", ".tiff", ".png", ".h5", ".mat")

    def open(self, source: Source) -> ArrayReader:
        values = _read(source.path)
        if min(values.shape[-2:]) < MIN_SIDE:
            raise InputError(
                f"it holds images of {values.shape[1]} x {values.shape[2]} along its last two "
                f"axes; their sides must be {MIN_SIDE} or more"
            )
        values = np.abs(values) if np.iscomplexobj(values) else values
        if self.units == "HU":
            require_hu(values)
        return ArrayReader(values)

    def write(self, reader: Any, images: np.ndarray, provenance: Provenance, path: Path) -> None:
        raise NotImplementedError("each is written by the format of the data that it is made from")


def _read(path: Path) -> np.ndarray:
    """`(slices, rows, columns)`."""
    if has_suffix(path, (".png",)):
        from ctqfm.formats.photos import read_photo  # its codecs are slow to import

        values = np.stack([image.values for image in read_photo(path)])
    elif has_suffix(path, (".h5", ".mat")):
        with as_input_error("it holds no reconstruction"):
            values = np.stack([image.values for image in read_images(path)])
    else:
        values = np.atleast_2d(read_array(path))
    if values.shape[-1] <= 4 and values.shape[-2] >= MIN_SIDE:  # colours, and any alpha
        values = np.moveaxis(values[..., : 3 if values.shape[-1] >= 3 else 1], -1, -3)
    return values.reshape(-1, *values.shape[-2:])
