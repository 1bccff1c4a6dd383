"""Group files into the series that a viewer offers, by their headers alone."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ctqfm.formats.dicom.header import DicomSource
from ctqfm.formats.format import Reader
from ctqfm.formats.provenance import digest_of
from ctqfm.formats.search import Found
from ctqfm.formats.source import Source, split_name
from ctqfm.slices import Slice
from ctqfm.units import Units
from ctqfm.viewer.words import Words

_KEY_DIGITS = 6


class Opened(NamedTuple):
    """An input file and its results.

    Attributes:
        spread: the uncertainty map.
        note: why there is no `after`, where one was expected.
    """

    units: Units
    before: Reader
    after: Reader | None = None
    spread: Reader | None = None
    note: str = ""


@dataclass(frozen=True)
class Pairing:
    """How input files are shown with their results.

    Attributes:
        stage: the number of a pipeline's stage, or "" if there is only one.
        label: what was done.
        preview: the image that stands for a slice of the input, which may be raw data.
    """

    opens: Callable[[Source], Opened]
    words: Words
    stage: str = ""
    label: str = ""
    preview: Callable[[Slice], Tensor] = attrgetter("values")


@dataclass(frozen=True)
class Listed:
    """One series: files of one slice each, or one file of any kind.

    Attributes:
        key: names it in reports and to `ctqfm view` alike, and tells nothing of the patient.
    """

    key: str
    files: list[Source]
    pairing: Pairing

    @property
    def title(self) -> str:
        """It holds no path, and only numbers from the header."""
        first, facts = self.files[0], []
        if isinstance(first, DicomSource):
            count = len(self.files) * first.shape[0]
            facts += [f"series {first.series_number}"] * first.series_number.isdecimal()
            facts.append(f"{count} image{'s' * (count > 1)}")
            facts += [f"{first.thickness_mm:g} mm"] if first.thickness_mm else []
        return " · ".join(filter(None, (self.key, ", ".join(facts), self.pairing.label)))

    @property
    def located(self) -> str:
        """The title with where the input is, for the user's own screen alone."""
        return f"{self.title} · {self.files[0].summary}"


@dataclass(frozen=True)
class Offer:
    """What there is to view.

    Attributes:
        searches: each lists the files that were skipped or cannot be read.
        remarks: what the user should know, as that a source is gone.
    """

    series: list[Listed] = field(default_factory=list)
    searches: list[Found] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def list_series(sources: Iterable[Source], pairing: Pairing) -> list[Listed]:
    """In the order of their paths. The parts of one DICOM series get keys that begin alike."""
    by_series = defaultdict(list)
    for source in sources:
        # A result may have another extension than its source, and is to have the same key.
        stem = source.name.removesuffix(split_name(source.relative)[1])
        by_series[source.series if isinstance(source, DicomSource) else stem].append(source)
    listed = []
    for series, files in by_series.items():
        stacks = [phase for stack in _grouped(files, _plane) for phase in _phases(stack)]
        for number, stack in enumerate(stacks, 1):
            part = f".{number}" * (len(stacks) > 1)
            stage = pairing.stage and f"-{pairing.stage}"
            listed.append(Listed(digest_of(series)[:_KEY_DIGITS] + part + stage, stack, pairing))
    return listed


def is_one_slice(source: Source) -> bool:
    return isinstance(source, DicomSource) and source.shape[0] == 1


def image_number(file: Source) -> int | None:
    """A DICOM file's InstanceNumber, if it has one."""
    try:
        return int(getattr(file, "instance_number", ""))
    except ValueError:
        return None


def _plane(source: Source) -> Hashable:
    if not is_one_slice(source):
        return source.name
    place = source.place
    return source.shape, place and (*(round(x, 3) for x in (*place.orientation, *place.pixel_mm)),)


def _phases(stack: list[Source]) -> list[list[Source]]:
    """Scans that repeat positions or interleave are parted, unless that leaves only lone slices."""
    depths = [getattr(each, "depth_mm", None) or 0 for each in stack]
    numbers = [image_number(stack[index]) or 0 for index in np.argsort(depths)]
    if len({*depths}) == len(stack) and sorted(numbers) in (numbers, numbers[::-1]):
        return [stack]
    phases = _grouped(stack, lambda each: each.place and (each.place.stack, each.place.folder))
    return phases if len(phases) < len(stack) else [stack]


def _grouped(files: list[Source], key: Callable[[Source], Hashable]) -> list[list[Source]]:
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return [*groups.values()]
