"""When each series in the spool is next processed or sent. None of it needs to outlive the node."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ctqfm.node.processing import Processed

_LONGEST_PAUSE_S = (
    30.0  # a receiver that is back waits this long; one that is down is called so often
)


@dataclass(eq=False)
class Job:
    """A series in the spool. The thread that has its turn has its folder to itself.

    Attributes:
        process_at, send_at: on the monotonic clock, and infinite if that is not to be done.
        problem: what ended its last turn, if anything did.
    """

    series: str
    process_at: float = math.inf
    send_at: float = math.inf
    processed: Processed | None = None
    is_busy: bool = False
    problem: str | None = None
    pause_s: float = 0.5

    def later(self) -> float:
        """The time to try again. Each pause is twice the last."""
        self.pause_s = min(2 * self.pause_s, _LONGEST_PAUSE_S)
        return time.monotonic() + self.pause_s


class Schedule:
    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._changed = threading.Condition()

    def process_in(self, series: str, seconds: float) -> None:
        """Each image that arrives puts its series off again."""
        with self._changed:
            self._jobs.setdefault(series, Job(series)).process_at = time.monotonic() + seconds
            self._changed.notify_all()

    def process_again(self, job: Job, at: float) -> None:
        """Unless new images have set a time already."""
        with self._changed:
            if job.process_at == math.inf:
                job.process_at = at

    @contextmanager
    def turn_to_process(self) -> Iterator[Job]:
        with self._changed:
            job = self._next(lambda job: job.process_at)
            job.process_at, job.send_at, job.processed = math.inf, math.inf, None
        with self._turn(job):
            yield job

    @contextmanager
    def turn_to_send(self) -> Iterator[Job]:
        """Results that new images may change are held back."""
        with self._changed:
            job = self._next(lambda job: job.send_at if job.process_at == math.inf else math.inf)
            job.send_at = math.inf
        with self._turn(job):
            yield job

    def _next(self, due: Callable[[Job], float]) -> Job:
        while True:
            job = min((j for j in self._jobs.values() if not j.is_busy), key=due, default=None)
            left = due(job) - time.monotonic() if job else math.inf
            if job and left <= 0:
                job.is_busy = True
                return job
            self._changed.wait(left if left < math.inf else None)

    @contextmanager
    def _turn(self, job: Job) -> Iterator[None]:
        try:
            yield
        finally:
            with self._changed:
                job.is_busy = False
                if job.process_at == job.send_at == math.inf:
                    del self._jobs[job.series]
                self._changed.notify_all()
