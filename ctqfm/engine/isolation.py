"""Work through files so that a bad one never stops the rest."""

import errno
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from itertools import groupby
from typing import TypeVar

import torch

from ctqfm.errors import DiskFull, InputError, NotApplicable, OurFault
from ctqfm.formats.search import Found
from ctqfm.formats.source import Source
from ctqfm.progress import Track
from ctqfm.workers import MAX_WORKERS, in_parallel

Item = TypeVar("Item")
Result = TypeVar("Result")
_PIXELS_IN_FLIGHT = 2**28
_WORKING_COPIES = 64  # of a slice: its neighbours, the network's planes and its results


def attempt(work: Callable[[], Result]) -> Result | InputError:
    """The result, or whatever went wrong with this one file."""
    try:
        return work()
    except (CancelledError, DiskFull):
        raise
    except InputError as error:
        return error
    except (MemoryError, torch.OutOfMemoryError):
        return InputError("out of memory")
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFull(f"cannot process the file: {error.strerror}") from error
        return InputError(f"cannot process the file: {error.strerror or error}")
    except Exception as error:
        return InputError("out of memory") if "allocate memory" in str(error) else OurFault(error)


def side_by_side(
    work: Callable[[Item], Result], items: Iterable[Item], source_of: Callable[[Item], Source]
) -> Generator[Result, None, None]:
    """`map`, with as many files open as memory allows. A volume shares out its own slices."""
    for count, group in groupby(items, lambda item: _at_once(source_of(item))):
        yield from in_parallel(work, group, count)


def each_file(
    work: Callable[[Source], Result], found: Found, track: Track, doing: str
) -> Iterator[tuple[Source, Result]]:
    """The results in order. A file that gives none is put among the skipped or the failed."""
    sources = found.sources
    results = side_by_side(lambda each: attempt(lambda: work(each)), sources, lambda each: each)
    for source, result in zip(sources, track(results, len(sources), doing), strict=True):
        if isinstance(result, InputError):
            kind = found.skipped if isinstance(result, NotApplicable) else found.failed
            kind[source.path] = str(result)
        else:
            yield source, result


def _at_once(source: Source) -> int:
    if source.shape:
        pixels = (source.shape[0] + _WORKING_COPIES) * math.prod(source.shape[1:])
        return min(MAX_WORKERS, _PIXELS_IN_FLIGHT // pixels) or 1
    return source.format.files_at_once
