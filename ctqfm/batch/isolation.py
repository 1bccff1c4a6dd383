"""Work through files so that a bad one never stops the rest."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from itertools import groupby
from typing import TypeVar

import torch

from ctqfm.errors import InputError, NotApplicable
from ctqfm.io.dataset import as_input_error
from ctqfm.io.files import File
from ctqfm.io.header import Header
from ctqfm.io.images import is_volume
from ctqfm.io.search import Found
from ctqfm.progress import Track
from ctqfm.workers import MAX_WORKERS, in_parallel

Item = TypeVar("Item")
Result = TypeVar("Result")
_PIXELS_IN_FLIGHT = 2**28
_WORKING_COPIES = 32
_OTHER_FILES_AT_ONCE = 4


def attempt(work: Callable[[], Result]) -> Result | InputError:
    """The result, or whatever went wrong with this one file."""
    try:
        with as_input_error("cannot process the file"):
            return work()
    except (MemoryError, InputError) as error:
        if isinstance(error.__cause__, CancelledError):
            raise error.__cause__ from None
        if isinstance(error, MemoryError) or isinstance(error.__cause__, torch.OutOfMemoryError):
            return InputError("out of memory")
        return error


def side_by_side(
    work: Callable[[Item], Result], items: Iterable[Item], file_of: Callable[[Item], File]
) -> Generator[Result, None, None]:
    """`map`, with as many files open as memory allows. A volume shares out its own slices."""

    def workers(item: Item) -> int:
        return min(MAX_WORKERS, _PIXELS_IN_FLIGHT // _pixels_in_use(file_of(item))) or 1

    for count, group in groupby(items, workers):
        yield from in_parallel(work, group, count)


def each_file(
    work: Callable[[File], Result], found: Found, track: Track, doing: str
) -> Iterator[tuple[File, Result]]:
    """The results in order. A file that gives none is put among the skipped or the failed."""
    files = found.files
    results = side_by_side(lambda file: attempt(lambda: work(file)), files, lambda file: file)
    for file, result in zip(files, track(results, len(files), doing), strict=True):
        if isinstance(result, InputError):
            kind = found.skipped if isinstance(result, NotApplicable) else found.failed
            kind[file.path] = str(result)
        else:
            yield file, result


def _pixels_in_use(file: File) -> int:
    if isinstance(file, Header):
        return (file.shape[0] + _WORKING_COPIES) * math.prod(file.shape[1:])
    # A packed file's size says too little of what it needs.
    return _PIXELS_IN_FLIGHT // (1 if is_volume(file) else _OTHER_FILES_AT_ONCE)
