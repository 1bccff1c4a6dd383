"""Run one function over many slices on all the cores."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from typing import TypeVar

import torch

MAX_WORKERS = 16
Job = TypeVar("Job")
Result = TypeVar("Result")
_thread = threading.local()

# glibc keeps freed blocks up to the largest size it has seen freed. Until it has seen one like
# this, it returns each layer's activations to the system, and faults them back in for the next.
# This halves the page faults of denoising, and saves about 5% of its CPU time.
torch.empty(31 * 2**20, dtype=torch.uint8)


def in_parallel(
    function: Callable[[Job], Result], jobs: Iterable[Job], limit: int = MAX_WORKERS
) -> Generator[Result, None, None]:
    """`map`, with a job to each thread and only a few in flight.

    Reading and writing then overlap with arithmetic. The threads share torch's thread count.
    Once the caller stops, as on Ctrl-C, loops nested in `function` stop at their next job.
    """
    stops: tuple[threading.Event, ...] = getattr(_thread, "stops", ())
    cores, jobs = torch.get_num_threads(), _until(stops, jobs)
    first = list(islice(jobs, min(cores, limit, MAX_WORKERS)))
    if len(first) <= 1:
        yield from map(function, chain(first, jobs))
        return
    stop = threading.Event()
    setup = (cores // len(first), (*stops, stop))
    pool = ThreadPoolExecutor(len(first), initializer=_set_up, initargs=setup)
    pending: deque[Future[Result]] = deque()
    try:
        for job in chain(first, jobs):
            pending.append(pool.submit(function, job))
            if len(pending) > 2 * len(first):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


@contextmanager
def on_one_thread(wanted: bool = True) -> Iterator[None]:
    """Sums round differently when threads share them, so this makes a result repeat exactly."""
    cores = torch.get_num_threads()
    if cores == 1 or not wanted:  # setting the count would empty oneDNN's cache
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(cores)


def _until(stops: tuple[threading.Event, ...], jobs: Iterable[Job]) -> Iterator[Job]:
    for job in jobs:
        if any(stop.is_set() for stop in stops):
            raise CancelledError
        yield job


def _set_up(count: int, stops: tuple[threading.Event, ...]) -> None:
    _thread.stops = stops
    # torch sets up a thread's count on first use, which would undo a count set before it.
    torch.get_num_threads()
    torch.set_num_threads(count)
