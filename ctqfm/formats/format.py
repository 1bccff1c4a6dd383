"""The interface of every file format."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ctqfm.errors import UsageError
from ctqfm.formats.provenance import Fingerprint, Provenance
from ctqfm.formats.runs import Place, Run
from ctqfm.formats.source import Source, has_suffix
from ctqfm.slices import Slice
from ctqfm.units import Units


class Reader(ABC):
    """An open file. Its slices may be asked for from any thread.

    Attributes:
        shape: (slices, ...) with each slice's own shape.
        is_stack: whether results that are plain arrays keep an axis of slices.
    """

    shape: tuple[int, ...]
    is_stack = True

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Slice]:
        return map(self.slice, range(len(self)))

    @abstractmethod
    def slice(self, index: int) -> Slice: ...

    def runs(self) -> list[Run]:
        return [([index], None) for index in range(len(self))]

    def place(self, index: int) -> Place | None:
        """Where a slice lies in the patient, if the file says."""
        return None

    def number(self, index: int) -> int:
        """A slice's place in the order in which the file stores them, counted from 1."""
        return index + 1

    def misplaced(self, other: "Reader") -> str | None:
        """Why `other` cannot be compared with this pixel by pixel, if it cannot."""
        if self.shape != other.shape:
            return f"has shape {other.shape}, and its reference {self.shape}"
        mine, its = self.slice(0).stated_mm, other.slice(0).stated_mm
        if mine and its and not np.allclose(mine, its, rtol=2e-3):
            sizes = (" x ".join(f"{mm:g}" for mm in each) for each in (its, mine))
            return "has pixels of {} mm, and its reference {} mm".format(*sizes)
        return None


class Writer(ABC):
    """Writes new pixels for an open file.

    Attributes:
        states_origin: whether a result holds its fingerprint. If not, the run record does.
    """

    states_origin = False

    def outputs(self, source: Source, path: Path) -> list[Path]:
        """The files that are written for an output path, the main one first."""
        return [path]

    def fingerprint(self, path: Path) -> Fingerprint | None:
        """Of the result at `path`, if it is ours and whole."""
        return None

    def encode(self, reader: Any, index: int, image: np.ndarray) -> np.ndarray:
        """One slice's result in the type in which it is held until all are done."""
        return image

    @abstractmethod
    def write(self, reader: Any, images: np.ndarray, provenance: Provenance, path: Path) -> None:
        """`images` is the results of `encode`, stacked."""


class Format(Writer):
    """Finds and opens one kind of file, and writes its results. Subclasses are frozen dataclasses.

    Attributes:
        name: as in "not DICOM".
        suffixes: what its files' names end with.
        files_at_once: how many may be open side by side, if their headers do not tell their size.
    """

    name: str
    units: Units
    suffixes: tuple[str, ...]
    files_at_once = 4

    def inspect(self, folder: Path, name: str) -> Source | str | None:
        """The file as its header shows it, the reason to skip it, or None if it is not ours."""
        return Source(folder=folder, name=name, format=self) if self.has_suffix(name) else None

    def has_suffix(self, path: Path | str) -> bool:
        return has_suffix(path, self.suffixes)

    def parts(self, path: Path) -> list[Path]:
        """The files that are read for one input, itself first."""
        return [path]

    def digest(self, source: Source, opened: Callable[[], Reader]) -> str:
        """A hash of all that the file holds. `opened` gives its reader, if that is needed."""
        hashes = []
        for path in self.parts(source.path):
            try:
                with path.open("rb") as file:
                    hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
            except OSError:
                hashes.append("")  # `open` names the cause
        return hashlib.sha256(" ".join(hashes).encode()).hexdigest()[:20]

    @abstractmethod
    def open(self, source: Source) -> Reader: ...

    def open_result(self, source: Source, path: Path) -> Reader:
        """What `write` wrote for `source`."""
        return self.open(source.result_at(path.parent, path.name))


def with_suffix(path: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """`Writer.outputs` for a format that is chosen by the output's name."""
    if not has_suffix(path, suffixes):
        raise UsageError(f"the output {path} must end in {' or '.join(suffixes)}")
    return [path]
