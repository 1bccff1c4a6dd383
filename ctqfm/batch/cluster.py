"""Hand a run's files to dask.distributed workers that share its storage."""

import logging
import os
import tempfile
import threading
import warnings
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import portalocker
import torch

from ctqfm.batch.job import Job, process
from ctqfm.batch.pipeline import Pipeline
from ctqfm.batch.plan import Plan
from ctqfm.batch.record import Entry, fingerprint
from ctqfm.devices import choose_device
from ctqfm.errors import DiskFull, InputError, UsageError
from ctqfm.io.files import RECORD_NAME
from ctqfm.workers import on_one_thread

_CONNECT_SECONDS = 20
_QUEUED = 1024
_PLAN_LOCK = threading.Lock()
_claims: list[BinaryIO] = []


def on_cluster(
    address: str, plan: Plan, jobs: Iterator[Job], device: str | None
) -> Generator[tuple[Entry, bool], None, None]:
    """`process` for each job, as they finish. A lost worker's files go to the others."""
    try:
        import distributed
    except ImportError as error:
        raise UsageError('a scheduler needs Dask: pip install ".[cluster]"') from error
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    stages = [replace(stage, recipe=_absolute(stage.recipe)) for stage in plan.pipeline.stages]
    run = (replace(plan.pipeline, stages=tuple(stages)), f"{plan.output.path.absolute()}/", device)
    settings, names = fingerprint([plan.settings]), {}
    # Dask would log tracebacks for what is reported here in a line.
    with distributed.utils.silence_logging_cmgr(logging.CRITICAL), client:
        running = distributed.as_completed(loop=client.loop)

        def submit(count: int) -> None:
            for job in islice(jobs, count):
                sent = replace(job, file=replace(job.file, folder=job.file.folder.absolute()))
                future = client.submit(_task, run, settings, sent, pure=False)
                names[future.key] = job.file.name
                running.add(future)

        submit(_QUEUED)
        for future in running:
            yield _result(future, names.pop(future.key))
            submit(1)


def _result(future: Any, name: str) -> tuple[Entry, bool]:
    import distributed

    if future.cancelled():
        raise InputError("the scheduler was lost; run the same command again to finish")
    try:
        return future.result()
    except distributed.KilledWorker:
        return Entry(name, "failed", "every worker that took it died"), False
    except (InputError, DiskFull):
        raise
    except Exception as error:
        raise InputError(f"a worker could not start on the work: {error!r}") from error


def _absolute(recipe: Any) -> Any:
    paths = {
        key: value.absolute() for key, value in vars(recipe).items() if isinstance(value, Path)
    }
    return replace(recipe, **paths)


def _task(run: tuple[Pipeline, str, str | None], settings: str, job: Job) -> tuple[Entry, bool]:
    with _PLAN_LOCK:
        plan = _worker_plan(*run, settings)
    if not (plan.output.path / RECORD_NAME).exists():
        raise InputError(f"a worker cannot see {plan.output.path}; it must be on shared storage")
    # The worker's threads are the parallelism.
    with on_one_thread():
        return process(plan, job)


@lru_cache(maxsize=2)
def _worker_plan(pipeline: Pipeline, output: str, device: str | None, settings: str) -> Plan:
    """Made once in each worker, so each model is loaded once."""
    warnings.filterwarnings("ignore", module="pydicom")  # its notes quote patient data
    chosen = choose_device(device)
    if chosen.type == "cuda" and chosen.index is None:
        chosen = torch.device("cuda", own_gpu())
    plan = Plan.of(pipeline, Path(), output, chosen)
    if fingerprint([plan.settings]) != settings:
        raise InputError("a worker has another release of ctqfm, or other model or geometry files")
    return plan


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
