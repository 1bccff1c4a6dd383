"""The command that runs a pipeline, and the way into the engine for all that write images."""

import time
from collections import Counter
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ctqfm.cli import options
from ctqfm.cli.output import (
    SCORE_HEADING,
    account_for,
    list_by_reason,
    printable,
    say,
    score_row,
    track,
)

if TYPE_CHECKING:
    from ctqfm.engine.pipeline import Pipeline
    from ctqfm.engine.plan import Plan
    from ctqfm.formats.search import Found


@click.command(name="run", cls=options.ReportingCommand)
@click.argument("pipeline", type=options.PATH)
@options.source
@click.option("-o", "--output", required=True, type=options.PATH, help="Output folder.")
@options.of_the_engine
def run_file(pipeline: Path, **given: Any) -> int:
    """Take the images in INPUT through the steps of a YAML PIPELINE."""
    return _run(pipeline, **given)


def run_step(kind: type, given: dict[str, Any]) -> int:
    """Run a one-stage pipeline. The options that the step has no field for go to the engine."""
    from ctqfm.engine.pipeline import Pipeline, Stage

    settings = {field.name: given.pop(field.name, None) for field in fields(kind)}
    step = kind(**{name: value for name, value in settings.items() if value is not None})
    return _run(Pipeline((Stage(step),), seed=step.seed), **given)


def _run(
    pipeline: "Pipeline | Path", source: Path, output: str | None, dry_run: bool, **engine: Any
) -> int:
    from ctqfm.jobs.running import prepared, run_pipeline

    if dry_run:
        where = engine["device"], engine["scheduler"]
        with prepared(pipeline, source, output, *where, track) as (plan, found, _):
            return _list_series(plan, found, engine["overwrite"])
    start = time.monotonic()
    outcome = run_pipeline(pipeline, source, output, track=track, **engine)
    for path, findings in outcome.findings.items():
        for line in findings:
            say(f"{path}: {line}")
    list_by_reason("written", outcome.remarks)
    status = account_for(outcome.found)
    if outcome.written or outcome.kept or len(outcome.found.failed) > 1:
        counts = {
            "already there": outcome.kept,
            "skipped": len(outcome.found.skipped),
            "failed": len(outcome.found.failed),
        }
        rest = "".join(f", {count} {name}" for name, count in counts.items() if count)
        say(f"{outcome.written} {outcome.verb}{rest}, in {time.monotonic() - start:.1f} s")
    if outcome.record and (outcome.found.skipped or status):
        say(f"every file is listed in {outcome.record}")
    if outcome.stale:
        say(f"{outcome.stale} files of earlier runs were not replaced, and are still there")
    for path in outcome.outputs:
        click.echo(printable(path))
    if outcome.mean_scores:
        click.echo(SCORE_HEADING)
    for row in outcome.mean_scores:
        click.echo(
            score_row(row, f"{row['stage']} in {row['window']}, mean of {row['images']}".strip())
        )
    return status


def _list_series(plan: "Plan", found: "Found", overwrite: bool) -> int:
    """A line for each series and what would become of it. It fails where the run would refuse."""
    from ctqfm.engine.ledger import Ledger
    from ctqfm.engine.record import open_record
    from ctqfm.engine.run import outputs_of, survey

    with open_record(plan.folder, to_write=False) as record:
        ledger = Ledger(plan, record, overwrite)
        runs = (run for stage in plan.stages for run in ledger.pending(stage, found.sources))
        pending = {t.original.name for run in runs for t in run.tasks if not t.is_current}
        stages = plan.verb + (f" in {len(plan.stages)} stages" if len(plan.stages) > 1 else "")
        files = [
            (f, f"would be {stages}" if f.name in pending else "already done")
            for f in found.sources
        ]
        files += [(file, f"skipped: {found.skipped[file.path]}") for file in found.set_aside]
        counts = Counter((file.series, action) for file, action in files)
        firsts = {(file.series, action): file for file, action in reversed(files)}
        for (series, action), count in counts.items():
            click.echo(printable(f"{count:6}  {firsts[series, action].summary}  {action}"))
        status = account_for(found)
        found.require_some()
        survey(plan, found, record, overwrite)
    places = ", ".join(map(str, outputs_of(plan, found.sources[0]))) if found.sources else "nowhere"
    say(f"dry run: {len(pending)} files would be {plan.verb}, into {places}")
    return status
