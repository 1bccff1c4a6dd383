"""Find the CT images under a path."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from ctqfm.errors import InputError
from ctqfm.io.atomic import PARTIAL_SUFFIX
from ctqfm.io.dataset import as_input_error, is_dicom, open_dataset
from ctqfm.io.header import Header, summarise
from ctqfm.io.kinds import reason_to_skip

_DICOM_SUFFIXES = (".dcm", ".ima", ".dicom")


@dataclass
class Found:
    """Every file under `root`: a CT image, or skipped or failed with the reason."""

    root: Path
    images: list[Header] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)
    failed: dict[Path, str] = field(default_factory=dict)

    def require_some(self) -> None:
        """Raise if there is nothing to work on, naming what was there instead."""
        if self.images:
            return
        causes = [f"{count} {why}" for why, count in Counter(self.skipped.values()).most_common()]
        if self.failed:
            path, why = next(iter(self.failed.items()))
            if path == self.root:
                raise InputError(f"{path}: {why}")
            causes.append(f"{len(self.failed)} unreadable, such as {path}: {why}")
        raise InputError(f"no CT images to process in {self.root} ({'; '.join(causes) or 'empty'})")

    def require_all(self) -> list[Header]:
        """The images, for jobs that must not go on without one of them."""
        self.require_some()
        for path, why in self.failed.items():
            raise InputError(f"{path}: {why}")
        return self.images


def find_images(root: str | Path) -> Found:
    """Read the header of a file, or of every file below a folder."""
    found = Found(Path(root))
    if not found.root.exists():
        raise InputError(f"no such file or folder: {root}")
    copies: Counter[str] = Counter()
    is_folder = found.root.is_dir()
    for path in _walk(found) if is_folder else [found.root]:
        try:
            with as_input_error("cannot read the header"):
                result = _inspect(
                    path, path.relative_to(found.root) if is_folder else Path(path.name)
                )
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


def _inspect(path: Path, relative: Path) -> Header | str:
    """A CT image's header, or the reason to skip the file."""
    if path.name.startswith("._") or (path.exists() and not path.is_file()):
        return "not DICOM"
    if not is_dicom(path):
        if path.suffix.lower() in _DICOM_SUFFIXES:
            raise InputError("the file is empty, cut short or not DICOM")
        return "not DICOM"
    dataset = open_dataset(path, pixels=False)
    return reason_to_skip(dataset) or summarise(dataset, path, relative)
