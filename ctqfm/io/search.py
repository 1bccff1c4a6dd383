"""Find the images under a path."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from ctqfm.errors import InputError
from ctqfm.io.atomic import PARTIAL_SUFFIX
from ctqfm.io.dataset import as_input_error, is_dicom, open_dataset
from ctqfm.io.files import RECORD_NAME, SPREAD_STEP, VOLUME_SUFFIXES, File, has_suffix
from ctqfm.io.header import MANUFACTURER, Header, summarise
from ctqfm.io.kinds import Modality, reason_to_skip
from ctqfm.io.volumes import data_files, read_note
from ctqfm.progress import Track, untracked

SPREAD_REASON = "uncertainty map"
_NOT_DICOM = "not DICOM"
_DICOM_SUFFIXES = (".dcm", ".ima", ".dicom")


@dataclass
class Found:
    """Every file under `root`: a DICOM image, another file to read, or skipped or failed.

    `set_aside` holds those of the skipped that the command could have read.
    """

    root: Path
    modality: Modality | None
    images: list[Header] = field(default_factory=list)
    others: list[File] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)
    failed: dict[Path, str] = field(default_factory=dict)
    set_aside: list[File] = field(default_factory=list)

    @property
    def files(self) -> list[File]:
        return [*self.images, *self.others]

    def name(self, path: Path) -> str:
        return path.name if path == self.root else path.relative_to(self.root).as_posix()

    def skip(self, reason: Callable[[File], str | None]) -> None:
        """Set aside the files for which there is a reason."""
        aside = {file.name: (file, why) for file in self.files if (why := reason(file))}
        self.skipped |= {file.path: why for file, why in aside.values()}
        self.set_aside += [file for file, _ in aside.values()]
        self.images = [file for file in self.images if file.name not in aside]
        self.others = [file for file in self.others if file.name not in aside]

    def require_some(self) -> None:
        """Raise if there is nothing to work on, and no list of failures to give."""
        if not (self.images or self.others or len(self.failed) > 1):
            raise self.nothing_to_do()

    def nothing_to_do(self) -> InputError:
        """The error that names what was there instead."""
        causes = [f"{count} {why}" for why, count in Counter(self.skipped.values()).most_common()]
        for path, why in self.failed.items():
            if path == self.root:
                return InputError(f"{path}: {why}")
            causes.append(f"{path}: {why}")
        kind = self.modality or "PNG or TIFF"
        return InputError(
            f"no {kind} images to process in {self.root} ({'; '.join(causes) or 'empty'})"
        )

    def require_all(self) -> list[Header]:
        """The images, for jobs that must not go on without one of them."""
        self.require_some()
        for path, why in self.failed.items():
            raise InputError(f"{path}: {why}")
        return self.images


def find_images(
    root: str | Path,
    modality: Modality | None = "CT",
    suffixes: tuple[str, ...] = (),
    *,
    ignore: Callable[[Path], bool] | None = None,
    track: Track = untracked,
) -> Found:
    """Read the header of a file, or of every file below a folder.

    Args:
        modality: of the DICOM images to take, if any.
        suffixes: of the other files to take.
        ignore: given a path whose folders' links are resolved, whether to pass over it.
    """
    found = Found(Path(root), modality)
    if not found.root.exists():
        raise InputError(f"no such file or folder: {root}")
    is_folder = found.root.is_dir()
    folder = found.root if is_folder else found.root.parent
    paths: Iterable[Path] = _walk(found, ignore) if is_folder else [found.root]
    copies: Counter[int] = Counter()
    for path in track(paths, None, "reading headers"):
        try:
            with as_input_error("cannot read the header"):
                result = _inspect(File(folder=folder, name=found.name(path)), modality, suffixes)
        except InputError as error:
            found.failed[path] = str(error)
        except MemoryError:
            found.failed[path] = "the header claims an element larger than memory"
        else:
            if isinstance(result, str):
                found.skipped[path] = result
            elif SPREAD_STEP in result.made_by_us:
                found.skipped[path] = SPREAD_REASON
            elif isinstance(result, Header):
                copies[key := hash(result.identity)] += 1
                found.images.append(replace(result, copy=copies[key] - 1))
            else:
                found.others.append(result)
    for file in found.others:
        for path in data_files(file.path):
            found.skipped.pop(path, None)
    return found


def _walk(found: Found, ignore: Callable[[Path], bool] | None) -> Iterator[Path]:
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
        if real in seen or loops or name.endswith(PARTIAL_SUFFIX):
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        for file in sorted(files):
            is_ours = file.endswith(PARTIAL_SUFFIX) or file == RECORD_NAME
            if not (is_ours or (ignore and ignore(real / file))):
                yield folder / file


def _inspect(file: File, modality: Modality | None, suffixes: tuple[str, ...]) -> File | str:
    """What is known of a file from its header, or the reason to skip it."""
    path = file.path
    if path.name.startswith("._") or (path.exists() and not path.is_file()):
        return _NOT_DICOM
    if is_dicom(path):
        if modality is None:
            return "DICOM"
        dataset = open_dataset(path, pixels=False)
        return reason_to_skip(dataset, modality) or summarise(dataset, file)
    if modality and has_suffix(path, _DICOM_SUFFIXES):
        raise InputError("the file is empty, cut short or not DICOM")
    if not has_suffix(path, suffixes):
        return _NOT_DICOM if modality else "not PNG or TIFF"
    note = read_note(path).split() if has_suffix(path, VOLUME_SUFFIXES) else []
    return replace(file, made_by_us=tuple(note[1:2])) if note[:1] == [MANUFACTURER] else file
