"""Go through a series, and rank its slices by how much each needs a look."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from ctqfm.formats.source import Source
from ctqfm.quality import Window
from ctqfm.viewer.listing import Listed
from ctqfm.viewer.shown import Shown
from ctqfm.viewer.structure import Structure, find_structure
from ctqfm.workers import in_parallel

STRUCTURE = "structure in the difference"
_ABOVE_AIR_HU = -900.0  # anything that can be lost from a lung is denser


@dataclass(frozen=True)
class Candidate:
    """A series for a report, and what is known of it already.

    Attributes:
        psnr_db: of each file that was scored. Equal images have none.
        window: that in which `before` and `after` were scored, if they were. The slices of a
            file that has several are then scored one by one.
        findings: lines about it, such as its check of fit.
        is_doubtful: whether one of them is a warning.
        estimates_noise: whether `before` is a scan whose noise is worth showing as a map.
    """

    listed: Listed
    psnr_db: Mapping[Source, float] = field(default_factory=dict)
    window: Window | None = None
    findings: Sequence[str] = ()
    is_doubtful: bool = False
    estimates_noise: bool = False

    @property
    def worst_db(self) -> float:
        return min(self.psnr_db.get(file, math.inf) for file in self.listed.files)


class Figures(NamedTuple):
    """Of one slice, from the files' own values.

    Attributes:
        number: what the slice is called.
        rms: the root mean square of the difference.
        spread: the root mean square of its uncertainty map, or 0.
    """

    number: int
    rms: float
    structure: Structure
    spread: float
    psnr_db: float


def survey(candidate: Candidate, shown: Shown) -> list[Figures]:
    window = candidate.window if len(shown) > len(candidate.listed.files) else None
    window = window and window.fitted(shown.cut(i).layers["before"] for i in range(len(shown)))

    def figures(index: int) -> Figures:
        layers, spot = shown.cut(index).layers, shown.spots[index]
        before, after = layers["before"], layers["after"]
        psnr_db = candidate.psnr_db.get(spot.file, math.inf)
        if window:
            error = _rms(window.apply(before) - window.apply(after))
            psnr_db = -20 * math.log10(error) if error else math.inf
        difference, spread = before - after, _rms(layers.get("overlay", np.zeros(1)))
        not_air = np.maximum(before, after) > (_ABOVE_AIR_HU if shown.in_hu else -np.inf)
        structure = find_structure(difference, not_air)
        return Figures(spot.number, _rms(difference), structure, spread, psnr_db)

    return list(in_parallel(figures, range(len(shown))))


def ranked(figures: Sequence[Figures]) -> Iterator[tuple[int, str, int]]:
    """Each slice's index, a reason to look at it, and its rank by that, the most pressing first.

    The reasons take turns. Each takes slices that lie apart, so that one finding does not fill
    the report with its neighbours.
    """
    needs = {
        "low PSNR": [-each.psnr_db for each in figures],
        STRUCTURE: [each.structure.height or -math.inf for each in figures],
        "high uncertainty": [each.spread or -math.inf for each in figures],
        "large difference": [each.rms for each in figures],
    }
    turns = [
        [(index, reason) for index in _peaks_first(need)]
        for reason, need in needs.items()
        if max(need) > -math.inf
    ]
    # Size alone follows the patient's thickness, so it gets a single early turn.
    turns[-1][1:], rest = [], turns[-1][1:]
    taken = set()
    for index, reason in filter(None, chain(*zip_longest(*turns), rest)):
        if index not in taken:
            taken.add(index)
            yield index, reason, 1 + sum(each > needs[reason][index] for each in needs[reason])


def _peaks_first(need: list[float]) -> list[int]:
    """By falling need, with the slices that have a needier neighbour after the others."""

    def rank(index: int) -> tuple[bool, float]:
        return need[index] < max(need[max(index - 1, 0) : index + 2]), -need[index]

    return sorted(range(len(need)), key=rank)


def _rms(values: np.ndarray) -> float:
    return math.sqrt(np.square(np.nan_to_num(values)).mean(dtype=float))
