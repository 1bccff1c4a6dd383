"""Run a pipeline over a file or a folder. Every command that writes images comes through here."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ctqfm.batch.guards import require_writable
from ctqfm.batch.isolation import side_by_side
from ctqfm.batch.job import Job, process, started
from ctqfm.batch.pipeline import Pipeline
from ctqfm.batch.plan import Plan
from ctqfm.batch.record import Entry, Status, open_record
from ctqfm.batch.summaries import Summaries
from ctqfm.batch.survey import Survey, find_inputs
from ctqfm.devices import choose_device
from ctqfm.errors import UsageError
from ctqfm.io.atomic import clear_partials
from ctqfm.io.files import RECORD_NAME
from ctqfm.io.search import Found
from ctqfm.progress import Track, untracked
from ctqfm.version import VERSION


@dataclass
class Outcome:
    """What a run did. `found.skipped` and `found.failed` give the reason for each other file.

    Attributes:
        kept: files whose results an earlier run with the same settings had written.
        stale: results of other settings that `overwrite` did not replace.
        outputs: the folders or files that hold the results, and then any table and report.
        mean_scores: for each stage and window that is scored.
    """

    found: Found
    verb: str
    written: int = 0
    kept: int = 0
    stale: int = 0
    record: Path | None = None
    outputs: list[Path] = field(default_factory=list)
    mean_scores: list[dict[str, Any]] = field(default_factory=list)


def run_pipeline(
    pipeline: Pipeline | str | Path,
    source: str | Path,
    output: str | Path | None,
    *,
    device: str | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    report: bool | str | Path = False,
    track: Track = untracked,
) -> Outcome:
    """Take every image under `source` through a pipeline, or through the one in a YAML file.

    A file that fails does not stop the rest, and the same call finishes a run that was stopped.

    Args:
        scheduler: the address of a dask.distributed scheduler whose workers do the work.
        report: whether to write an HTML report, or where to.
    """
    plan = _plan(pipeline, source, output, "cpu" if scheduler else device)
    folder = plan.output.path if plan.output.is_folder else None
    if scheduler and not folder:
        raise UsageError("a scheduler needs a folder as the output")
    summaries = Summaries.of(plan, report, overwrite)
    found = _find(plan, Path(source), summaries, track)
    found.require_some()
    with open_record(folder, to_write=False) as record:
        if folder and not record.settings:
            # Checked before the record is made, so that a refused run leaves nothing behind.
            require_writable(folder)
            Survey.of(plan, found, record).check(overwrite)
    with open_record(folder, to_write=True) as record:
        survey = Survey.of(plan, found, record)
        folders = survey.check(overwrite)
        for each in folders if record.was_cut_short else ():
            clear_partials(each)
        had_other = any(plan.settings.get(name) != old for name, old in record.settings.items())
        record.note(
            "run",
            version=VERSION,
            time=_now(),
            input=str(Path(source).absolute()),
            stages=plan.settings,
        )
        outcome = _work(survey, overwrite, scheduler, device, track)
        outcome.stale = _stale(survey) if had_other else 0
        outcome.record = folder and folder / RECORD_NAME
        counts = {"skipped": len(found.skipped), "failed": len(found.failed)}
        record.note("end", time=_now(), written=outcome.written, kept=outcome.kept, **counts)
        if not (outcome.written or outcome.kept or found.failed):
            raise found.nothing_to_do()
        if outcome.written or outcome.kept:
            outcome.outputs = plan.places(found.files[0])
            outcome.mean_scores = summaries.write(found, record)
            outcome.outputs += summaries.paths
    return outcome


@contextmanager
def surveyed(
    pipeline: Pipeline | str | Path,
    source: str | Path,
    output: str | Path | None,
    *,
    track: Track = untracked,
) -> Iterator[Survey]:
    """Survey the input and write nothing."""
    plan = _plan(pipeline, source, output, "cpu")
    found = _find(plan, Path(source), Summaries.of(plan, False, True), track)
    with open_record(plan.output.path if plan.output.is_folder else None, to_write=False) as record:
        yield Survey.of(plan, found, record)


def _plan(
    pipeline: Pipeline | str | Path,
    source: str | Path,
    output: str | Path | None,
    device: str | None,
) -> Plan:
    if not isinstance(pipeline, Pipeline):
        from ctqfm.batch.pipeline_file import read_pipeline  # it imports every kind of step

        if output is None:
            raise UsageError("a pipeline needs an output folder")
        pipeline, output = read_pipeline(pipeline), f"{output}/"
    return Plan.of(pipeline, Path(source), output, choose_device(device))


def _find(plan: Plan, source: Path, summaries: Summaries, track: Track) -> Found:
    with open_record(plan.output.path if plan.output.is_folder else None, to_write=False) as record:
        found = find_inputs(plan, source, record, track)
    summaries.drop_from(found)
    return found


def _work(
    survey: Survey, overwrite: bool, scheduler: str | None, device: str | None, track: Track
) -> Outcome:
    plan, found, record = survey.plan, survey.found, survey.record
    unprocessed: dict[Status, dict[Path, str]] = {"skipped": found.skipped, "failed": found.failed}
    count = len(found.images) + len(found.others)
    outcome = Outcome(found, plan.verb, kept=count - len(survey.pending))
    for status, files in unprocessed.items():
        for path, reason in files.items():
            earlier = record.get(name := found.name(path))
            record.add(Entry(name, status, reason, outputs=earlier.outputs if earlier else {}))

    def jobs() -> Iterator[Job]:
        for file in survey.pending:
            job = Job(file, survey.source(file), overwrite, alone=count == 1)
            if plan.nodes[0].step.converts(file) or len(plan.targets(file)) > len(plan.nodes):
                record.add(started(plan, job))
            yield job

    if scheduler and survey.pending:
        from ctqfm.batch.cluster import on_cluster

        results = on_cluster(scheduler, plan, jobs(), device)
    else:
        results = side_by_side(lambda job: process(plan, job), jobs(), lambda job: job.file)
    top = found.root if found.root.is_dir() else found.root.parent
    with closing(results):
        for entry, is_new in track(results, len(survey.pending), "processing"):
            record.add(entry)
            if entry.status == "done":
                outcome.written += is_new
                outcome.kept += not is_new
            else:
                unprocessed[entry.status][top / entry.path] = entry.reason
    return outcome


def _stale(survey: Survey) -> int:
    done = {file.name for file in survey.found.files if file.path not in survey.found.failed}
    top = survey.plan.output.path
    return sum(
        (top / name).exists() for e in survey.record if e.path not in done for name in e.outputs
    )


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
