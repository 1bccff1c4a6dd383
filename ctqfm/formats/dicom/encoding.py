"""From HU back to stored values: 16 bits, in the source's own steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset
from pydicom.valuerep import format_number_as_ds

from ctqfm.errors import InputError
from ctqfm.formats.dicom.dataset import functional_groups, numbers, values

_LOWEST, _HIGHEST = -(2**15), 2**15 - 1
_HEADROOM = 2**12  # for simulated noise above the brightest pixel
_MAPPED_RANGE = ("RealWorldValueFirstValueMapped", "RealWorldValueLastValueMapped")
_DESCRIBES_OLD_PIXELS = (
    "SmallestImagePixelValue",
    "LargestImagePixelValue",
    "SmallestPixelValueInSeries",
    "LargestPixelValueInSeries",
    "SmallestImagePixelValueInPlane",
    "LargestImagePixelValueInPlane",
    "IconImageSequence",
    "HistogramSequence",
    "ExtendedOffsetTable",
    "ExtendedOffsetTableLengths",
    "EncapsulatedPixelDataValueTotalLength",
    "DigitalSignaturesSequence",
    "MACParametersSequence",
    "DataSetTrailingPadding",
    "PlanarConfiguration",
)


@dataclass(frozen=True)
class Encoding:
    """How an image's results are stored.

    Attributes:
        tagged: the lowest and highest stored value that the header calls padding.
        offset: what is taken off stored values so that they fit: 0, but for large unsigned CT.
        is_signed: False only for large unsigned MR, which need have no intercept to shift.
    """

    tagged: tuple[int, int] | None = None
    offset: int = 0
    is_signed: bool = True

    @classmethod
    def of(cls, stored: np.ndarray, tagged: tuple[int, int] | None, is_ct: bool) -> "Encoding":
        if stored.dtype.kind == "i":
            return cls(tagged)
        excess = max(int(stored.max()), *(tagged or (0,))) + _HEADROOM - _HIGHEST
        offset = min(max(math.ceil(excess / _HEADROOM) * _HEADROOM, 0), -_LOWEST)
        return cls(tagged, offset) if is_ct else cls(tagged, 0, is_signed=not offset)

    @property
    def _limits(self) -> tuple[int, int]:
        """Of stored values, as the source would store them."""
        return (_LOWEST + self.offset, _HIGHEST + self.offset) if self.is_signed else (0, 2**16 - 1)

    def quantise(self, exact: np.ndarray, source: np.ndarray, padding: np.ndarray) -> np.ndarray:
        """Round and saturate. Padding is restored, and no changed pixel may take its value."""
        if not np.isfinite([exact.min(), exact.max()]).all():
            raise InputError("the result holds NaN or infinite values")
        lowest, highest = self._limits
        stored = np.rint(exact).clip(lowest, highest)
        reserved = [self.tagged] if self.tagged else []
        if padding.any():
            reserved.append((int(source.flat[padding.argmax()]),) * 2)
        for low, high in reserved:
            hit = np.flatnonzero((stored >= low) & (stored <= high) & (stored != source))
            down = ((exact.flat[hit] < (low + high) / 2) & (low > lowest)) | (high >= highest)
            stored.flat[hit] = np.where(down, low - 1, high + 1)
        np.copyto(stored, source, where=padding)
        return (stored - self.offset).astype("<i2" if self.is_signed else "<u2")

    def store(self, pixels: np.ndarray, dataset: Dataset) -> None:
        """Put results of `quantise` in place of the dataset's pixels."""
        vr = "SS" if self.is_signed else "US"
        for holder in (dataset, *functional_groups(dataset)):
            for keyword in _DESCRIBES_OLD_PIXELS:
                holder.pop(keyword, None)
            self._remap(holder.get("RealWorldValueMappingSequence", []), dataset, vr)
        if self.offset:
            _shift_intercepts(dataset, self.offset)
        if self.tagged:
            ends = [end - self.offset for end in self.tagged]
            if values(dataset, "PixelPaddingRangeLimit"):
                ends.sort(reverse=dataset.PhotometricInterpretation == "MONOCHROME1")
                dataset.add_new("PixelPaddingRangeLimit", vr, ends[1])
            dataset.add_new("PixelPaddingValue", vr, ends[0])
        dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 16, 16, 15
        dataset.PixelRepresentation = int(self.is_signed)
        dataset.add_new("PixelData", "OW", pixels.tobytes())

    def _remap(self, mappings: Sequence[Dataset], dataset: Dataset, vr: str) -> None:
        """Keep the mapping from stored values to real units true. A lone line covers them all."""
        for item in mappings:
            if line := numbers(item, "RealWorldValueSlope", 1):
                (intercept,) = numbers(item, "RealWorldValueIntercept", 1) or (0.0,)
                item.RealWorldValueIntercept = intercept + self.offset * line[0]
            for keyword, limit in zip(_MAPPED_RANGE, self._limits, strict=True):
                for value in values(item, keyword):
                    old = stored_value(value, bool(dataset.PixelRepresentation))
                    new = limit if line and len(mappings) == 1 else np.clip(old, *self._limits)
                    item.add_new(keyword, vr, int(new) - self.offset)


def stored_value(value: int | bytes, is_signed: bool) -> int:
    """A tag that names a pixel value takes the pixels' sign: 63536 is often written for -2000."""
    word = int.from_bytes(value[:2], "little") if isinstance(value, bytes) else int(value) % 2**16
    return word - 2**16 if is_signed and word >= 2**15 else word


def _shift_intercepts(dataset: Dataset, offset: int) -> None:
    groups = functional_groups(dataset)
    items = [item for group in groups for item in group.get("PixelValueTransformationSequence", [])]
    for holder in (dataset, *items):
        if intercept := numbers(holder, "RescaleIntercept", 1):
            (slope,) = numbers(holder, "RescaleSlope", 1) or (1.0,)
            holder.RescaleIntercept = format_number_as_ds(intercept[0] + offset * slope)
