"""The errors that a user can put right."""

import errno
import math
import os
import re
import reprlib
import traceback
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

    def __init__(self, path: Path, what: str = "is not this run's result") -> None:
        super().__init__(f"{path} exists and {what}; use --overwrite to replace it")


class OurFault(InputError):
    """A bug in ctqfm, met on one file. The error's own text is left out: it may quote a header.

    Attributes:
        traceback: the calls that led to it.
    """

    def __init__(self, error: BaseException) -> None:
        calls = traceback.extract_tb(error.__traceback__)
        self.traceback = "".join(calls.format()) + type(error).__name__
        ours = [
            call for call in calls if Path(__file__).parent in Path(call.filename).parents
        ] or calls
        where = f"{Path(ours[-1].filename).name}, line {ours[-1].lineno}"
        super().__init__(
            f"a bug in ctqfm, not a fault of the input ({type(error).__name__} in {where}); "
            "run again with CTQFM_TRACEBACK=1 to see the traceback, and please report it"
        )
        if os.environ.get("CTQFM_TRACEBACK") == "1":
            traceback.print_exception(error)


class DiskFull(OSError):
    """Ends a run, where any other failure to write ends only one file."""


def require_between(
    name: str, value: float, low: float, high: float = math.inf, *, open_low: bool = False
) -> None:
    """Raise unless `value` is finite and in [low, high], or in (low, high] with `open_low`."""
    if not hasattr(value, "__float__") or math.prod(getattr(value, "shape", ())) != 1:
        raise UsageError(f"{name} must be a number, not {reprlib.repr(value)}")
    if not (math.isfinite(value) and low <= value <= high) or (open_low and value == low):
        interval = f"{'(' if open_low else '['}{low:g}, {high:g}{']' if high < math.inf else ')'}"
        raise UsageError(f"{name} must be in {interval}, not {value:g}")


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Put the file's name before any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise (UsageError if isinstance(error, UsageError) else InputError)(
            f"{path}: {error}"
        ) from error


@contextmanager
def as_input_error(doing: str) -> Iterator[None]:
    """Blame the file for any error, since parsers and decoders raise what they like.

    A message is cut at its first quotation, which could be a patient's attribute.
    """
    try:
        yield
    except (InputError, MemoryError, DiskFull):
        raise
    except Exception as error:
        # pydicom wraps the system's error in another that has lost its number.
        system = next((each for each in _causes(error) if getattr(each, "errno", None)), error)
        cause = getattr(system, "strerror", None) or str(error)
        if getattr(system, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFull(f"{doing}: {cause}") from error
        line = " ".join(cause.split("Traceback")[0].split())
        cause = re.split(r"""b?['"]""", line)[0][:200].rstrip(" :")
        raise InputError(f"{doing}: {cause or type(error).__name__}") from error


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__
