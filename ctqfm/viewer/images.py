"""Find and open images of any kind that can be shown, and results beside them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ctqfm.engine.plan import spread_beside
from ctqfm.errors import InputError
from ctqfm.formats.dicom import Dicom
from ctqfm.formats.results import PlainImages
from ctqfm.formats.search import Found, find_sources
from ctqfm.formats.source import SPREAD_STEP, Source
from ctqfm.formats.volumes import Volumes
from ctqfm.hounsfield import looks_like_ct
from ctqfm.progress import Track
from ctqfm.units import AIR_HU
from ctqfm.viewer.listing import Opened


@dataclass(frozen=True)
class _CtOrMr(Dicom):
    def inspect(self, folder: Path, name: str) -> Source | str | None:
        as_ct = Dicom("HU").inspect(folder, name)
        if isinstance(as_ct, str) and as_ct.startswith("not CT"):
            as_mr = Dicom("MR magnitude").inspect(folder, name)
            return as_mr if isinstance(as_mr, Source) else as_ct.replace("CT", "CT or MR", 1)
        return as_ct


def find_images(root: Path, track: Track, ignore: Callable[[Path], bool] | None = None) -> Found:
    formats = (_CtOrMr("HU"), Volumes("HU"), PlainImages("grey levels"))
    return replace(find_sources(root, formats, ignore=ignore, track=track), wanted="viewable")


def open_source(source: Source) -> tuple[Source, Opened]:
    """With the source as it turned out to be, since a volume's values may not be HU."""
    try:
        reader = source.format.open(source)
    except InputError:
        if source.format != Volumes("HU"):
            raise
        return open_source(replace(source, format=Volumes("MR magnitude")))
    if isinstance(source.format, PlainImages):
        middle = reader.slice(len(reader) // 2).values
        if middle.min() < AIR_HU / 2 and looks_like_ct(middle):
            return source, Opened("HU", reader)
    return source, Opened(source.format.units, reader)


def open_alone(found: Found, file: Source) -> Opened:
    source, opened = open_source(file)
    return with_own_spread(opened, source, found, file)


def with_own_spread(opened: Opened, source: Source, found: Found, image: Source) -> Opened:
    """`--samples` leaves a map beside the `image` in `found`. Another run's is not taken."""
    is_folder = found.root.is_dir()
    place = spread_beside(found.root, is_folder)
    path, made = place / image.name if is_folder else place, source.format.fingerprint
    if opened.note or not path.is_file() or made(path) != made(image.path):
        return opened
    return with_spread(opened, source, path)


def with_result(opened: Opened, source: Source, path: Path) -> Opened:
    """A result that cannot be read or compared is left out, with a note of why."""
    return _with("after", opened, source, path)


def with_spread(opened: Opened, source: Source, path: Path) -> Opened:
    return _with("spread", opened, as_spread(source), path)


def as_spread(source: Source) -> Source:
    """The source by which an uncertainty map is opened, whose values need not look like HU."""
    return replace(source, made_by_us=(SPREAD_STEP,))


def _with(part: str, opened: Opened, source: Source, path: Path) -> Opened:
    try:
        reader: Any = source.format.open_result(source, path)
    except InputError as error:
        return opened._replace(note=f"{path}: {error}")
    if reason := opened.before.misplaced(reader):
        return opened._replace(note=f"{path} is not shown: it {reason}.")
    return opened._replace(**{part: reader})
