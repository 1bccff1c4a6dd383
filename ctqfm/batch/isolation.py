"""Work through files so that a bad one never stops the rest."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import torch

from ctqfm.errors import InputError
from ctqfm.io.header import Header
from ctqfm.io.search import Found
from ctqfm.workers import MAX_WORKERS, in_parallel

Result = TypeVar("Result")
Track = Callable[[Sequence[Header]], Iterable[Header]]
"""Wraps the loop over images, for a progress bar."""

_PIXELS_IN_FLIGHT = 2**28
_WORKING_COPIES = 32


def each_image(
    work: Callable[[Header], Result], found: Found, track: Track = iter
) -> Iterator[tuple[Header, Result]]:
    """The results in order. An image that fails is recorded in `found.failed`."""

    def attempt(header: Header) -> Result | None:
        try:
            return work(header)
        except InputError as error:
            found.failed[header.path] = str(error)
        except (MemoryError, torch.OutOfMemoryError):
            found.failed[header.path] = "out of memory"
        return None

    largest = max((h.shape[0] + _WORKING_COPIES) * math.prod(h.shape[1:]) for h in found.images)
    results = in_parallel(
        attempt, found.images, min(MAX_WORKERS, _PIXELS_IN_FLIGHT // largest) or 1
    )
    for header, result in zip(track(found.images), results, strict=True):
        if result is not None:
            yield header, result
