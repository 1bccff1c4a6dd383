"""Gather what a run's or a comparison's report shows, from the files on disk and the record."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ctqfm.defaults import SCORE_COLUMNS
from ctqfm.engine.pipeline import Stage
from ctqfm.engine.plan import Plan
from ctqfm.engine.record import Record
from ctqfm.formats.search import Found
from ctqfm.formats.source import Source
from ctqfm.jobs.scores import Row, intervals_of
from ctqfm.quality import Window
from ctqfm.quality.page import element, table
from ctqfm.viewer import words
from ctqfm.viewer.images import as_spread
from ctqfm.viewer.listing import Listed, Opened, Pairing, image_number, list_series
from ctqfm.viewer.report import MAX_ROWS, write_report
from ctqfm.viewer.survey import Candidate

_HEADINGS = {
    "psnr_db": "PSNR dB",
    "ssim": "SSIM",
    "rmse_hu": "RMSE",
    "bias_hu": "Bias",
    "vif": "VIF",
    "detectability": "d' over the reference's",
}
_MOST_FINDINGS = 8


def write_run_report(
    plan: Plan, found: Found, done: list[Source], record: Record, means: list[Row], path: Path
) -> None:
    """Stages are shown by their number and settings, since their names can come from paths."""
    candidates, settings = [], []
    for number, stage in enumerate(plan.stages, 1):
        for units in dict.fromkeys(source.format.units for source in done):
            made, step = stage.step.derivations(units)[0], stage.step
            settings.append([number, _parent(stage), made.description])
            files = [
                file
                for file in done
                if file.format.units == units and step.writer(file.format) is file.format
            ]
            pairing = Pairing(
                partial(_open_stage, plan, stage),
                words.of_step(made.step, units),
                str(number) * bool(stage.name),
                made.label,
                step.preview,
            )
            shows_noise = units == "HU" and made.step == "denoise"
            candidates += [
                _of_run(listed, stage, record, shows_noise)
                for listed in list_series(files, pairing)
            ]
    numbers = {stage.name: number for number, stage in enumerate(plan.stages, 1)}
    notes = [
        element("h2", "Settings"),
        table([["Stage", "Works on", "Method"], *settings]),
        *_scores("Scores", "Stage", [(numbers[row["stage"]], row) for row in means]),
        *_counts(found, len(done)),
    ]
    needs_source = not plan.is_folder and done[0].format.units not in words.DIRECT_METHODS
    command = f"ctqfm view {'INPUT ' * needs_source}OUTPUT"
    write_report("ctqfm report", candidates, command, notes, path)


def write_comparison_report(
    references: dict[Source, Source], found: Found, rows: list[Row], path: Path
) -> None:
    """`references` is each test image's. `rows` begins with their scores, in the same order."""
    tests = {reference: test for test, reference in references.items()}
    scores = dict(zip(references.values(), rows, strict=False))
    window, in_hu = Window.named(rows[0]["window"]), next(iter(tests)).format.units == "HU"

    def opens(reference: Source) -> Opened:
        before, after = (each.format.open(each) for each in (reference, tests[reference]))
        return Opened(reference.format.units, before, after)

    psnr_db = {file: row["psnr_db"] for file, row in scores.items() if row["psnr_db"] is not None}
    series = list_series(tests, Pairing(opens, words.SCORED))
    keys = {file: listed.key for listed in series for file in listed.files}
    by_number = {row["series"]: keys[file].partition(".")[0] for file, row in scores.items()}
    means = [(by_number.get(row["series"], "All"), row) for row in rows[len(scores) :]]
    images = [
        (_image_name(keys[file], file), scores[file])
        for file in sorted(scores, key=lambda file: psnr_db.get(file, math.inf))
    ]
    notes = [
        *_scores("Scores", "Series", means[-1:] + means[:-1] * (len(means) > 2), in_hu),
        *_scores("Scores by image, the worst first", "Image", images, in_hu),
        *_counts(found, len(references)),
    ]
    candidates = [Candidate(each, psnr_db, window) for each in series]
    write_report("ctqfm evaluation", candidates, "ctqfm view REFERENCE TEST", notes, path)


def _parent(stage: Stage) -> str:
    return "the input" if stage.parent is None else f"stage {stage.parent + 1}"


def _open_stage(plan: Plan, stage: Stage, source: Source) -> Opened:
    before, outputs = plan.input_of(stage, source), plan.outputs(stage, plan.places(stage), source)
    after, *spread = [
        source.format.open_result(kind, paths[0])
        for kind, paths in zip((source, as_spread(source)), outputs, strict=False)
    ]
    return Opened(source.format.units, before.format.open(before), after, next(iter(spread), None))


def _of_run(listed: Listed, stage: Stage, record: Record, shows_noise: bool) -> Candidate:
    entries = {file: entry for file in listed.files if (entry := record.get(file.name, stage.name))}
    psnr_db = {
        file: score
        for file, entry in entries.items()
        if entry.scores and (score := entry.scores[0]["psnr_db"]) is not None
    }
    remarks = Counter(entry.reason for entry in entries.values() if entry.reason)
    lines = remarks + Counter(line for entry in entries.values() for line in entry.findings)
    findings = [
        line + f" ({count} of {len(entries)} files)" * (len(entries) > 1)
        for line, count in [*lines.items()][:_MOST_FINDINGS]
    ]
    is_doubtful = bool(remarks) or any(e.fit and e.fit["problem"] for e in entries.values())
    return Candidate(listed, psnr_db, None, findings, is_doubtful, shows_noise)


def _scores(
    title: str, label: str, rows: Sequence[tuple[object, Row]], in_hu: bool = True
) -> list[str]:
    known = [key for key in SCORE_COLUMNS if any(row.get(key) is not None for _, row in rows)]
    names = [_HEADINGS[key] + " HU" * (in_hu and key.endswith("_hu")) for key in known]
    lines = [
        [name, row["images"], row["window"], *(_score(row, key, in_hu) for key in known)]
        for name, row in rows[:MAX_ROWS]
    ]
    parts = [element("h2", title), table([[label, "Images", "Window", *names], *lines])]
    if any(any(intervals_of(row).values()) for _, row in rows):
        parts.append(element("p", "In brackets are the 95% intervals of the means."))
    if len(rows) > MAX_ROWS:
        parts.append(element("p", f"{len(rows) - MAX_ROWS} more rows are left out."))
    return parts if rows else []


def _score(row: Row, key: str, in_hu: bool) -> str:
    """A line may break before the interval, but not at a sign."""
    if row.get(key) is None:
        return ""
    form = "z.2f" if in_hu and key.endswith("_hu") else "#.4g"
    mean, *ends = (f"{each:{form}}" for each in (row[key], *(intervals_of(row)[key] or ())))
    interval = " ({}\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}{})".format(*ends) if ends else ""
    return (mean + interval).replace("-", "\N{MINUS SIGN}")


def _image_name(key: str, file: Source) -> str:
    return key if (number := image_number(file)) is None else f"{key}, image {number}"


def _counts(found: Found, done: int) -> list[str]:
    """A failure's reason may name a path, so failures are only counted."""
    rows = [
        [done, "done"],
        *([count, f"skipped: {why}"] for why, count in Counter(found.skipped.values()).items()),
        [len(found.failed), "failed"],
    ]
    return [element("h2", "Files"), table([["Files", "Result"], *rows])]
