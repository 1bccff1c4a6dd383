"""What is kept of a DICOM header: enough to group, order and pair images."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydicom import Dataset

from ctqfm.errors import InputError
from ctqfm.formats.dicom.dataset import frame_count, numbers, of_frame, text
from ctqfm.formats.provenance import MANUFACTURER
from ctqfm.formats.runs import Place
from ctqfm.formats.source import Source
from ctqfm.units import require_size

_PLACEHOLDER = re.compile(r"anon(ymous|ymi[sz]ed)?|unknown|none", re.IGNORECASE)
_MAYO_DOSE = re.compile(r"(?<=^L\d{3})_[FQ]D.*")
# Slices that differ in any of these, by functional group, are never neighbours.
_OF_A_STACK = {
    "FrameContentSequence": (
        "AcquisitionNumber",
        "StackID",
        "TemporalPositionIndex",
        "TemporalPositionIdentifier",
    ),
    "CardiacSynchronizationSequence": ("NominalPercentageOfCardiacPhase",),
    "RespiratorySynchronizationSequence": ("NominalPercentageOfRespiratoryPhase",),
    "PixelMeasuresSequence": ("SliceThickness",),
    "CTReconstructionSequence": ("ConvolutionKernel",),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class DicomSource(Source):
    """One DICOM image. Geometry is that of its first frame.

    Attributes:
        kind: what its neighbours must share with it, besides its series and matrix.
        copy: how many files before it, in path order, have the same `identity` otherwise.
    """

    shape: tuple[int, int, int]
    patient: str
    series_uid: str
    series_number: str
    instance_uid: str
    instance_number: str
    description: str
    body_part: str
    kernel: str
    thickness_mm: float | None
    position_mm: tuple[float, ...] | None
    orientation: tuple[float, ...] | None
    pixel_mm: tuple[float, ...] | None
    kind: tuple[str, ...]
    copy: int = 0

    @property
    def identity(self) -> str:
        """What tells this image from others, whatever its file's name or encoding."""
        name = self.instance_uid or self.name
        return repr((self.series_uid, name, self.instance_number, self.position_mm, self.copy))

    @property
    def distinction(self) -> str:
        return repr(
            (self.copy, bool(self.instance_uid) or self.name, bool(self.series_uid) or self.series)
        )

    @property
    def place(self) -> Place | None:
        if not (self.shape[0] == 1 and self.position_mm and self.orientation and self.pixel_mm):
            return None
        stack, folder = (
            (self.series, self.patient, self.shape, self.kind),
            self.name.rpartition("/")[0],
        )
        return Place(stack, folder, self.position_mm, self.orientation, self.pixel_mm)

    def result_at(self, folder: Path, name: str) -> Self:
        # A result has UIDs of its own, which `DicomReader` reads from it.
        return replace(
            self, folder=folder, name=name, series_uid=self.series, instance_uid="new", copy=0
        )

    @property
    def series(self) -> str:
        return self.series_uid or f"{self.patient} {self.relative.parent.as_posix()}"

    @property
    def summary(self) -> str:
        thickness = f"{self.thickness_mm:g} mm" if self.thickness_mm else ""
        facts = (self.description, self.body_part, self.kernel, thickness)
        size = f"{self.shape[1]} x {self.shape[2]}"
        return f"{self.path.parent} ({', '.join(filter(None, (*facts, size)))})"

    @property
    def depth_mm(self) -> float | None:
        """The position along the slice's normal."""
        if self.position_mm is None or self.orientation is None:
            return None
        return float(np.cross(self.orientation[:3], self.orientation[3:]) @ self.position_mm)


def summarise(dataset: Dataset, file: Source) -> DicomSource:
    thickness = numbers(of_frame(dataset, 0, "PixelMeasuresSequence"), "SliceThickness", 1)
    of_the_series = {
        "shape": checked_shape(dataset),
        "patient": _patient(dataset),
        "series_uid": text(dataset, "SeriesInstanceUID"),
        "series_number": text(dataset, "SeriesNumber"),
        "description": text(dataset, "SeriesDescription"),
        "body_part": _body_part(dataset),
        "kernel": text(of_frame(dataset, 0, "CTReconstructionSequence"), "ConvolutionKernel"),
        "thickness_mm": thickness[0] if thickness else None,
        "orientation": frame_orientation(dataset, 0),
        "pixel_mm": frame_pixel_mm(dataset, 0),
        "kind": frame_kind(dataset, 0),
        "made_by_us": our_notes(dataset, "ManufacturerModelName"),
    }
    return DicomSource(
        format=file.format,
        folder=file.folder,
        name=file.name,
        instance_uid=text(dataset, "SOPInstanceUID"),
        instance_number=text(dataset, "InstanceNumber"),
        position_mm=frame_position(dataset, 0),
        **{name: _one_copy(value) for name, value in of_the_series.items()},
    )


@lru_cache(maxsize=1024, typed=True)
def _one_copy(value: Any) -> Any:
    """The images of a series then share their equal values in memory."""
    return value


def _body_part(dataset: Dataset) -> str:
    regions = of_frame(dataset, 0, "FrameAnatomySequence").get("AnatomicRegionSequence") or []
    return text(dataset, "BodyPartExamined") or "\\".join(text(r, "CodeMeaning") for r in regions)


def _patient(dataset: Dataset) -> str:
    """PatientID, or the name where that is a placeholder. Mayo's names go on to give the dose."""
    labels = (text(dataset, "PatientID"), text(dataset, "PatientName"))
    label = next((label for label in labels if label and not _PLACEHOLDER.fullmatch(label)), "")
    return _MAYO_DOSE.sub("", label)


def our_notes(dataset: Dataset, keyword: str) -> tuple[str, ...]:
    """An attribute of each item that we added to the contributing equipment, oldest first."""
    items = dataset.get("ContributingEquipmentSequence", [])
    return tuple(
        text(item, keyword) for item in items if text(item, "Manufacturer") == MANUFACTURER
    )


def frame_kind(dataset: Dataset, frame: int) -> tuple[str, ...]:
    holders = ((of_frame(dataset, frame, group), names) for group, names in _OF_A_STACK.items())
    return tuple(text(holder, name) for holder, names in holders for name in names)


def frame_pixel_mm(dataset: Dataset, frame: int) -> tuple[float, float] | None:
    sizes = numbers(of_frame(dataset, frame, "PixelMeasuresSequence"), "PixelSpacing", 2)
    return (sizes[0], sizes[1]) if sizes and min(sizes) > 0 else None


def frame_orientation(dataset: Dataset, frame: int) -> tuple[float, ...] | None:
    plane = of_frame(dataset, frame, "PlaneOrientationSequence")
    return numbers(plane, "ImageOrientationPatient", 6)


def frame_position(dataset: Dataset, frame: int) -> tuple[float, ...] | None:
    return numbers(of_frame(dataset, frame, "PlanePositionSequence"), "ImagePositionPatient", 3)


def checked_shape(dataset: Dataset) -> tuple[int, int, int]:
    """(frames, rows, columns), refused before any memory is taken if it is past the limits."""
    if not dataset.get("Rows") or not dataset.get("Columns"):
        raise InputError("the header is cut short or damaged: it has no Rows or Columns")
    frames, rows, columns = frame_count(dataset), int(dataset.Rows), int(dataset.Columns)
    require_size(frames, rows, columns)
    return frames, rows, columns
