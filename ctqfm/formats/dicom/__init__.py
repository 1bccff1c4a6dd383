"""DICOM images, classic and enhanced. Only this package imports pydicom."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ctqfm.errors import InputError, UsageError, as_input_error
from ctqfm.formats.dicom.dataset import is_dicom, open_dataset
from ctqfm.formats.dicom.header import DicomSource, checked_shape, our_notes, summarise
from ctqfm.formats.dicom.kinds import reason_to_skip
from ctqfm.formats.dicom.provenance import mark_derived
from ctqfm.formats.dicom.reading import DicomReader
from ctqfm.formats.dicom.writing import write_dataset
from ctqfm.formats.format import Format
from ctqfm.formats.provenance import Fingerprint, Provenance
from ctqfm.formats.source import Source, has_suffix
from ctqfm.formats.volumes import SUFFIXES as VOLUME_SUFFIXES
from ctqfm.units import Units


@dataclass(frozen=True)
class Dicom(Format):
    units: Units
    name = "DICOM"
    suffixes = (".dcm", ".ima", ".dicom")
    states_origin = True

    def inspect(self, folder: Path, name: str) -> Source | str | None:
        if not is_dicom(folder / name):
            if self.has_suffix(name):
                raise InputError("the file is empty, cut short or not DICOM")
            return None
        dataset = open_dataset(folder / name, pixels=False)
        reason = reason_to_skip(dataset, "CT" if self.units == "HU" else "MR")
        return reason or summarise(dataset, Source(folder=folder, name=name, format=self))

    def open(self, source: Source) -> DicomReader:
        assert isinstance(source, DicomSource)
        return DicomReader(source, self.units)

    def digest(self, source: Source, opened: Callable[[], Any]) -> str:
        try:
            return opened().digest()
        except InputError:
            return "damaged"

    def outputs(self, source: Source, path: Path) -> list[Path]:
        if has_suffix(path, VOLUME_SUFFIXES) and path.name != source.path.name:
            raise UsageError(f"only a volume can be written as {path}: DICOM stays DICOM")
        return [path]

    def fingerprint(self, path: Path) -> Fingerprint | None:
        try:
            with as_input_error("cannot read"):
                dataset = open_dataset(path, pixels=True)
                is_whole = len(dataset.PixelData) >= 2 * math.prod(checked_shape(dataset))
                notes = our_notes(dataset, "ContributionDescription")
                return Fingerprint.parse(notes[-1]) if is_whole and notes else None
        except (InputError, MemoryError):
            return None

    def encode(self, reader: DicomReader, index: int, image: np.ndarray) -> np.ndarray:
        return reader.encode(index, image)

    def write(
        self, reader: DicomReader, images: np.ndarray, provenance: Provenance, path: Path
    ) -> None:
        with as_input_error("cannot derive the header"):
            dataset = reader.take_dataset()
            reader.encoding.store(images, dataset)
            mark_derived(dataset, reader.source.series, provenance)
        with as_input_error(f"cannot write {path}"):
            write_dataset(dataset, path)
