"""Score one folder of images against another."""

from dataclasses import dataclass
from pathlib import Path

from ctqfm.batch.isolation import each_file
from ctqfm.batch.scores import Row, Tally, figures, score_files
from ctqfm.errors import InputError
from ctqfm.io.files import VOLUME_SUFFIXES, File
from ctqfm.io.header import Header
from ctqfm.io.pairing import pair_images
from ctqfm.io.search import Found, find_images
from ctqfm.progress import Track, untracked
from ctqfm.quality import Scores, Window


@dataclass(frozen=True)
class Scored:
    reference: File
    test: File
    scores: Scores


def evaluate_files(
    reference: str | Path, test: str | Path, window: Window, *, track: Track = untracked
) -> tuple[list[Scored], Found]:
    """Score each test image against its reference. One that has none counts as failed."""
    references, found = (
        find_images(root, "CT", VOLUME_SUFFIXES, track=track) for root in (reference, test)
    )
    references.require_some()
    found.require_some()
    partner = _partners(references, found)
    found.failed |= references.failed

    def score(file: File) -> Scores:
        if file not in partner:
            wanted = (
                "patient, kernel, thickness and position" if isinstance(file, Header) else "path"
            )
            raise InputError(f"no reference has its {wanted}")
        return score_files(partner[file], file, [window])[0]

    results = each_file(score, found, track, "scoring")
    scored = [Scored(partner[file], file, scores) for file, scores in results]
    if not (scored or found.failed):
        raise found.nothing_to_do()
    return scored, found


def _partners(references: Found, tests: Found) -> dict[File, File]:
    """A volume has no header to pair by, so it pairs by its path alone."""
    if references.root.is_file() and tests.root.is_file():
        return {tests.files[0]: references.files[0]}
    volumes = {file.name: file for file in references.others}
    partner = {file: volumes[file.name] for file in tests.others if file.name in volumes}
    pairs = pair_images(references.images, tests.images) if tests.images else []
    return partner | {test: reference for reference, test in pairs}


def score_rows(scored: list[Scored], window: str) -> list[Row]:
    """A row for each image, then each series, then all."""
    rows = ((one.test, {"stage": "", "window": window, **figures(one.scores)}) for one in scored)
    return list(Tally().table(rows))
