"""Find the files of some formats under a path."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ctqfm.errors import InputError, as_input_error
from ctqfm.formats import CT_IMAGES
from ctqfm.formats.dicom.header import DicomSource
from ctqfm.formats.format import Format
from ctqfm.formats.source import RECORD_NAME, SPREAD_STEP, Source, has_suffix
from ctqfm.io.atomic import PARTIAL_SUFFIX
from ctqfm.progress import Track, untracked

SPREAD_REASON = "uncertainty map"
_PACKED = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".7z", ".rar", ".dcm.gz")


@dataclass
class Found:
    """Every file under `root`: a source to work on, or skipped or failed with its reason.

    Attributes:
        wanted: what was looked for, such as "CT".
        set_aside: those of the skipped that the command could have read.
    """

    root: Path
    wanted: str
    sources: list[Source] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)
    failed: dict[Path, str] = field(default_factory=dict)
    set_aside: list[Source] = field(default_factory=list)

    def name(self, path: Path) -> str:
        return path.name if path == self.root else path.relative_to(self.root).as_posix()

    def skip(self, reason: Callable[[Source], str | None]) -> None:
        """Set aside the sources for which there is a reason."""
        aside = {each.name: (each, why) for each in self.sources if (why := reason(each))}
        self.skipped |= {each.path: why for each, why in aside.values()}
        self.set_aside += [each for each, _ in aside.values()]
        self.sources = [each for each in self.sources if each.name not in aside]

    def require_some(self) -> None:
        """Raise if there is nothing to work on, and no list of failures to give."""
        if not (self.sources or len(self.failed) > 1):
            raise self.nothing_to_do()

    def nothing_to_do(self) -> InputError:
        """The error that names what was there instead."""
        causes = [f"{count} {why}" for why, count in Counter(self.skipped.values()).most_common()]
        for path, why in self.failed.items():
            if path == self.root:
                return InputError(f"{path}: {why}")
            causes.append(f"{path}: {why}")
        return InputError(
            f"no {self.wanted} images to process in {self.root} ({'; '.join(causes) or 'empty'})"
        )

    def require_all(self) -> list[Source]:
        """The sources, for jobs that must not go on without one of them."""
        self.require_some()
        for path, why in self.failed.items():
            raise InputError(f"{path}: {why}")
        return self.sources


def find_sources(
    root: str | Path,
    formats: Sequence[Format] = CT_IMAGES,
    *,
    ignore: Callable[[Path], bool] | None = None,
    track: Track = untracked,
) -> Found:
    """Read the header of a file, or of every file below a folder.

    `ignore` is given a path whose folders' links are resolved, and says whether to pass over it.
    """
    if not isinstance(root, str | os.PathLike):
        raise InputError(f"expected the path of a file or folder, not {type(root).__name__}")
    wanted = {"HU": "CT", "MR magnitude": "MR"}.get(formats[0].units, formats[0].name)
    found = Found(Path(root), wanted)
    if not found.root.exists():
        raise InputError(f"no such file or folder: {root}")
    is_folder = found.root.is_dir()
    folder = found.root if is_folder else found.root.parent
    paths: Iterable[Path] = _walk(found, ignore) if is_folder else [found.root]
    copies: Counter[int] = Counter()
    for path in track(paths, None, "reading headers"):
        try:
            with as_input_error("cannot read the header"):
                result = _inspect(folder, found.name(path), formats)
        except InputError as error:
            found.failed[path] = str(error)
        except MemoryError:
            found.failed[path] = "the header claims an element larger than memory"
        else:
            if isinstance(result, str):
                found.skipped[path] = result
            elif SPREAD_STEP in result.made_by_us:
                found.skipped[path] = SPREAD_REASON
            elif isinstance(result, DicomSource):
                copies[key := hash(result.identity)] += 1
                found.sources.append(replace(result, copy=copies[key] - 1))
            else:
                found.sources.append(result)
    for source in found.sources if found.skipped else ():
        for path in source.format.parts(source.path):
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


def _inspect(folder: Path, name: str, formats: Sequence[Format]) -> Source | str:
    path = folder / name
    if not path.name.startswith("._") and (path.is_file() or not path.exists()):
        for format in formats:
            if result := format.inspect(folder, name):
                return result
    if has_suffix(name, _PACKED):
        return "packed archive (unpack it first)"
    if formats[-1].units == formats[0].units:
        return f"not {formats[0].name}"
    # A command that takes raw data too has many formats, and none that is the usual one.
    suffixes = dict.fromkeys(suffix for format in formats[1:] for suffix in format.suffixes)
    return f"in none of the known formats: {', '.join([formats[0].name, *suffixes])}"
