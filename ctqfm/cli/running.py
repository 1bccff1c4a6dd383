"""The command that runs a pipeline, and the way into the engine for all that write images."""

import time
from collections import Counter
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ctqfm.cli import options
from ctqfm.cli.output import SCORE_HEADING, account_for, printable, say, score_row, track

if TYPE_CHECKING:
    from ctqfm.batch.pipeline import Pipeline
    from ctqfm.batch.survey import Survey


@click.command(name="run", cls=options.ReportingCommand)
@click.argument("pipeline", type=options.PATH)
@options.source
@click.option("-o", "--output", required=True, type=options.PATH, help="Output folder.")
@options.of_the_engine
def run_file(pipeline: Path, **given: Any) -> int:
    """Take the images in INPUT through the steps of a YAML PIPELINE."""
    return _run(pipeline, **given)


def run_recipe(kind: type, given: dict[str, Any]) -> int:
    """Run a one-stage pipeline. The options that the recipe has no field for go to the engine."""
    from ctqfm.batch.pipeline import Pipeline, Stage

    settings = {field.name: given.pop(field.name) for field in fields(kind)}
    recipe = kind(**{name: value for name, value in settings.items() if value is not None})
    return _run(Pipeline((Stage(recipe),), seed=given.pop("seed", 0)), **given)


def _run(
    pipeline: "Pipeline | Path", source: Path, output: str | None, dry_run: bool, **engine: Any
) -> int:
    from ctqfm.batch.engine import run_pipeline, surveyed

    if dry_run:
        with surveyed(pipeline, source, output, track=track) as survey:
            return _list_series(survey, engine["overwrite"])
    start = time.monotonic()
    outcome = run_pipeline(pipeline, source, output, track=track, **engine)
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
        say(
            f"{outcome.stale} files made with other settings were not replaced, and are still there"
        )
    for path in outcome.outputs:
        click.echo(printable(path))
    if outcome.mean_scores:
        click.echo(SCORE_HEADING)
    for row in outcome.mean_scores:
        click.echo(
            score_row(row, f"{row['stage']} in {row['window']}, mean of {row['images']}".strip())
        )
    return status


def _list_series(survey: "Survey", overwrite: bool) -> int:
    """A line for each series and what would become of it. It fails where the run would refuse."""
    found, plan, pending = survey.found, survey.plan, {file.name for file in survey.pending}
    stages = plan.verb + (f" in {len(plan.nodes)} stages" if len(plan.nodes) > 1 else "")
    files = [
        (f, f"would be {stages}" if f.name in pending else "already done") for f in found.files
    ]
    files += [(file, f"skipped: {found.skipped[file.path]}") for file in found.set_aside]
    counts = Counter((file.series, action) for file, action in files)
    firsts = {(file.series, action): file for file, action in reversed(files)}
    for (series, action), count in counts.items():
        click.echo(printable(f"{count:6}  {firsts[series, action].summary}  {action}"))
    status = account_for(found)
    found.require_some()
    survey.check(overwrite)
    places = ", ".join(map(str, plan.places(found.files[0]))) if found.files else "nowhere"
    say(f"dry run: {len(pending)} files would be {plan.verb}, into {places}")
    return status
