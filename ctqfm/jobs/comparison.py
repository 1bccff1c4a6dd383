"""Score one folder of images against another."""

from dataclasses import dataclass
from pathlib import Path

from ctqfm.engine.isolation import each_file
from ctqfm.errors import InputError
from ctqfm.formats.pairing import pair_sources
from ctqfm.formats.search import Found, find_sources
from ctqfm.formats.source import Source
from ctqfm.jobs.scores import Row, Tally, figures, score_files
from ctqfm.progress import Track, untracked
from ctqfm.quality import Scores, Window


@dataclass(frozen=True)
class Scored:
    reference: Source
    test: Source
    scores: Scores


def evaluate_files(
    reference: str | Path, test: str | Path, window: Window, *, track: Track = untracked
) -> tuple[list[Scored], Found]:
    """Score each test image against its reference.

    A test image that has no reference counts as failed, and a reference with no test as skipped.
    """
    references, found = (find_sources(root, track=track) for root in (reference, test))
    references.require_some()
    found.require_some()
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
        return score_files(partner[source], source, [window])[0]

    results = each_file(score, found, track, "scoring")
    scored = [Scored(partner[source], source, scores) for source, scores in results]
    if not (scored or found.failed):
        raise found.nothing_to_do()
    return scored, found


def score_rows(scored: list[Scored], window: str) -> list[Row]:
    """A row for each image, then each series, then all."""
    rows = ((one.test, {"stage": "", "window": window, **figures(one.scores)}) for one in scored)
    return list(Tally().table(rows))
