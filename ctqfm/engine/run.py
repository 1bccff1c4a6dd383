"""Take the files that were found through a plan, one stage after another."""

import os
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

import torch

from ctqfm.devices import Arithmetic
from ctqfm.engine.chunks import Scorer, cut, process
from ctqfm.engine.guards import check_targets, drop_own_results, other_results, recorded_results
from ctqfm.engine.isolation import side_by_side
from ctqfm.engine.ledger import Chunk, Ledger
from ctqfm.engine.pipeline import Selection, Stage
from ctqfm.engine.plan import Plan
from ctqfm.engine.record import Entry, Record, Status, open_record
from ctqfm.formats.search import Found, find_sources
from ctqfm.formats.source import RECORD_NAME, Source
from ctqfm.io.atomic import clear_partials
from ctqfm.progress import Track
from ctqfm.version import VERSION
from ctqfm.workers import MAX_WORKERS

Done = Generator[list[tuple[Entry, bool]], None, None]


class Workers(Protocol):
    """Where chunks are worked on: this machine's threads, or a cluster."""

    def arithmetic(self, device: str | None) -> Arithmetic: ...

    def count(self) -> int: ...

    def process(
        self, plan: Plan, stage: Stage, score: Scorer, is_alone: bool, chunks: Iterator[Chunk]
    ) -> Done: ...


class Threads:
    def arithmetic(self, device: str | None) -> Arithmetic:
        return Arithmetic.choose(device)

    def count(self) -> int:
        return min(torch.get_num_threads(), MAX_WORKERS)

    def process(
        self, plan: Plan, stage: Stage, score: Scorer, is_alone: bool, chunks: Iterator[Chunk]
    ) -> Done:
        work = partial(process, plan, stage, score, is_alone)
        return side_by_side(work, chunks, lambda chunk: chunk.files[0])


@dataclass
class Outcome:
    """What a run did. `found.skipped` and `found.failed` give the reason for each other file.

    Attributes:
        kept: files whose results an earlier run with the same settings had written.
        stale: earlier results that are still there, though their source is gone or was not done.
        remarks: what the user must know of files that are done, as that one could not be denoised.
        findings: for each file of measured data, its fit and what was found or assumed.
        outputs: the folders or files that hold the results, and then any table and report.
        mean_scores: for each stage and window that is scored.
    """

    found: Found
    verb: str
    written: int = 0
    kept: int = 0
    stale: int = 0
    record: Path | None = None
    remarks: dict[Path, str] = field(default_factory=dict)
    findings: dict[Path, list[str]] = field(default_factory=dict)
    outputs: list[Path] = field(default_factory=list)
    mean_scores: list[dict[str, Any]] = field(default_factory=list)


def find_inputs(plan: Plan, select: Selection, source: Path, track: Track) -> Found:
    with open_record(plan.folder, to_write=False) as record:
        ignore = recorded_results(plan, source, record)
    found = find_sources(source, plan.formats, ignore=ignore, track=track)
    drop_own_results(plan, found)
    found.skip(lambda each: plan.stages[0].step.reason_to_skip(each.made_by_us))
    found.skip(select.reason_to_skip)
    return found


def survey(
    plan: Plan, found: Found, record: Record, overwrite: bool
) -> tuple[list[list[Chunk]], set[Path]]:
    """Each stage's work and the folders that it writes to, or the reason to refuse it all."""
    ledger = Ledger(plan, record, overwrite)
    ledger.require_unmixed(partial(other_results, found))
    work = [[*ledger.pending(stage, found.sources)] for stage in plan.stages]
    pending = (
        (stage, task.original)
        for stage, runs in zip(plan.stages, work, strict=True)
        for each in runs
        for task in each.tasks
    )
    folders = check_targets(plan, found, pending)
    if ledger.refusal:
        raise ledger.refusal
    return work, folders


def run(
    plan: Plan,
    found: Found,
    record: Record,
    overwrite: bool,
    workers: Workers,
    score: Scorer,
    track: Track,
) -> Outcome:
    """A file that fails does not stop the rest. The same call finishes a stopped run."""
    work, folders = survey(plan, found, record, overwrite)
    for folder in folders if record.was_cut_short else ():
        clear_partials(folder)
    # Results of another input may share the folder, and are no leftovers.
    replaces_all = overwrite or record.input == str(found.root.absolute())
    stages = {stage.name: _described(stage, found) for stage in plan.stages}
    record.note(
        "run", version=VERSION, time=_now(), input=str(found.root.absolute()), stages=stages
    )
    unprocessed: dict[Status, dict[Path, str]] = {"skipped": found.skipped, "failed": found.failed}
    for status, files in unprocessed.items():
        for path, reason in files.items():
            earlier = record.get(found.name(path)) or Entry(found.name(path), status)
            record.add(replace(earlier, status=status, reason=reason, sigma_hu=None, scores=[]))
    ledger = Ledger(plan, record, overwrite)
    written: set[str] = set()
    lost: list[set[str]] = []
    for stage, runs in zip(plan.stages, work, strict=True):
        lost.append(set() if stage.parent is None else {*lost[stage.parent]})
        if stage.parent is not None and (written or lost[-1]):
            runs = [*ledger.pending(stage, [s for s in found.sources if s.name not in lost[-1]])]
        chunks = _announced(plan, stage, record, cut(runs, stage.step.reach, workers.count()))
        total, doing = sum(len(each.tasks) for each in runs), f"processing {stage.name}".strip()
        with closing(workers.process(plan, stage, score, len(found.sources) == 1, chunks)) as done:
            for entry, is_new in track(chain.from_iterable(done), total, doing):
                if entry.status == "done" and not is_new:
                    # A result that was only checked keeps what was found when it was made.
                    earlier = record.get(entry.path, entry.stage) or entry
                    entry = replace(entry, fit=earlier.fit, notes=earlier.notes)
                record.add(entry)
                if entry.status != "done":
                    lost[-1].add(entry.path)
                elif is_new:
                    written.add(entry.path)
    outcome = _outcome(plan, found, record, written)
    if replaces_all:
        undone = {found.name(path) for path in (*found.skipped, *found.failed)}
        outcome.stale = len([*ledger.left_over({each.name for each in found.sources} - undone)])
    counts = {"skipped": len(found.skipped), "failed": len(found.failed)}
    record.note("end", time=_now(), written=outcome.written, kept=outcome.kept, **counts)
    return outcome


def _announced(
    plan: Plan, stage: Stage, record: Record, chunks: Iterator[Chunk]
) -> Iterator[Chunk]:
    """Record each result that cannot state its own origin before it is written.

    After a kill, the next run can then tell it from a file of the user's.
    """
    step, places = stage.step, plan.places(stage)
    for chunk in chunks:
        for task in chunk.tasks:
            file = chunk.files[task.place]
            paths = [*chain(*plan.outputs(stage, places, file))]
            if len(paths) > len(places) or not step.writer(file.format).states_origin:
                settings = step.settings(file.format.units)
                made = str(chunk.fingerprint(task.place, settings, step.reach, chunk.digests()))
                outputs = dict.fromkeys(os.path.relpath(path, plan.output) for path in paths)
                record.add(
                    Entry(file.name, "started", stage.name, fingerprint=made, outputs=outputs)
                )
        yield chunk


def _outcome(plan: Plan, found: Found, record: Record, written: set[str]) -> Outcome:
    """Count the files. One that went through several stages gets an entry that sums them up."""
    outcome = Outcome(found, plan.verb, record=plan.folder and plan.folder / RECORD_NAME)
    for source in found.sources:
        entries = [each for stage in plan.stages if (each := record.get(source.name, stage.name))]
        entry = next((each for each in entries if each.status != "done"), entries[0])
        if plan.stages[0].name:
            entry = replace(
                entry,
                stage="",
                reason=entry.reason or next((each.reason for each in entries if each.reason), None),
                outputs={name: at for each in entries for name, at in each.outputs.items()},
                scores=[row for each in entries for row in each.scores if entry.status == "done"],
            )
            record.add(entry)
        outcome.written += entry.status == "done" and source.name in written
        outcome.kept += entry.status == "done" and source.name not in written
        if entry.status == "done" and entry.findings:
            outcome.findings[source.path] = entry.findings
        if entry.reason:
            by_status = {"done": outcome.remarks, "skipped": found.skipped}
            by_status.get(entry.status, found.failed)[source.path] = entry.reason
    if outcome.written or outcome.kept:
        outcome.outputs = outputs_of(plan, found.sources[0])
    return outcome


def outputs_of(plan: Plan, source: Source) -> list[Path]:
    """The folders of results, or a single input file's results."""
    places = [place for stage in plan.stages for place in plan.places(stage)]
    return (
        places if plan.is_folder else [p[0] for p in plan.outputs(plan.stages[0], places, source)]
    )


def _described(stage: Stage, found: Found) -> dict[str, Any]:
    """What the stage does to the kinds of input that were found. It names no file."""
    kinds = dict.fromkeys(source.format.units for source in found.sources)
    return {
        "descriptions": [each.description for k in kinds for each in stage.step.derivations(k)],
        "model": stage.step.model_digest,
        "settings": stage.step.settings(),
    }


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
