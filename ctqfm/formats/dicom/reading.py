"""Decode a DICOM image: CT to HU, and MR to its own units."""

import hashlib
import math
from dataclasses import replace

import numpy as np
import torch
from pydicom import Dataset, uid
from pydicom.pixels import pixel_array

from ctqfm.errors import InputError, as_input_error
from ctqfm.formats.dicom.compressed import SYNTAXES, decode_frames
from ctqfm.formats.dicom.dataset import numbers, of_frame, open_dataset, text, values
from ctqfm.formats.dicom.encoding import Encoding, stored_value
from ctqfm.formats.dicom.header import (
    DicomSource,
    checked_shape,
    frame_kind,
    frame_orientation,
    frame_pixel_mm,
    frame_position,
)
from ctqfm.formats.dicom.overlays import embedded_overlays, keep_overlays
from ctqfm.formats.dicom.transcoding import as_explicit_little_endian, header_bytes
from ctqfm.formats.format import Reader
from ctqfm.formats.provenance import digest_of
from ctqfm.formats.runs import Place, Run, find_runs
from ctqfm.padding import find_padding, is_material
from ctqfm.slices import Slice
from ctqfm.units import Units

_READ_BY_PYDICOM = (*uid.UncompressedTransferSyntaxes, uid.RLELossless)


class DicomReader(Reader):
    """A DICOM image in memory. Its frames are rescaled one at a time.

    Attributes:
        stored: `(frames, rows, columns)`, before the rescale.
        positions: each frame's ImagePositionPatient.
    """

    def __init__(self, source: DicomSource, units: Units) -> None:
        self._is_ct = units == "HU"
        with as_input_error("cannot read the file"):
            dataset = open_dataset(source.path, pixels=True)
            self._header_hash = hashlib.sha256(b"".join(header_bytes(dataset))).digest()
            self.shape = shape = checked_shape(dataset)
            _require_readable(dataset)
        with as_input_error("the pixel data is cut short or damaged"):
            is_jpeg = dataset.file_meta.TransferSyntaxUID in SYNTAXES
            stored = decode_frames(dataset, shape) if is_jpeg else pixel_array(dataset)
        if stored.size != math.prod(shape) or stored.itemsize > 2:
            raise InputError(f"the pixel data is not {shape[0]} grey frame(s) of 8 or 16 bits")
        self.stored = stored.reshape(shape).astype(stored.dtype.newbyteorder("<"), copy=False)
        with as_input_error("cannot read the header"):
            frames = range(len(self))
            self._rescales = [_rescale(dataset, frame, self._is_ct) for frame in frames]
            self._pixel_mm = [frame_pixel_mm(dataset, frame) for frame in frames]
            self.positions = [frame_position(dataset, frame) for frame in frames]
            self._places = [self._place(dataset, frame) for frame in frames if len(self) > 1]
            _require_low_bits(dataset, self.stored)
            self._overlays = embedded_overlays(dataset, shape)
            self.encoding = Encoding.of(self.stored, _padding_range(dataset), self._is_ct)
            self.source = replace(
                source,
                series_uid=text(dataset, "SeriesInstanceUID"),
                instance_uid=text(dataset, "SOPInstanceUID"),
            )
        del dataset.PixelData
        self._dataset: Dataset | None = dataset
        self._last_padding = (-1, np.zeros(0, bool))

    def digest(self) -> str:
        """A hash of the header and the pixels, whatever their transfer syntax."""
        pixels = hashlib.sha256(np.ascontiguousarray(self.stored).data).digest()
        return digest_of(self._header_hash, pixels, self._overlays)

    def _place(self, dataset: Dataset, frame: int) -> Place | None:
        position, pixel_mm = self.positions[frame], self._pixel_mm[frame]
        if position and pixel_mm and (orientation := frame_orientation(dataset, frame)):
            return Place(frame_kind(dataset, frame), "", position, orientation, pixel_mm)
        return None

    def runs(self) -> list[Run]:
        return find_runs(self._places or [None])

    def place(self, index: int) -> Place | None:
        return self._places[index] if self._places else self.source.place

    def slice(self, index: int) -> Slice:
        rescaled = self._rescaled(index)
        padding = torch.from_numpy(self._padding(index, rescaled)) if self._is_ct else None
        identity = f"{self.source.identity} {index}"
        return Slice(torch.from_numpy(rescaled), self._pixel_mm[index], padding, identity)

    def encode(self, index: int, image: np.ndarray) -> np.ndarray:
        padding = self._padding(index) if self._is_ct else np.zeros(image.shape, bool)
        slope, intercept = self._rescales[index]
        exact = (image - np.float32(intercept)) / np.float32(slope)
        return self.encoding.quantise(exact, self.stored[index], padding)

    def take_dataset(self) -> Dataset:
        """The header, ready to be changed and written. Each call gives another copy."""
        dataset, self._dataset = self._dataset, None
        dataset = dataset or open_dataset(self.source.path, pixels=False)
        stored_as = dataset.file_meta.get("MediaStorageSOPClassUID")
        dataset = as_explicit_little_endian(dataset)
        usual = uid.CTImageStorage if self._is_ct else uid.MRImageStorage
        dataset.SOPClassUID = dataset.get("SOPClassUID") or stored_as or usual
        keep_overlays(self._overlays, dataset)
        return dataset

    def _rescaled(self, index: int) -> np.ndarray:
        rescaled = self.stored[index].astype(np.float32)
        rescaled *= self._rescales[index][0]
        rescaled += self._rescales[index][1]
        return rescaled

    def _padding(self, index: int, hu: np.ndarray | None = None) -> np.ndarray:
        """The last answer is kept, since a slice's result is encoded soon after it is read."""
        last, padding = self._last_padding
        if last == index:
            return padding
        stored, hu = self.stored[index], self._rescaled(index) if hu is None else hu
        padding = find_padding(torch.from_numpy(hu)).numpy()
        if tagged := self.encoding.tagged:
            marked = (stored >= tagged[0]) & (stored <= tagged[1])
            # Some writers tag a value that tissue has, such as 0. Scattered pixels are then real.
            if marked.any() and is_material(float(hu.flat[marked.argmax()])):
                marked = _touching_the_border(marked)
            padding |= marked
        self._last_padding = (index, padding)
        return padding


def _require_readable(dataset: Dataset) -> None:
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in SYNTAXES and syntax not in _READ_BY_PYDICOM:
        name = syntax.name if syntax.name != syntax else "private, unknown or damaged"
        raise InputError(
            f"its transfer syntax is not supported ({name}); export it uncompressed, or "
            "decompress it with DCMTK's dcmdjpeg or GDCM's gdcmconv --raw"
        )
    if not dataset.get("PixelData"):
        raise InputError("the file is cut short or has no PixelData")
    if not text(dataset, "PhotometricInterpretation").startswith("MONOCHROME"):
        raise InputError("PhotometricInterpretation is missing or not MONOCHROME")


def _require_low_bits(dataset: Dataset, stored: np.ndarray) -> None:
    """Decoders ignore HighBit. Many files misstate it, so it counts only if the pixels agree."""
    (high,), (count,) = (numbers(dataset, name, 1) or (0,) for name in ("HighBit", "BitsStored"))
    below = int(high + 1 - count)
    if count and 0 < below < 16 and stored.any() and not (stored % 2**below).any():
        raise InputError(
            "its values lie in each pixel's high bits (HighBit is not BitsStored - 1), which "
            "DICOM no longer allows; export it again"
        )


def _touching_the_border(mask: np.ndarray) -> np.ndarray:
    """The runs of a mask that begin at either end of a row or a column."""
    reached = np.zeros_like(mask)
    for axis in (0, 1):
        reached |= np.logical_and.accumulate(mask, axis)
        reached |= np.flip(np.logical_and.accumulate(np.flip(mask, axis), axis), axis)
    return reached


def _rescale(dataset: Dataset, frame: int, is_ct: bool) -> tuple[float, float]:
    holder = of_frame(dataset, frame, "PixelValueTransformationSequence")
    intercept = numbers(holder, "RescaleIntercept", 1)
    slope = numbers(holder, "RescaleSlope", 1) if values(holder, "RescaleSlope") else (1.0,)
    if intercept is None and not is_ct:
        intercept = (0.0,)
    if intercept is None:
        raise InputError("RescaleIntercept is missing or not a number, so HU are unknown")
    if slope is None or not 1e-9 < abs(slope[0]) < 1e6 or abs(intercept[0]) > 1e9:
        raise InputError("RescaleSlope or RescaleIntercept is not a usable number")
    return slope[0], intercept[0]


def _padding_range(dataset: Dataset) -> tuple[int, int] | None:
    """The tagged padding's lowest and highest stored value."""
    if not values(dataset, "PixelPaddingValue"):
        return None
    tags = values(dataset, "PixelPaddingValue") + values(dataset, "PixelPaddingRangeLimit")
    ends = [stored_value(value, bool(dataset.PixelRepresentation)) for value in tags]
    return min(ends), max(ends)
