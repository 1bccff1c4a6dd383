"""The times that the flow visits, and Euler's method over them."""

from collections.abc import Callable
from itertools import pairwise

from torch import Tensor

from ctqfm.errors import UsageError

_PAPER_GRID, _PAPER_STRIDE = 100, 10


def _adaptive(start: float) -> tuple[float, list[float]]:
    """One step, split at t = 1, 2, 4 and so on: below sigma_max, more steps score no better.

    A new step enters with no length, so neighbouring slices never jump.
    """
    return start, [2.0**power for power in range(8, -1, -1)]


def _paper(start: float) -> tuple[float, list[float]]:
    """Eqs. 28-30: every tenth point of a grid of 100, then every point. It extends past t = 1."""
    index = round(start * _PAPER_GRID)
    coarse = range(index, 0, -_PAPER_STRIDE)
    fine = range(coarse[-1] - 1, 0, -1) if coarse else ()
    return index / _PAPER_GRID, [point / _PAPER_GRID for point in (*coarse, *fine)]


SCHEDULES = {"adaptive": _adaptive, "paper": _paper}


def check_schedule(name: str) -> None:
    if name not in SCHEDULES:
        raise UsageError(f"the schedule must be one of {', '.join(SCHEDULES)}, not {name!r}")


def times(name: str, start: float, strength: float) -> list[float]:
    """Falling times from about `start` to `(1 - strength)` of it. One time means no step."""
    start, knots = SCHEDULES[name](start)
    end = start * (1 - strength)
    return [start, *(t for t in knots if end < t < start), end] if end < start else [start]


def euler(velocity: Callable[[Tensor, float], Tensor], x: Tensor, times: list[float]) -> Tensor:
    """Eq. 31: x <- x - (t_k - t_{k+1}) v(x, t_k)."""
    for now, following in pairwise(times):
        x = x.sub(velocity(x, now), alpha=now - following)
    return x
