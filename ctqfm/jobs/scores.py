"""Scores of files, their means by series, and CSV tables of them."""

import csv
import io
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ctqfm.defaults import INTERVAL_COLUMNS, SCORE_COLUMNS, TABLE_COLUMNS
from ctqfm.engine.pipeline import Stage
from ctqfm.engine.record import Record
from ctqfm.errors import InputError, as_input_error, naming
from ctqfm.formats.source import Source
from ctqfm.io.atomic import atomic_file
from ctqfm.quality import Scores, Window
from ctqfm.quality.metrics import FiniteMean, score_slice
from ctqfm.units import AIR_HU
from ctqfm.workers import in_parallel

Row = dict[str, Any]
"""Has the keys of `TABLE_COLUMNS`. A figure that is not finite is None. Ends may be missing."""


def score_files(reference: Source, test: Source, windows: Sequence[Window]) -> list[Scores]:
    with naming(f"its reference {reference.path}"):
        first = reference.format.open(reference)
    second = test.format.open(test)
    if reason := first.misplaced(second):
        raise InputError(f"it {reason} ({reference.path})")

    is_hu = reference.format.units == "HU"
    fitted = [window.fitted(image.values for image in first) for window in windows]

    def score(index: int) -> list[Scores]:
        images = first.slice(index), second.slice(index)
        # NaN marks padding in a volume, which is air.
        a, b = (image.values.nan_to_num(AIR_HU if is_hu else 0).numpy() for image in images)
        return [score_slice(a, b, window, is_hu, images[0].stated_mm) for window in fitted]

    by_slice = in_parallel(score, range(len(first)))
    return [Scores.mean(column) for column in zip(*by_slice, strict=True)]


def figures(scores: Scores) -> Row:
    """JSON has no infinity or NaN. A file of several slices has intervals over them."""
    values = {name: getattr(scores, name) for name in SCORE_COLUMNS}
    finite = {name: value if math.isfinite(value) else None for name, value in values.items()}
    return finite | _ends(scores.intervals)


def _ends(intervals: Mapping[str, tuple[float, float] | None]) -> Row:
    return {
        f"{name}_{end}": value
        for name, ends in intervals.items()
        for end, value in zip(("low", "high"), ends or (), strict=False)
    }


def intervals_of(row: Row) -> dict[str, list[float] | None]:
    ends = {name: [row.get(f"{name}_low"), row.get(f"{name}_high")] for name in SCORE_COLUMNS}
    return {name: None if None in pair else pair for name, pair in ends.items()}  # type: ignore[misc]


def score_stage(stage: Stage, source: Source, result: Source) -> list[Row]:
    windows = [Window.named(name) for name in stage.windows]
    return [
        {"stage": stage.name, "window": name, **figures(scores)}
        for name, scores in zip(stage.windows, score_files(source, result, windows), strict=True)
    ]


class Tally:
    """Running means by stage and window: of each series, and of all images."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._rows: dict[tuple[object, ...], Row] = {}
        self._means: dict[tuple[object, ...], dict[str, FiniteMean]] = {}

    def add(self, file: Source, scores: Row) -> Row:
        """The image's own row. Series are numbered from 1 in the order of their paths."""
        number = self._numbers.setdefault(file.series, len(self._numbers) + 1)
        labels = {"stage": scores["stage"], "window": scores["window"]}
        folder = {"level": "series", "series": number, "path": file.relative.parent.as_posix()}
        for group in (folder, {"level": "all", "series": None, "path": None}):
            key = (group["series"], *labels.values())
            row = self._rows.setdefault(key, {**scores, **group, "images": 0})
            row["images"] += 1
            # The mean of one file keeps the intervals over its slices.
            for name in INTERVAL_COLUMNS if row["images"] == 2 else ():
                row.pop(name, None)
            means = self._means.setdefault(key, defaultdict(FiniteMean))
            for name in SCORE_COLUMNS:
                means[name].add(scores.get(name))
        return {"level": "image", "series": number, "path": file.name, "images": 1, **scores}

    def means(self, level: str) -> list[Row]:
        return [
            row
            | {name: mean.value for name, mean in self._means[key].items()}
            | _ends({name: mean.ends for name, mean in self._means[key].items()})
            for key, row in self._rows.items()
            if row["level"] == level
        ]

    def table(self, images: Iterable[tuple[Source, Row]]) -> Iterator[Row]:
        yield from (self.add(file, scores) for file, scores in images)
        yield from (*self.means("series"), *self.means("all"))


def write_run_table(files: Iterable[Source], record: Record, path: Path) -> list[Row]:
    """Write every score in the record for these files, and return the overall means."""
    tally, entries = Tally(), ((file, record.get(file.name)) for file in files)
    write_table(tally.table((f, row) for f, e in entries if e for row in e.scores), path)
    return tally.means("all")


def write_table(rows: Iterable[Row], path: Path) -> None:
    with as_input_error(f"cannot write {path}"), atomic_file(path) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        writer = csv.writer(text)
        writer.writerow(TABLE_COLUMNS)
        writer.writerows([_cell(row.get(name)) for name in TABLE_COLUMNS] for row in rows)
        text.detach()


def _cell(value: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    if isinstance(value, float):  # MR comes in any scale
        return round(value, 6) if abs(value) > 0.01 else float(f"{value:.5g}")
    return value
