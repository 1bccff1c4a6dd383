"""One offline page with the slices that most need a look. It holds no path, UID or header text."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ctqfm.noise import estimate_slice
from ctqfm.padding import find_padding
from ctqfm.quality.page import element, table, write_page
from ctqfm.slices import Slice
from ctqfm.units import AIR_HU
from ctqfm.viewer import markup
from ctqfm.viewer.packing import packed
from ctqfm.viewer.plots import along_series
from ctqfm.viewer.shown import Shown
from ctqfm.viewer.survey import STRUCTURE, Candidate, Figures, ranked, survey

MAX_SERIES = 6
PIXEL_BYTES = 4_400_000
MAX_SURVEYED = 8192
"""No further series is read once this many slices have been, which takes a minute or two."""

MAX_ROWS = 256
_MOST_SLICES = 64  # of one series: more would no longer be a choice


class _Surveyed(NamedTuple):
    candidate: Candidate
    figures: list[Figures]

    @property
    def urgency(self) -> tuple[bool, float, float]:
        height = max(each.structure.height for each in self.figures)
        return self.candidate.is_doubtful, -self.candidate.worst_db, height


def write_report(
    title: str, candidates: Sequence[Candidate], command: str, notes: Iterable[str], path: Path
) -> None:
    """`command` opens the same series in the viewer, and `notes` is markup."""
    opened = lru_cache(maxsize=1)(lambda index: Shown(candidates[index].listed))
    surveyed = _survey(candidates, opened)
    order = sorted(surveyed, key=lambda index: surveyed[index].urgency, reverse=True)[:MAX_SERIES]
    held: dict[int, dict[str, Any]] = {}
    room = PIXEL_BYTES
    for place, index in enumerate(order):
        series = _held(opened(index), surveyed[index], room // (len(order) - place))
        if (room := room - len(json.dumps(series))) < 0 and held:
            break
        held[index] = series
    body = [markup.viewer()] if held else []
    body += [element("h2", "Series"), _account(candidates, surveyed, held, command)]
    listed = [*dict.fromkeys([*held, *surveyed, *range(len(candidates))])][:MAX_ROWS]
    rows = [_row(candidates[i], surveyed.get(i), held.get(i)) for i in listed]
    body += [table([["Series", "Slices in this report"], *rows])] * bool(rows)
    body += _findings([candidates[index] for index in listed])
    plots = [
        element("h3", series["title"]) + along_series(surveyed[index].figures, series)
        for index, series in held.items()
        if len(surveyed[index].figures) > 1
    ]
    body += [element("h2", "Along each series"), *plots] if plots else []
    body += notes
    body += [markup.scripts("packed", [*held.values()])] if held else []
    write_page(title, body, path)


def _survey(
    candidates: Sequence[Candidate], opened: Callable[[int], Shown]
) -> dict[int, _Surveyed]:
    """Warnings and low scores go first. Ties go by key, which spreads them over the input."""

    def rank(index: int) -> tuple[bool, float, str]:
        each = candidates[index]
        return not each.is_doubtful, each.worst_db, each.listed.key

    surveyed, count = {}, 0
    for index in sorted(range(len(candidates)), key=rank):
        if count >= MAX_SURVEYED:
            break
        surveyed[index] = _Surveyed(candidates[index], survey(candidates[index], opened(index)))
        count += len(surveyed[index].figures)
    return surveyed


def _held(shown: Shown, surveyed: _Surveyed, room: int) -> dict[str, Any]:
    """The series for the page, with as many slices as there is room for, and one at the least."""
    series, candidate = shown.described(), surveyed.candidate
    cuts: dict[int, dict[str, Any]] = {}
    shows_noise = candidate.estimates_noise and all(series["measured"][1:])
    if shows_noise:
        series |= {"overlay": "Estimated noise", "overlaid": "before"}
    for index, reason, rank in islice(ranked(surveyed.figures), _MOST_SLICES):
        cut, figures = shown.cut(index), surveyed.figures[index]
        if shows_noise:
            cut.layers["overlay"] = _noise_map(cut.layers["before"], series["mm"][1:])
        note = [
            f"Ranks {rank} of {len(shown)} for {reason}",
            f", {figures.structure.height:.1f} times the noise at the cross"
            * (reason == STRUCTURE),
            f". PSNR {figures.psnr_db:.2f} dB" * math.isfinite(figures.psnr_db),
            ". Read the warning under Findings" * candidate.is_doubtful,
        ]
        content = packed(cut._replace(note="".join(note) + "."), series["unit"])
        if reason == STRUCTURE:
            content["look"] = [at // content["shrunk"] for at in figures.structure.pixel]
        if (room := room - len(json.dumps(content))) < 0 and cuts:
            break
        cuts[index] = content
    return series | {
        "key": shown.listed.key,
        "title": shown.listed.title,
        "planes": [plane for plane in series["planes"] if not plane["through"]],
        "flat": "a report holds only some slices",
        "sliceAt": [],
        "shifts": dict.fromkeys(cuts, (0, 0)),
        "cuts": cuts,
        "first": next(iter(cuts)),
    }


def _noise_map(hu: np.ndarray, pixel_mm: list[float]) -> np.ndarray:
    values = torch.from_numpy(np.nan_to_num(hu, nan=AIR_HU))
    image = Slice(values, (pixel_mm[0], pixel_mm[1]), find_padding(values))
    return estimate_slice(image).map_hu.numpy()


def _account(
    candidates: Sequence[Candidate],
    surveyed: dict[int, _Surveyed],
    held: dict[int, dict[str, Any]],
    command: str,
) -> str:
    if not candidates:
        return element("p", "There are no images to show.")
    slices, total = sum(len(each["cuts"]) for each in held.values()), len(candidates)
    seen = sum(len(each.figures) for each in surveyed.values())
    text = (
        f"This page holds {slices} of {seen} slices, from {len(held)} of {total} series: those "
        "that most need a look."
    )
    if (slices, len(held)) == (seen, total):
        text = "This page holds every slice."
    if unread := total - len(surveyed):
        text += f" The slices of {unread} series were neither read for it nor counted."
    if total > MAX_ROWS:
        text += f" The table leaves out {total - MAX_ROWS} series."
    if total == 1:
        return f"{element('p', text)}<p>To see all of it: {element('code', command)}</p>"
    example = f"{command} --series {next(iter(held.values()))['key']}"
    return (
        f"{element('p', text)}<p>To see every slice of a series, and which files it is, give its "
        f"key to the viewer: {element('code', example)}. {element('code', '--list')} prints every "
        "key with its path.</p>"
    )


def _row(
    candidate: Candidate, surveyed: _Surveyed | None, held: dict[str, Any] | None
) -> list[str]:
    count = f"{len(held['cuts']) if held else 0} of {len(surveyed.figures)}" if surveyed else "none"
    return [candidate.listed.title, count]


def _findings(candidates: list[Candidate]) -> list[str]:
    lists = [
        element("h3", each.listed.title)
        + f"<ul>{''.join(element('li', line) for line in each.findings)}</ul>"
        for each in candidates
        if each.findings
    ]
    return [element("h2", "Findings"), *lists] if lists else []
