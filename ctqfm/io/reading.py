"""Decode a DICOM image: CT to HU, and MR to its own units."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from pydicom import Dataset
from pydicom.pixels import pixel_array

from ctqfm.errors import InputError
from ctqfm.io.compressed import SYNTAXES, decode_frames
from ctqfm.io.dataset import as_input_error, is_mr, numbers, of_frame, open_dataset, text, values
from ctqfm.io.header import checked_shape
from ctqfm.padding import find_padding, is_material


@dataclass(frozen=True)
class Frame:
    """One slice: `(rows, columns)` arrays, with `hu = stored * slope + intercept`.

    For MR, `hu` holds the magnitude, and nothing is padding.
    """

    stored: np.ndarray
    hu: np.ndarray
    padding: np.ndarray
    slope: float
    intercept: float
    spacing_mm: tuple[float, float] | None

    @property
    def pixel_mm(self) -> tuple[float, float]:
        """The distance between rows and between columns, for work that cannot do without."""
        if self.spacing_mm is None:
            raise InputError("PixelSpacing is missing or not two positive numbers")
        return self.spacing_mm


class DicomImage:
    """A DICOM image in memory. Its frames are rescaled one at a time."""

    def __init__(self, path: Path) -> None:
        with as_input_error("cannot read the file"):
            self.dataset = open_dataset(path, pixels=True)
            self.shape = checked_shape(self.dataset)
            if not self.dataset.get("PixelData"):
                raise InputError("the file is cut short or has no PixelData")
            if not text(self.dataset, "PhotometricInterpretation").startswith("MONOCHROME"):
                raise InputError("PhotometricInterpretation is missing or not MONOCHROME")
        with as_input_error("the pixel data is cut short or damaged"):
            if self.dataset.file_meta.TransferSyntaxUID in SYNTAXES:
                stored = decode_frames(self.dataset, self.shape)
            else:
                stored = pixel_array(self.dataset)
        if stored.size != math.prod(self.shape) or stored.itemsize > 2:
            raise InputError(f"the pixel data is not {self.shape[0]} grey frame(s) of 8 or 16 bits")
        self.stored = stored.reshape(self.shape).astype(stored.dtype.newbyteorder("<"), copy=False)
        self.path, self._taken = path, False

    def take_dataset(self) -> Dataset:
        """A dataset to change. Once it is changed, `frame` must not be called."""
        dataset = open_dataset(self.path, pixels=False) if self._taken else self.dataset
        self._taken = True
        return dataset

    @property
    def digest(self) -> str:
        """A hash of the stored values, whatever their transfer syntax."""
        return hashlib.sha256(self.stored.data).hexdigest()

    def __len__(self) -> int:
        return len(self.stored)

    def __iter__(self) -> Iterator[Frame]:
        return map(self.frame, range(len(self)))

    def frame(self, index: int) -> Frame:
        stored = self.stored[index]
        with as_input_error("cannot read the header"):
            slope, intercept = _rescale(self.dataset, index)
            tagged = padding_range(self.dataset)
            measures = of_frame(self.dataset, index, "PixelMeasuresSequence")
            spacing = numbers(measures, "PixelSpacing", 2)
        hu = stored.astype(np.float32)
        hu *= slope
        hu += intercept
        padding = (
            np.zeros(hu.shape, bool)
            if is_mr(self.dataset)
            else find_padding(torch.from_numpy(hu)).numpy()
        )
        if tagged and not is_mr(self.dataset):
            marked = (stored >= tagged[0]) & (stored <= tagged[1])
            # Some writers tag a value that tissue has, such as 0. Scattered pixels are then real.
            if marked.any() and is_material(float(hu.flat[marked.argmax()])):
                marked = _touching_the_border(marked)
            padding |= marked
        usable = (spacing[0], spacing[1]) if spacing and min(spacing) > 0 else None
        return Frame(stored, hu, padding, slope, intercept, usable)


def _touching_the_border(mask: np.ndarray) -> np.ndarray:
    """The runs of a mask that begin at either end of a row or a column."""
    reached = np.zeros_like(mask)
    for axis in (0, 1):
        reached |= np.logical_and.accumulate(mask, axis)
        reached |= np.flip(np.logical_and.accumulate(np.flip(mask, axis), axis), axis)
    return reached


def _rescale(dataset: Dataset, frame: int) -> tuple[float, float]:
    holder = of_frame(dataset, frame, "PixelValueTransformationSequence")
    intercept = numbers(holder, "RescaleIntercept", 1)
    slope = numbers(holder, "RescaleSlope", 1) if values(holder, "RescaleSlope") else (1.0,)
    if intercept is None and is_mr(dataset):
        intercept = (0.0,)
    if intercept is None:
        raise InputError("RescaleIntercept is missing or not a number, so HU are unknown")
    if slope is None or not 1e-9 < abs(slope[0]) < 1e6 or abs(intercept[0]) > 1e9:
        raise InputError("RescaleSlope or RescaleIntercept is not a usable number")
    return slope[0], intercept[0]


def padding_range(dataset: Dataset) -> tuple[int, int] | None:
    """The tagged padding's lowest and highest stored value.

    The tags take the pixels' signedness whatever their own: 63536 is often written for -2000.
    """
    if not values(dataset, "PixelPaddingValue"):
        return None
    ends = []
    for value in values(dataset, "PixelPaddingValue") + values(dataset, "PixelPaddingRangeLimit"):
        word = (
            int.from_bytes(value[:2], "little") if isinstance(value, bytes) else int(value) % 2**16
        )
        ends.append(word - 2**16 if dataset.PixelRepresentation and word >= 2**15 else word)
    return min(ends), max(ends)
