"""Find the images under a path."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from ctqfm.errors import InputError
from ctqfm.io.atomic import PARTIAL_SUFFIX
from ctqfm.io.dataset import as_input_error, is_dicom, open_dataset
from ctqfm.io.header import SPREAD_STEP, Header, summarise
from ctqfm.io.kinds import Modality, reason_to_skip

SPREAD_REASON = "uncertainty map"
_NOT_DICOM = "not DICOM"
_DICOM_SUFFIXES = (".dcm", ".ima", ".dicom")


@dataclass(frozen=True)
class ArrayFile:
    """A file that is not DICOM and that the command reads."""

    path: Path
    relative: Path


@dataclass
class Found:
    """Every file under `root`: an image, an array, or skipped or failed with the reason."""

    root: Path
    modality: Modality
    images: list[Header] = field(default_factory=list)
    arrays: list[ArrayFile] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)
    failed: dict[Path, str] = field(default_factory=dict)

    def relative(self, path: Path) -> Path:
        return Path(path.name) if path == self.root else path.relative_to(self.root)

    def take_arrays(self, suffixes: tuple[str, ...]) -> None:
        """Move the skipped files with these endings to `arrays`."""
        for path in [path for path, why in self.skipped.items() if why == _NOT_DICOM]:
            if path.name.lower().endswith(suffixes) and not path.name.startswith("._"):
                self.arrays.append(ArrayFile(path, self.relative(path)))
                del self.skipped[path]

    def require_some(self) -> None:
        """Raise if there is nothing to work on, naming what was there instead."""
        if self.images or self.arrays:
            return
        causes = [f"{count} {why}" for why, count in Counter(self.skipped.values()).most_common()]
        if self.failed:
            path, why = next(iter(self.failed.items()))
            if path == self.root:
                raise InputError(f"{path}: {why}")
            causes.append(f"{len(self.failed)} unreadable, such as {path}: {why}")
        raise InputError(
            f"no {self.modality} images to process in {self.root} ({'; '.join(causes) or 'empty'})"
        )

    def require_all(self) -> list[Header]:
        """The images, for jobs that must not go on without one of them."""
        self.require_some()
        for path, why in self.failed.items():
            raise InputError(f"{path}: {why}")
        return self.images


def find_images(root: str | Path, modality: Modality = "CT") -> Found:
    """Read the header of a file, or of every file below a folder."""
    found = Found(Path(root), modality)
    if not found.root.exists():
        raise InputError(f"no such file or folder: {root}")
    copies: Counter[str] = Counter()
    for path in _walk(found) if found.root.is_dir() else [found.root]:
        try:
            with as_input_error("cannot read the header"):
                result = _inspect(path, found)
        except InputError as error:
            found.failed[path] = str(error)
            continue
        if isinstance(result, str):
            found.skipped[path] = result
        else:
            found.images.append(replace(result, copy=copies[result.identity]))
            copies[result.identity] += 1
    return found


def _walk(found: Found) -> Iterator[Path]:
    """Files in a fixed order. Linked folders are followed, each folder only once."""

    def unreadable(error: OSError) -> None:
        found.failed[Path(error.filename)] = f"cannot list the folder: {error.strerror}"

    top = found.root.resolve()
    seen = set()
    for name, folders, files in os.walk(found.root, onerror=unreadable, followlinks=True):
        folder, real = Path(name), Path(name).resolve()
        loops = (
            folder.is_symlink()
            and folder != found.root
            and (real.is_relative_to(top) or top.is_relative_to(real))
        )
        if real in seen or loops:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        yield from (folder / file for file in sorted(files) if not file.endswith(PARTIAL_SUFFIX))


def _inspect(path: Path, found: Found) -> Header | str:
    """An image's header, or the reason to skip the file."""
    if path.name.startswith("._") or (path.exists() and not path.is_file()):
        return _NOT_DICOM
    if not is_dicom(path):
        if path.suffix.lower() in _DICOM_SUFFIXES:
            raise InputError("the file is empty, cut short or not DICOM")
        return _NOT_DICOM
    dataset = open_dataset(path, pixels=False)
    if reason := reason_to_skip(dataset, found.modality):
        return reason
    header = summarise(dataset, path, found.relative(path))
    return SPREAD_REASON if SPREAD_STEP in header.made_by_us else header
