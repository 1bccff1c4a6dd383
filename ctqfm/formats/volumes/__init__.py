"""NIfTI volumes through nibabel, and NRRD and MetaImage volumes through SimpleITK."""

from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np

from ctqfm.errors import InputError, as_input_error
from ctqfm.formats.format import Format, with_suffix
from ctqfm.formats.provenance import MANUFACTURER, Fingerprint, Provenance
from ctqfm.formats.source import SPREAD_STEP, Source, has_suffix
from ctqfm.formats.volumes import itk, nifti
from ctqfm.formats.volumes.reading import VolumeReader
from ctqfm.units import Units

SUFFIXES = nifti.SUFFIXES + itk.SUFFIXES


@dataclass(frozen=True)
class Volumes(Format):
    units: Units
    name = "a volume"
    suffixes = SUFFIXES
    states_origin = True
    files_at_once = 1  # each shares its own slices among the cores

    def inspect(self, folder: Path, name: str) -> Source | None:
        if not self.has_suffix(name):
            return None
        note = _library(name).read_note(folder / name).split()
        steps = tuple(note[1:2]) if note[:1] == [MANUFACTURER] else ()
        return Source(folder=folder, name=name, format=self, made_by_us=steps)

    def parts(self, path: Path) -> list[Path]:
        return [path, *itk.data_files(path)]

    def open(self, source: Source) -> VolumeReader:
        volume = _library(source.name).read(source.path)
        return VolumeReader(volume, self.units, SPREAD_STEP in source.made_by_us)

    def outputs(self, source: Source, path: Path) -> list[Path]:
        return with_suffix(path, SUFFIXES) + itk.written_beside(path)

    def fingerprint(self, path: Path) -> Fingerprint | None:
        try:
            _library(path).read(path)  # a volume that is cut short is no result
            return Fingerprint.parse(_library(path).read_note(path))
        except InputError:
            return None

    def encode(self, reader: VolumeReader, index: int, image: np.ndarray) -> np.ndarray:
        return reader.encode(index, image)

    def write(
        self, reader: VolumeReader, images: np.ndarray, provenance: Provenance, path: Path
    ) -> None:
        step = provenance.derivation.step + " NOT-ALL" * bool(provenance.remark)
        note = f"{MANUFACTURER} {step} {provenance.fingerprint}"  # NIfTI has room for 79 characters
        with as_input_error(f"cannot write {path}"):
            _library(path).write(reader.with_slices(images), note, path)


def _library(path: Path | str) -> ModuleType:
    return nifti if has_suffix(path, nifti.SUFFIXES) else itk
