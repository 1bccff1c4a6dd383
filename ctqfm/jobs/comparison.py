"""Score one folder of images against another."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from ctqfm.defaults import DEFAULT_WINDOW, PEAK_WINDOW, WINDOWS_HU
from ctqfm.engine.isolation import each_file
from ctqfm.errors import InputError
from ctqfm.formats import MR_IMAGES
from ctqfm.formats.dicom.header import DicomSource
from ctqfm.formats.pairing import pair_sources
from ctqfm.formats.results import PlainImages
from ctqfm.formats.search import Found, find_sources
from ctqfm.formats.source import Source
from ctqfm.hounsfield import looks_like_ct
from ctqfm.jobs.scores import Row, Tally, figures, score_files
from ctqfm.progress import Track, untracked
from ctqfm.quality import Scores, Window
from ctqfm.units import Units


@dataclass(frozen=True)
class Scored:
    reference: Source
    test: Source
    scores: Scores


def evaluate_files(
    reference: str | Path, test: str | Path, window: Window | None, *, track: Track = untracked
) -> tuple[list[Scored], Found, Window]:
    """Score each test image against its reference, by default in the window that suits them.

    A test image that has no reference counts as failed, and a reference with no test as skipped.
    """
    references, found = (_find(root, track) for root in (reference, test))
    references.require_some()
    found.require_some()
    wants_hu = window is not None and window.name in WINDOWS_HU
    is_hu = wants_hu or any(map(_is_ct, references.sources))
    for each in (references, found):
        each.sources = [_read_as(source, is_hu) for source in each.sources]
    chosen = window or Window.named(DEFAULT_WINDOW if is_hu else PEAK_WINDOW)
    partner = pair_sources(references, found)
    found.failed |= references.failed
    unused = set(references.sources) - set(partner.values())
    found.skipped |= {
        s.path: "reference with no test image" for s in references.sources if s in unused
    }

    def score(source: Source) -> Scores:
        if source not in partner:
            wanted = "patient, kernel, thickness and position" if source.shape else "path"
            raise InputError(f"no reference has its {wanted}")
        return score_files(partner[source], source, [chosen])[0]

    results = each_file(score, found, track, "scoring")
    scored = [Scored(partner[source], source, scores) for source, scores in results]
    if not (scored or found.failed):
        raise found.nothing_to_do()
    return scored, found, chosen


def _find(root: str | Path, track: Track) -> Found:
    """CT and volumes; or if there are none, MR; or else arrays and pictures."""
    found = find_sources(root, track=track)
    for formats in (MR_IMAGES, (PlainImages("HU"),)):
        if not found.sources and (other := find_sources(root, formats, track=track)).sources:
            return other
    return found


def _is_ct(source: Source) -> bool:
    """Only DICOM says so. Other files are told by their values."""
    if isinstance(source, DicomSource):
        return source.format.units == "HU"
    try:
        reader = source.format.open(source)
    except InputError:
        return False
    some = range(0, len(reader), math.ceil(len(reader) / 16))
    return looks_like_ct(torch.stack([reader.slice(index).values for index in some]))


def _read_as(source: Source, is_hu: bool) -> Source:
    units: Units = "HU" if is_hu else "MR magnitude"
    if isinstance(source, DicomSource) and source.format.units != units:
        other = "is MR, which has no HU" if is_hu else "is CT, and its reference is not in HU"
        raise InputError(f"{source.path} {other}")
    return replace(source, format=replace(source.format, units=units))  # type: ignore[type-var]


def score_rows(scored: list[Scored], window: str) -> list[Row]:
    """A row for each image, then each series, then all."""
    rows = ((one.test, {"stage": "", "window": window, **figures(one.scores)}) for one in scored)
    return list(Tally().table(rows))
