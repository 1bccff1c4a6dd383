"""Where results go, and the checks that keep them off inputs and other results."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

from ctqfm.errors import InputError, UsageError
from ctqfm.io.dataset import as_input_error, open_dataset, text
from ctqfm.io.header import Header, checked_shape
from ctqfm.io.provenance import Derivation
from ctqfm.io.search import Found


@dataclass(frozen=True)
class Destination:
    """A folder that mirrors the input, or the one file that a single input file goes to."""

    path: Path
    is_folder: bool

    @classmethod
    def choose(cls, source: Path, output: str | Path | None, suffix: str) -> "Destination":
        if output is None:
            return cls(_sibling(source, suffix), source.is_dir())
        is_folder = source.is_dir() or Path(output).is_dir() or str(output).endswith(("/", os.sep))
        return cls(Path(output), is_folder)

    def of(self, header: Header) -> Path:
        return self.path / header.relative if self.is_folder else self.path


def _sibling(source: Path, suffix: str) -> Path:
    if source.name in ("", ".."):
        source = source.resolve()
    # Files are often named by their UID, whose last number is no extension.
    extension = source.suffix if source.is_file() and source.suffix[1:].isalpha() else ""
    return source.parent / f"{source.name.removesuffix(extension)}_{suffix}{extension}"


def set_aside_own_output(found: Found, destination: Destination) -> None:
    """Results in an output folder inside the input are not read back as input."""
    source, output = found.root.resolve(), destination.path.resolve()
    if source == output:
        raise UsageError(f"the output {destination.path} would overwrite the input")
    if output.is_relative_to(source):
        found.images = [
            header
            for header in found.images
            if not (header.made_by_us and header.path.resolve().is_relative_to(output))
        ]


def check_destinations(
    found: Found, destination: Destination, derivation: Derivation, overwrite: bool
) -> None:
    """Refuse before any work, so that results of different settings are never mixed."""
    folder = destination.path if destination.is_folder else destination.path.parent
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"cannot write to {destination.path}: {nearest} is a file")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write to {destination.path}: {nearest} is read-only")
    taken = [header for header in found.images if destination.of(header).exists()]
    if not taken:
        return
    paths = (*(header.path for header in found.images), *found.skipped, *found.failed)
    inputs = {_file_id(path) for path in paths if path.exists()}
    for header in taken:
        if _file_id(destination.of(header)) in inputs:
            raise UsageError(f"the output {destination.of(header)} would overwrite an input file")
    for header in [] if overwrite else taken:
        if existing(destination.of(header), "SeriesInstanceUID") != derivation.series_uid(header):
            raise other_result(destination.of(header))


def _file_id(path: Path) -> tuple[int, int]:
    """The same through links, and on file systems that ignore case."""
    status = path.stat()
    return status.st_dev, status.st_ino


def existing(path: Path, keyword: str) -> str | None:
    """An attribute of the whole DICOM image at `path`, or None if there is no such image."""
    try:
        with as_input_error("cannot read"):
            dataset = open_dataset(path, pixels=True) if path.is_file() else None
            if dataset is None or len(dataset.PixelData) < 2 * math.prod(checked_shape(dataset)):
                return None
            return text(dataset, keyword)
    except InputError:
        return None


def other_result(path: Path) -> InputError:
    return InputError(f"{path} exists and is not this run's result; use --overwrite to replace it")
