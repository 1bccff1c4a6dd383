"""What is kept of a DICOM header: enough to group, order and pair images."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from pydicom import Dataset

from ctqfm.errors import InputError
from ctqfm.io.dataset import frame_count, numbers, of_frame, text
from ctqfm.io.files import File
from ctqfm.units import MAX_PIXELS, MAX_SIDE, MIN_SIDE

MANUFACTURER = "ctqfm"
_PLACEHOLDER = re.compile(r"anon(ymous|ymi[sz]ed)?|unknown|none", re.IGNORECASE)
_MAYO_DOSE = re.compile(r"(?<=^L\d{3})_[FQ]D.*")


@dataclass(frozen=True, slots=True, kw_only=True)
class Header(File):
    """One DICOM image. Geometry is that of its first frame.

    Attributes:
        copy: how many files before it, in path order, have the same `identity` otherwise.
    """

    shape: tuple[int, int, int]
    patient: str
    series_uid: str
    instance_uid: str
    instance_number: str
    description: str
    body_part: str
    kernel: str
    thickness_mm: float | None
    position_mm: tuple[float, ...] | None
    orientation: tuple[float, ...] | None
    copy: int = 0

    @property
    def identity(self) -> str:
        """What tells this image from others, whatever its file's name or encoding."""
        name = self.instance_uid or self.name
        return repr((self.series_uid, name, self.instance_number, self.position_mm, self.copy))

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


def summarise(dataset: Dataset, file: File) -> Header:
    thickness = numbers(of_frame(dataset, 0, "PixelMeasuresSequence"), "SliceThickness", 1)
    plane = of_frame(dataset, 0, "PlaneOrientationSequence")
    of_the_series = {
        "shape": checked_shape(dataset),
        "patient": _patient(dataset),
        "series_uid": text(dataset, "SeriesInstanceUID"),
        "description": text(dataset, "SeriesDescription"),
        "body_part": _body_part(dataset),
        "kernel": text(of_frame(dataset, 0, "CTReconstructionSequence"), "ConvolutionKernel"),
        "thickness_mm": thickness[0] if thickness else None,
        "orientation": numbers(plane, "ImageOrientationPatient", 6),
        "made_by_us": tuple(
            text(item, "ManufacturerModelName")
            for item in dataset.get("ContributingEquipmentSequence", [])
            if text(item, "Manufacturer") == MANUFACTURER
        ),
    }
    return Header(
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


def frame_position(dataset: Dataset, frame: int) -> tuple[float, ...] | None:
    return numbers(of_frame(dataset, frame, "PlanePositionSequence"), "ImagePositionPatient", 3)


def checked_shape(dataset: Dataset) -> tuple[int, int, int]:
    """(frames, rows, columns), refused before any memory is taken if it is past the limits."""
    if not dataset.get("Rows") or not dataset.get("Columns"):
        raise InputError("the header is cut short or damaged: it has no Rows or Columns")
    frames, rows, columns = frame_count(dataset), int(dataset.Rows), int(dataset.Columns)
    require_size(frames, rows, columns)
    return frames, rows, columns


def require_size(frames: int, rows: int, columns: int) -> None:
    if not (min(rows, columns) >= MIN_SIDE and max(rows, columns) <= MAX_SIDE):
        raise InputError(
            f"the image is {rows} x {columns}; sides must be {MIN_SIDE} to {MAX_SIDE} pixels"
        )
    if not 0 < frames * rows * columns <= MAX_PIXELS:
        raise InputError(
            f"the header claims {frames} frames of {rows} x {columns}; "
            f"the limit is {MAX_PIXELS:,} pixels a file"
        )
