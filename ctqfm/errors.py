"""The errors that a user can put right."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(ValueError):
    """A file, image or setting that cannot be used. The message is one line naming the cause."""


class UsageError(InputError):
    """Settings that are wrong whatever the images hold."""


class NotApplicable(InputError):
    """A sound file that is not of the kind a command is for. The message is the reason to skip."""


class OtherResult(InputError):
    """Something is in the way of a result."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} exists and is not this run's result; use --overwrite to replace it"
        )


class DiskFull(OSError):
    """Ends a run, where any other failure to write ends only one file."""


def require_between(
    name: str, value: float, low: float, high: float = math.inf, *, open_low: bool = False
) -> None:
    """Raise unless `value` is finite and in [low, high], or in (low, high] with `open_low`."""
    if not (math.isfinite(value) and low <= value <= high) or (open_low and value == low):
        interval = f"{'(' if open_low else '['}{low:g}, {high:g}{']' if high < math.inf else ')'}"
        raise UsageError(f"{name} must be in {interval}, not {value:g}")


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Put the file's name before any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
