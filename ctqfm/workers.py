"""Run one function over many slices on all the cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import torch

MAX_WORKERS = 8
Job = TypeVar("Job")
Result = TypeVar("Result")


def in_parallel(
    function: Callable[[Job], Result], jobs: Iterable[Job], limit: int = MAX_WORKERS
) -> Iterator[Result]:
    """`map`, with a slice to each thread and only a few in flight.

    Reading and writing then overlap with arithmetic. The threads share torch's thread count.
    """
    cores, jobs = torch.get_num_threads(), iter(jobs)
    first = list(islice(jobs, min(cores, limit)))
    if len(first) <= 1:
        yield from map(function, chain(first, jobs))
        return
    pool = ThreadPoolExecutor(len(first), initializer=_use_threads, initargs=(cores // len(first),))
    pending: deque[Future[Result]] = deque()
    try:
        for job in chain(first, jobs):
            pending.append(pool.submit(function, job))
            if len(pending) > 2 * len(first):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


def _use_threads(count: int) -> None:
    # torch sets up a thread's count on first use, which would undo a count set before it.
    torch.get_num_threads()
    torch.set_num_threads(count)
