"""Gather a run's or a comparison's images for its report, from the files on disk."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from torch import Tensor

from ctqfm.defaults import SCORE_COLUMNS
from ctqfm.engine.pipeline import Stage
from ctqfm.engine.plan import Plan
from ctqfm.formats.format import Reader
from ctqfm.formats.search import Found
from ctqfm.formats.source import Source
from ctqfm.jobs.scores import Row
from ctqfm.quality.page import element, table
from ctqfm.quality.report import MAX_SERIES, Pair, Shown, evenly, write_report
from ctqfm.slices import Slice
from ctqfm.units import AIR_HU

_MOST_ROWS = 256
Opens = Callable[[Source], list[Reader]]
"""From an input file to it before a step, after it, and any uncertainty map."""


def write_run_report(
    plan: Plan, found: Found, done: list[Source], means: list[Row], path: Path
) -> None:
    """Stages are shown by their settings and series by a number, since names come from paths."""
    series, stages = _by_series(done), evenly(len(plan.stages), MAX_SERIES)
    shown: list[Shown] = []
    for index in evenly(len(series), MAX_SERIES // len(stages)):
        files = series[index]
        for number in stages:
            stage, name = plan.stages[number], f", stage {number + 1}" * (len(plan.stages) > 1)
            if stage.step.writer(files[0].format) is files[0].format:
                label = stage.step.derivations(files[0].format.units)[0].label
                title, opens = (
                    f"Series {index + 1}{name}: {label}",
                    partial(_open_stage, plan, stage),
                )
                shown.append(_shown(title, files, opens, stage.step.preview, ("Before", "After")))
    numbers = {stage.name: number for number, stage in enumerate(plan.stages, 1)}
    settings = [
        [numbers[stage.name], _parent(stage), stage.step.derivations(units)[0].description]
        for stage in plan.stages
        for units in dict.fromkeys(source.format.units for source in done)
    ]
    notes = [
        element("h2", "Settings"),
        table([["Stage", "Works on", "Method"], *settings]),
        *_scores("Stage", [(numbers[row["stage"]], row) for row in means]),
        *_counts(found, len(done), len(series)),
    ]
    write_report("ctqfm report", notes, shown, path)


def write_comparison_report(
    references: dict[Source, Source], found: Found, rows: list[Row], path: Path
) -> None:
    def opens(test: Source) -> list[Reader]:
        return [each.format.open(each) for each in (references[test], test)]

    series, labels = _by_series(references), ("Reference", "Test")
    shown = [
        _shown(f"Series {index + 1}", series[index], opens, lambda image: image.values, labels)
        for index in evenly(len(series), MAX_SERIES)
    ]
    means = [(row["series"] or "All", row) for row in reversed(rows) if row["level"] != "image"]
    notes = [
        *_scores("Series", means[:1] + means[:0:-1]),
        *_counts(found, len(references), len(series)),
    ]
    write_report("ctqfm evaluation", notes, shown, path)


def _parent(stage: Stage) -> str:
    return "the input" if stage.parent is None else f"stage {stage.parent + 1}"


def _by_series(sources: Iterable[Source]) -> list[list[Source]]:
    """Each series' files, in order along their normal."""
    series = defaultdict(list)
    for source in sources:
        series[source.series].append(source)
    return [sorted(s, key=lambda each: getattr(each, "depth_mm", 0) or 0) for s in series.values()]


def _open_stage(plan: Plan, stage: Stage, source: Source) -> list[Reader]:
    before, outputs = plan.input_of(stage, source), plan.outputs(stage, plan.places(stage), source)
    return [before.format.open(before), *(source.format.open_result(source, p[0]) for p in outputs)]


def _shown(
    title: str,
    files: list[Source],
    opens: Opens,
    preview: Callable[[Slice], Tensor],
    labels: tuple[str, str],
) -> Shown:
    lock, opened, units = threading.Lock(), lru_cache(maxsize=1)(opens), files[0].format.units
    in_hu = units in ("HU", "line integrals")
    places = [(f, i) for f in files for i in range(f.shape[0] if f.shape else len(opened(f)[0]))]

    def pair(index: int) -> Pair:
        with lock:
            file, place = places[index]
            before, *results = (reader.slice(place) for reader in opened(file))
        first, after, *spread = (
            _grey(each, AIR_HU * in_hu) for each in (preview(before), *(r.values for r in results))
        )
        # A reconstruction from k-space may be only the middle of the field.
        top, left = np.subtract(first.shape, after.shape) // 2
        first = first[top : top + len(after), left : left + after.shape[1]]
        return Pair(first, after, before.stated_mm if units == "HU" else None, *spread)

    return Shown(title, len(places), pair, in_hu, labels)


def _grey(image: Tensor, background: float) -> np.ndarray:
    real = (image.abs() if image.is_complex() else image).nan_to_num(background)
    return (real.mean(-1) if real.ndim == 3 else real).numpy()


def _scores(label: str, rows: Sequence[tuple[object, Row]]) -> list[str]:
    lines = [
        [name, row["images"], row["window"]]
        + [
            "" if row[key] is None else f"{row[key]:.{4 if key == 'ssim' else 2}f}"
            for key in SCORE_COLUMNS
        ]
        for name, row in rows[:_MOST_ROWS]
    ]
    heading = [label, "Images", "Window", "PSNR dB", "SSIM", "RMSE HU", "Bias HU"]
    return [element("h2", "Scores"), table([heading, *lines])] if rows else []


def _counts(found: Found, done: int, series: int) -> list[str]:
    """A failure's reason may name a path, so failures are only counted."""
    rows = [
        [done, f"done, in {series} series"],
        *([count, f"skipped: {why}"] for why, count in Counter(found.skipped.values()).items()),
        [len(found.failed), "failed"],
    ]
    return [element("h2", "Files"), table([["Files", "Result"], *rows])]
