"""Run a pipeline over a file or a folder. Every command that writes images comes through here."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ctqfm.devices import plain_torch
from ctqfm.engine.guards import require_writable
from ctqfm.engine.pipeline import Pipeline, Stage
from ctqfm.engine.plan import Plan
from ctqfm.engine.record import open_record
from ctqfm.engine.run import Outcome, Threads, Workers, find_inputs, run, survey
from ctqfm.errors import InputError, UsageError
from ctqfm.formats.search import Found
from ctqfm.formats.source import Source
from ctqfm.jobs.summaries import Summaries, drop_summaries
from ctqfm.progress import Track, untracked


@plain_torch()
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
    with prepared(pipeline, source, output, device, scheduler, track) as (plan, found, workers):
        summaries = Summaries.of(plan, report, overwrite)
        found.require_some()
        with open_record(plan.folder, to_write=False) as record:
            if plan.folder and not record.stages:
                # Checked before the record is made, so that a refused run leaves nothing behind.
                require_writable(plan.folder)
                survey(plan, found, record, overwrite)
        with open_record(plan.folder, to_write=True) as record:
            outcome = run(plan, found, record, overwrite, workers, _score, track)
            if outcome.written or outcome.kept:
                outcome.mean_scores = summaries.write(found, record)
                outcome.outputs += summaries.paths
            elif not found.failed:
                raise found.nothing_to_do()
    return outcome


@contextmanager
def prepared(
    pipeline: Pipeline | str | Path,
    source: str | Path,
    output: str | Path | None,
    device: str | None,
    scheduler: str | None,
    track: Track,
) -> Iterator[tuple[Plan, Found, Workers]]:
    """The plan, the input files and who is to work on them. Nothing is written."""
    for path in (source, output or "", "" if isinstance(pipeline, Pipeline) else pipeline):
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"expected a path, not {type(path).__name__}")
    if not isinstance(pipeline, Pipeline):
        from ctqfm.engine.pipeline_file import read_pipeline  # it imports every kind of step

        if output is None:
            raise UsageError("a pipeline needs an output folder")
        pipeline, output = read_pipeline(pipeline), f"{output}/"
    with _workers(scheduler) as workers:
        arithmetic = workers.arithmetic(device)
        plan = Plan.of(pipeline, Path(source), output, arithmetic)
        if scheduler and not plan.is_folder:
            raise UsageError("a scheduler needs a folder as the output")
        found = find_inputs(plan, pipeline.select, Path(source), track)
        drop_summaries(found)
        yield plan, found, workers


@contextmanager
def _workers(scheduler: str | None) -> Iterator[Workers]:
    if scheduler:
        from ctqfm.engine.cluster import connected

        with connected(scheduler) as cluster:
            yield cluster
    else:
        yield Threads()


def _score(stage: Stage, source: Source, result: Source) -> list[dict[str, Any]]:
    from ctqfm.jobs.scores import score_stage  # scikit-image is slow to import

    return score_stage(stage, source, result)
