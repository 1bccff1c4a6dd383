"""Work through files so that a bad one never stops the rest."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import torch

from ctqfm.errors import InputError
from ctqfm.io.header import Header
from ctqfm.io.search import ArrayFile, Found
from ctqfm.workers import MAX_WORKERS, in_parallel

Result = TypeVar("Result")
File = TypeVar("File", Header, ArrayFile)
Track = Callable[[Sequence[Any]], Iterable[Any]]
"""Wraps the loop over images, for a progress bar."""

_PIXELS_IN_FLIGHT = 2**28
_WORKING_COPIES = 32


def each_file(
    work: Callable[[File], Result], files: Sequence[File], found: Found, track: Track = iter
) -> Iterator[tuple[File, Result]]:
    """The results in order. A file that fails is recorded in `found.failed`."""

    def attempt(file: File) -> Result | None:
        try:
            return work(file)
        except InputError as error:
            found.failed[file.path] = str(error)
        except (MemoryError, torch.OutOfMemoryError):
            found.failed[file.path] = "out of memory"
        return None

    largest = max(map(_pixels_in_use, files), default=1)
    results = in_parallel(attempt, files, min(MAX_WORKERS, _PIXELS_IN_FLIGHT // largest) or 1)
    for file, result in zip(track(files), results, strict=True):
        if result is not None:
            yield file, result


def _pixels_in_use(file: Header | ArrayFile) -> int:
    if isinstance(file, ArrayFile):
        return file.path.stat().st_size
    return (file.shape[0] + _WORKING_COPIES) * math.prod(file.shape[1:])
