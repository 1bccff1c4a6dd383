"""Open files as series."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import torch

from ctqfm.errors import InputError
from ctqfm.formats.format import Reader
from ctqfm.formats.runs import find_runs
from ctqfm.formats.source import Source
from ctqfm.series import MAX_NEIGHBOURS, Series, Spacing
from ctqfm.slices import Slice

_CPU = torch.device("cpu")


def runs_of_files(sources: Sequence[Source]) -> list[tuple[list[Source], Spacing | None]]:
    """One-slice files that are neighbours, in order. Any other file stands alone."""
    runs = find_runs([source.place for source in sources])
    return [([sources[index] for index in indices], spacing) for indices, spacing in runs]


def opener(sources: Sequence[Source]) -> Callable[[int], Reader]:
    """Opens the file at an index. The last few stay open, and a damaged one is tried only once."""

    @lru_cache(2 * MAX_NEIGHBOURS + 2)
    def attempt(index: int) -> Reader | InputError:
        try:
            return sources[index].format.open(sources[index])
        except InputError as error:
            return error.with_traceback(None)
        except MemoryError:
            return InputError("out of memory")

    def opened(index: int) -> Reader:
        if isinstance(reader := attempt(index), InputError):
            raise reader
        return reader

    return opened


def series_in_file(
    source: Source, reader: Reader, device: torch.device = _CPU
) -> list[tuple[Series, list[int]]]:
    """Each run in an open file, with the file's own index of each of its slices."""

    def of_run(indices: list[int], spacing: Spacing | None) -> Series:
        def load(place: int) -> Slice:
            return reader.slice(indices[place]).to(device)

        return Series(load, len(indices), spacing, source.format.units)

    return [(of_run(indices, spacing), indices) for indices, spacing in reader.runs()]
