"""From HU back to stored values: signed 16 bits, in the source's own steps."""

import math
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset
from pydicom.valuerep import format_number_as_ds

from ctqfm.errors import InputError
from ctqfm.io.dataset import functional_groups, numbers, values
from ctqfm.io.reading import DicomImage, Frame, padding_range

_LOWEST, _HIGHEST = -(2**15), 2**15 - 1
_HEADROOM = 2**12
_DESCRIBES_OLD_PIXELS = (
    "SmallestImagePixelValue",
    "LargestImagePixelValue",
    "SmallestPixelValueInSeries",
    "LargestPixelValueInSeries",
    "SmallestImagePixelValueInPlane",
    "LargestImagePixelValueInPlane",
    "IconImageSequence",
    "HistogramSequence",
    "RealWorldValueMappingSequence",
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
        offset: what is taken off stored values so that they fit: 0, but for large unsigned ones.
    """

    tagged: tuple[int, int] | None = None
    offset: int = 0

    @classmethod
    def of(cls, file: DicomImage) -> "Encoding":
        tagged = padding_range(file.dataset)
        if file.dataset.PixelRepresentation:
            return cls(tagged)
        excess = max(int(file.stored.max()), *(tagged or (0,))) + _HEADROOM - _HIGHEST
        return cls(tagged, min(max(math.ceil(excess / _HEADROOM) * _HEADROOM, 0), -_LOWEST))

    def store(self, pixels: np.ndarray, dataset: Dataset) -> None:
        """Put 16-bit results of `quantise` in place of the dataset's pixels."""
        for holder in (dataset, *functional_groups(dataset)):
            for keyword in _DESCRIBES_OLD_PIXELS:
                holder.pop(keyword, None)
        if self.offset:
            _shift_intercepts(dataset, self.offset)
        if self.tagged:
            ends = [end - self.offset for end in self.tagged]
            if values(dataset, "PixelPaddingRangeLimit"):
                ends.sort(reverse=dataset.PhotometricInterpretation == "MONOCHROME1")
                dataset.add_new("PixelPaddingRangeLimit", "SS", ends[1])
            dataset.add_new("PixelPaddingValue", "SS", ends[0])
        dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 16, 16, 15
        dataset.PixelRepresentation = 1
        dataset.add_new("PixelData", "OW", pixels.tobytes())


def quantise(frame: Frame, hu: np.ndarray, encoding: Encoding) -> np.ndarray:
    """Round and saturate. Padding is restored, and no changed pixel may take its value."""
    tagged, offset = encoding.tagged, encoding.offset
    exact = (hu - np.float32(frame.intercept)) / np.float32(frame.slope)
    if not np.isfinite([exact.min(), exact.max()]).all():
        raise InputError("the result holds NaN or infinite values")
    lowest, highest = _LOWEST + offset, _HIGHEST + offset
    stored = np.rint(exact).clip(lowest, highest)
    reserved = [tagged] if tagged else []
    if frame.padding.any():
        reserved.append((int(frame.stored.flat[frame.padding.argmax()]),) * 2)
    for low, high in reserved:
        hit = np.flatnonzero((stored >= low) & (stored <= high) & (stored != frame.stored))
        down = ((exact.flat[hit] < (low + high) / 2) & (low > lowest)) | (high >= highest)
        stored.flat[hit] = np.where(down, low - 1, high + 1)
    np.copyto(stored, frame.stored, where=frame.padding)
    return stored - offset


def _shift_intercepts(dataset: Dataset, offset: int) -> None:
    groups = functional_groups(dataset)
    items = [item for group in groups for item in group.get("PixelValueTransformationSequence", [])]
    for holder in (dataset, *items):
        if intercept := numbers(holder, "RescaleIntercept", 1):
            (slope,) = numbers(holder, "RescaleSlope", 1) or (1.0,)
            holder.RescaleIntercept = format_number_as_ds(intercept[0] + offset * slope)
