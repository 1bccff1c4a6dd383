"""Hand a run's chunks to dask.distributed workers that share its storage."""

import logging
import os
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import portalocker
import torch

from ctqfm.devices import Arithmetic, sums_bytes_exactly
from ctqfm.engine.chunks import Scorer, process
from ctqfm.engine.ledger import Chunk
from ctqfm.engine.pipeline import Stage
from ctqfm.engine.plan import Plan
from ctqfm.engine.record import Entry
from ctqfm.engine.run import Done
from ctqfm.errors import DiskFull, InputError, UsageError
from ctqfm.formats.source import RECORD_NAME, Source
from ctqfm.steps.step import Step
from ctqfm.workers import on_one_thread

_CONNECT_SECONDS = 20
_QUEUED = 512
_LEAST_THREADS = 8  # workers may still be joining when the chunks are cut
_STEP_LOCK = threading.Lock()
_claims: list[BinaryIO] = []


@contextmanager
def connected(address: str) -> Iterator["Cluster"]:
    try:
        import distributed
    except ImportError as error:
        raise UsageError('a scheduler needs Dask: pip install ".[cluster]"') from error
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    # Dask would log tracebacks for what is reported here in a line.
    with distributed.utils.silence_logging_cmgr(logging.CRITICAL), client:
        yield Cluster(client)


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client

    def arithmetic(self, device: str | None) -> Arithmetic:
        """That of the first worker to answer. The others must then do as it does.

        Any CPU can emulate bfloat16, but 8-bit integers are used only if every worker has them.
        """
        chosen = _result(self._client.submit(Arithmetic.choose, device, pure=False)).allowed()
        answers = self._client.run(sums_bytes_exactly, on_error="ignore").values()
        return chosen if all(answers) else replace(chosen, integers=False)

    def count(self) -> int:
        return max(sum(self._client.nthreads().values()), _LEAST_THREADS)

    def process(
        self, plan: Plan, stage: Stage, score: Scorer, is_alone: bool, chunks: Iterator[Chunk]
    ) -> Done:
        """Chunks' entries as they finish. A lost worker's chunks go to the others."""
        import distributed

        files = {name: path.absolute() for name, path in stage.step.named_files.items()}
        sent = replace(stage, step=replace(stage.step, **files))  # type: ignore[arg-type]
        job = (Plan((), plan.output.absolute(), True), sent, stage.step.settings(), score)
        running, waiting = distributed.as_completed(loop=self._client.loop), {}

        def submit(some: Iterator[Chunk]) -> None:
            for chunk in some:
                future = self._client.submit(_task, *job, _absolute(chunk), pure=False)
                waiting[future.key] = chunk
                running.add(future)

        submit(islice(chunks, _QUEUED))
        for future in running:
            chunk = waiting.pop(future.key)
            try:
                yield _result(future)
            except distributed.KilledWorker:
                # One file may be the cause, so the others get a chance by themselves.
                if len(chunk.tasks) > 1:
                    submit(replace(chunk, tasks=[task]) for task in chunk.tasks)
                else:
                    name = chunk.files[chunk.tasks[0].place].name
                    yield [
                        (Entry(name, "failed", stage.name, "every worker that took it died"), False)
                    ]
            submit(islice(chunks, 1))


def _result(future: Any) -> Any:
    import distributed

    try:
        return future.result()
    except (InputError, DiskFull, distributed.KilledWorker):
        raise
    except Exception as error:
        if future.cancelled():
            raise InputError(
                "the scheduler was lost; run the same command again to finish"
            ) from error
        raise InputError(f"a worker could not start on the work: {error!r}") from error


def _absolute(chunk: Chunk) -> Chunk:
    def moved(source: Source) -> Source:
        return replace(source, folder=source.folder.absolute())

    tasks = [replace(task, original=moved(task.original)) for task in chunk.tasks]
    return Chunk([*map(moved, chunk.files)], chunk.spacing, tasks)


def _task(
    plan: Plan, stage: Stage, settings: str, score: Scorer, chunk: Chunk
) -> list[tuple[Entry, bool]]:
    with _STEP_LOCK:
        stage = replace(stage, step=_own_step(stage.step, settings))
    if not (plan.output / RECORD_NAME).exists():
        raise InputError(f"a worker cannot see {plan.output}; it must be on shared storage")
    # The worker's threads are the parallelism.
    with on_one_thread():
        return process(plan, stage, score, False, chunk)


@lru_cache(maxsize=4)
def _own_step(step: Step, settings: str) -> Step:
    """Made once in each worker, so each model is loaded once."""
    warnings.filterwarnings("ignore", module="pydicom")  # its notes quote patient data
    device = Arithmetic.choose(step.arithmetic.device).device
    if device == "cuda":
        step = replace(step, arithmetic=replace(step.arithmetic, device=f"cuda:{own_gpu()}"))
    if step.settings() != settings:
        raise InputError("a worker has another release of ctqfm, or other model or geometry files")
    return step


@cache
def own_gpu() -> int:
    """The first GPU that no other worker on this machine has claimed. Spare workers share."""
    count = torch.cuda.device_count()
    for index in range(count):
        name = f"ctqfm-{torch.cuda.get_device_properties(index).uuid}.lock"
        with suppress(OSError, portalocker.LockException):
            claim = (Path(tempfile.gettempdir()) / name).open("ab")
            _claims.append(claim)
            portalocker.lock(claim, portalocker.LOCK_EX | portalocker.LOCK_NB)
            return index
    return os.getpid() % count
