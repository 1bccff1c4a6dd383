"""Cut runs into chunks with a halo, and do a chunk's work, on a thread or on a Dask worker."""

import math
import os
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import cache, partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ctqfm.engine.isolation import attempt
from ctqfm.engine.ledger import Chunk, Task
from ctqfm.engine.pipeline import Stage
from ctqfm.engine.plan import Plan
from ctqfm.engine.record import Entry, stamp
from ctqfm.errors import InputError, NotApplicable
from ctqfm.formats.format import Reader
from ctqfm.formats.opening import opener, series_in_file
from ctqfm.formats.provenance import Fingerprint, Provenance
from ctqfm.formats.source import Source
from ctqfm.noise import estimate_slice
from ctqfm.series import Series
from ctqfm.steps.step import Result, Step
from ctqfm.workers import in_parallel, on_one_thread

MOST_FILES = 32
"""In a chunk. More would spare little, as the halo is only read, and share work out worse."""

Scorer = Callable[[Stage, Source, Source], list[dict[str, Any]]]
"""From a stage, an input file and its result to the scores that go in the record."""

_VALUES_IN_FLIGHT = 2**26
_MOST_NOTES = 12  # for one file, whose slices may each have their own


def cut(runs: Sequence[Chunk], reach: int, workers: int) -> Iterator[Chunk]:
    """Chunks of about one size, enough of them to keep all the workers busy to the end."""
    total = sum(len(run.tasks) for run in runs)
    size = math.ceil(total / (workers * math.ceil(total / (workers * MOST_FILES)))) if total else 1
    for run in runs:
        for _, group in groupby(enumerate(run.tasks), lambda each: each[1].place - each[0]):
            adjacent = [task for _, task in group]
            for start in range(0, len(adjacent), size):
                tasks = adjacent[start : start + size]
                first = max(tasks[0].place - reach, 0)
                files = run.files[first : tasks[-1].place + reach + 1]
                yield Chunk(files, run.spacing, [replace(t, place=t.place - first) for t in tasks])


def process(
    plan: Plan, stage: Stage, score: Scorer, is_alone: bool, chunk: Chunk
) -> list[tuple[Entry, bool]]:
    """Each task's entry, and whether anything was written. A bad file fails only its own task.

    Sums round differently when threads share them, so each slice keeps to one thread. Only a slow
    step on a file that `is_alone` in its run takes them all, and then its UID says so.
    """
    step, places = stage.step, plan.places(stage)
    opened, settings = opener(chunk.files), cache(step.settings)
    digest = chunk.digests(opened)
    across = Series(
        lambda i: opened(i).slice(0).to(step.device),
        len(chunk.files),
        chunk.spacing,
        chunk.files[0].format.units,
    )

    def fingerprint_of(task: Task) -> Fingerprint:
        wanted = settings(chunk.files[task.place].format.units)
        return chunk.fingerprint(task.place, wanted, step.reach, digest)

    def work(task: Task, outputs: list[list[Path]]) -> dict[str, Any]:
        file, reader, fingerprint = (
            chunk.files[task.place],
            opened(task.place),
            fingerprint_of(task),
        )
        writer, units = step.writer(file.format), file.format.units
        slices = [(across, task.place, 0)] if chunk.spacing else _slices(file, reader, step)
        shares = step.is_slow and (not writer.states_origin or (is_alone and len(slices) == 1))
        images, results = _apply(step, reader, file, slices, task.is_current, shares)
        shortfalls = [result.shortfall for result in results if result.shortfall]
        remark = shortfalls[0] if shortfalls else None
        if shortfalls and len(results) > 1:
            remark = f"{len(shortfalls)} of {len(results)} slices {remark}"
        machine = f"{step.arithmetic.kernels} {torch.get_num_threads() if shares else 1}"
        for stack, derivation, paths in zip(images, step.derivations(units), outputs, strict=False):
            provenance = Provenance(derivation, fingerprint, machine, remark and f"{remark}.")
            writer.write(reader, stack, provenance, paths[0])
        sigmas = [result.sigma_hu for result in results if result.sigma_hu is not None]
        fits = [result.fit for result in results if result.fit]
        worst = max(fits, key=lambda fit: (bool(fit.problem), fit.misfit - fit.noise), default=None)
        notes = dict.fromkeys(note for result in results for note in result.notes)
        result = file.result_at(outputs[0][0].parent, outputs[0][0].name)
        return {
            "fingerprint": str(fingerprint),
            "reason": remark,
            "sigma_hu": round(statistics.median(sigmas), 2) if sigmas else None,
            "fit": asdict(worst) if worst else None,
            "notes": [*notes][:_MOST_NOTES],
            "scores": score(stage, task.original, result) if stage.windows else [],
        }

    def entry(task: Task) -> tuple[Entry, bool]:
        file = chunk.files[task.place]
        outputs = plan.outputs(stage, places, file)
        named = {os.path.relpath(path, plan.output): path for path in chain(*outputs)}
        before = {name: stamp(path) for name, path in named.items()}
        outcome = attempt(partial(work, task, outputs))
        stamps: dict[str, str | None] = {
            name: now for name, path in named.items() if (now := stamp(path))
        }
        known = Entry(file.name, "done", stage.name, source=task.state, outputs=stamps)
        if not isinstance(outcome, InputError):
            return replace(known, **outcome), not task.is_current
        # What a failure leaves behind is still this run's, and the next may replace it.
        left = str(fingerprint_of(task)) if stamps.items() - before.items() else None
        return replace(
            known,
            status="skipped" if isinstance(outcome, NotApplicable) else "failed",
            reason=str(outcome),
            fingerprint=left,
            traceback=getattr(outcome, "traceback", None),
        ), False

    with on_one_thread(chunk.spacing is not None):
        # As a loop of `in_parallel`, it stops at the next file on Ctrl-C.
        return list(in_parallel(entry, chunk.tasks, limit=1))


def _slices(file: Source, reader: Reader, step: Step) -> list[tuple[Series, int, int]]:
    """For each slice of a file: its series, its index in that, and its index in the file."""
    runs = series_in_file(file, reader, step.device)
    return [(series, *each) for series, indices in runs for each in enumerate(indices)]


def _apply(
    step: Step,
    reader: Reader,
    file: Source,
    slices: list[tuple[Series, int, int]],
    only_measure: bool,
    shares_threads: bool,
) -> tuple[list[np.ndarray], list[Result]]:
    """A stack of encoded results for each derivation, and each slice's other findings."""
    writer = step.writer(file.format)

    def one(job: tuple[Series, int, int]) -> tuple[list[np.ndarray], Result]:
        series, place, index = job
        with on_one_thread(not shares_threads):
            result = Result([]) if only_measure else step.apply(series, place)
            if result.sigma_hu is None and series.units == "HU":
                result = result._replace(sigma_hu=estimate_slice(series[place]).sigma_hu)
        encoded = [writer.encode(reader, index, each.cpu().numpy()) for each in result.images]
        return encoded, result._replace(images=[])

    stacks: list[np.ndarray] = []
    results = []
    at_once = max(_VALUES_IN_FLIGHT // math.prod(reader.shape[1:]), 1)
    for (_, _, index), (images, result) in zip(
        slices, in_parallel(one, slices, at_once), strict=True
    ):
        stacks = stacks or [np.empty((len(reader), *each.shape), each.dtype) for each in images]
        for stack, image in zip(stacks, images, strict=True):
            stack[index] = image
        results.append(result)
    return stacks, results
