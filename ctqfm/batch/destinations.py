"""Where results go, and the checks that keep them off inputs and other results."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ctqfm.errors import InputError, UsageError
from ctqfm.io.dataset import as_input_error, open_dataset, text
from ctqfm.io.header import Header, checked_shape
from ctqfm.io.search import SPREAD_REASON, ArrayFile, Found


@dataclass(frozen=True)
class Destination:
    """A folder that mirrors the input, or the one file that a single input file goes to."""

    path: Path
    is_folder: bool

    @classmethod
    def choose(cls, source: Path, output: str | Path | None, suffix: str) -> "Destination":
        if output is None:
            return cls(source, source.is_dir()).beside(suffix)
        is_folder = source.is_dir() or Path(output).is_dir() or str(output).endswith(("/", os.sep))
        return cls(Path(output), is_folder)

    def beside(self, suffix: str) -> "Destination":
        path = self.path.resolve() if self.path.name in ("", "..") else self.path
        stem, extension = (path.name, "") if self.is_folder else split_name(path)
        return Destination(path.parent / f"{stem}_{suffix}{extension}", self.is_folder)

    def of(self, file: Header | ArrayFile) -> Path:
        return self.path / file.relative if self.is_folder else self.path


def split_name(path: Path) -> tuple[str, str]:
    """The stem and the extension. Files are often named by a UID, whose last number is none."""
    match = re.search(r"(?<=.)\.([a-z]+|h5|nii\.gz)$", path.name, re.IGNORECASE)
    return (path.name[: match.start()], match[0]) if match else (path.name, "")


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
        for path, reason in list(found.skipped.items()):
            if reason == SPREAD_REASON and path.resolve().is_relative_to(output):
                del found.skipped[path]


def check_targets(
    found: Found, targets: Mapping[Path, str | None], overwrite: bool, settings: Path | None = None
) -> None:
    """Refuse before any work, so that results of different settings are never mixed.

    Each target comes with the SeriesInstanceUID of this run's result, if it is DICOM. `settings`
    is one more input file to protect.
    """
    for folder in {target.parent for target in targets}:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"cannot write to {folder}: {nearest} is a file")
        if not os.access(nearest, os.W_OK):
            raise InputError(f"cannot write to {folder}: {nearest} is read-only")
    taken = [target for target in targets if target.exists()]
    if not taken:
        return
    files = [file.path for files in (found.images, found.arrays) for file in files]
    files += [settings] if settings else []
    inputs = {_file_id(path) for path in (*files, *found.skipped, *found.failed) if path.exists()}
    for target in taken:
        if _file_id(target) in inputs:
            raise UsageError(f"the output {target} would overwrite an input file")
    for target in [] if overwrite else taken:
        if not targets[target] or existing(target, "SeriesInstanceUID") != targets[target]:
            raise other_result(target)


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
