"""Gather a run's or a comparison's images for its report, from the files on disk."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from ctqfm.batch.plan import Node, Plan
from ctqfm.batch.scores import Row
from ctqfm.defaults import SCORE_COLUMNS
from ctqfm.io.arrays import read_images
from ctqfm.io.files import File
from ctqfm.io.header import Header
from ctqfm.io.images import is_volume
from ctqfm.io.kinds import Modality
from ctqfm.io.reading import DicomImage
from ctqfm.io.search import Found
from ctqfm.io.volumes import VolumeImage
from ctqfm.quality.page import element, table
from ctqfm.quality.report import MAX_SERIES, Pair, Shown, evenly, write_report

_MOST_ROWS = 256
Paths = tuple[Path, ...]
"""A file before a step, after it, and any uncertainty map."""


def write_run_report(
    plan: Plan, found: Found, done: list[File], means: list[Row], path: Path
) -> None:
    """Stages are shown by their settings and series by a number, since names come from paths."""
    series = _by_series(done)
    nodes = [(n, plan.nodes[n]) for n in evenly(len(plan.nodes), MAX_SERIES)]
    shown: list[Shown] = []
    for index in evenly(len(series), MAX_SERIES // len(nodes)):
        for number, node in nodes:
            stage = f", stage {number + 1}" if len(plan.nodes) > 1 else ""
            title = f"Series {index + 1}{stage}: {node.step.derivations[0].label}"
            shown += _of_node(title, plan, node, series[index])
    numbers = {node.stage.name: number for number, node in enumerate(plan.nodes, 1)}
    settings = [
        [numbers[node.stage.name], _parent(node), node.step.derivations[0].description]
        for node in plan.nodes
    ]
    notes = [
        element("h2", "Settings"),
        table([["Stage", "Works on", "Method"], *settings]),
        *_scores("Stage", [(numbers[row["stage"]], row) for row in means]),
        *_counts(found, len(done), len(series)),
    ]
    write_report("ctqfm report", notes, shown, path)


def write_comparison_report(
    references: dict[File, File], found: Found, rows: list[Row], path: Path
) -> None:
    series = _by_series(references)
    shown = [
        _of_images(
            f"Series {index + 1}",
            series[index],
            [(references[file].path, file.path) for file in series[index]],
            "CT",
            ("Reference", "Test"),
        )
        for index in evenly(len(series), MAX_SERIES)
    ]
    means = [(row["series"] or "All", row) for row in reversed(rows) if row["level"] != "image"]
    notes = [
        *_scores("Series", means[:1] + means[:0:-1]),
        *_counts(found, len(references), len(series)),
    ]
    write_report("ctqfm evaluation", notes, shown, path)


def _depth_mm(file: File) -> float:
    return (file.depth_mm if isinstance(file, Header) else None) or 0


def _parent(node: Node) -> str:
    return "the input" if node.stage.parent is None else f"stage {node.stage.parent + 1}"


def _by_series(files: Iterable[File]) -> list[list[File]]:
    series = defaultdict(list)
    for file in files:
        series[file.series].append(file)
    return list(series.values())


def _of_node(title: str, plan: Plan, node: Node, files: list[File]) -> Iterator[Shown]:
    def paths(file: File) -> Paths:
        parent = node.stage.parent
        before = file.path if parent is None else plan.nodes[parent].outputs(file)[0][0]
        return before, *(each[0] for each in node.outputs(file))

    conversion, modality = node.step.converts(files[0]), node.step.modality
    if conversion is None:
        assert modality
        yield _of_images(title, files, [*map(paths, files)], modality, ("Before", "After"))
    elif conversion.view:
        source, result, *spread = paths(files[0])
        count, view = conversion.view(source, result)
        spreads = abs(read_images(spread[0])) if spread else [None] * count
        yield Shown(title, count, lambda i: Pair(*view(i), None, spreads[i]), modality == "CT")


def _of_images(
    title: str, files: list[File], paths: list[Paths], modality: Modality, labels: tuple[str, str]
) -> Shown:
    lock = threading.Lock()

    @lru_cache(maxsize=3)
    def opened(path: Path) -> DicomImage | VolumeImage:
        return VolumeImage(path, modality) if is_volume(files[0]) else DicomImage(path)

    frames = []
    ordered = sorted(zip(files, paths, strict=True), key=lambda each: _depth_mm(each[0]))
    for file, its in ordered:
        count = file.shape[0] if isinstance(file, Header) else len(opened(its[0]))
        frames += [(its, frame) for frame in range(count)]

    def pair(index: int) -> Pair:
        with lock:
            before, after, *spread = (
                opened(path).frame(frames[index][1]) for path in frames[index][0]
            )
        pixel_mm = before.spacing_mm if modality == "CT" else None
        return Pair(before.hu, after.hu, pixel_mm, spread[0].hu if spread else None)

    return Shown(title, len(frames), pair, modality == "CT", labels)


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
