"""Which slices are neighbours."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ctqfm.series import Spacing

Run = tuple[list[int], Spacing | None]
"""The indices of evenly spaced slices, in order along their normal. A lone slice has no spacing."""

_SAME_MM = 0.0009
# Some scanners round positions to 0.1 mm, so that steps of 0.625 read as 0.6 and 0.7.
_UNEVEN_SHARE, _UNEVEN_PIXELS = 0.2, 0.3


class Place(NamedTuple):
    """Where a slice lies, in DICOM's patient coordinates.

    Attributes:
        stack: equal for slices of one series, acquisition, matrix and kind.
        folder: where positions repeat in a stack, its folders are taken as separate scans.
        position_mm: of its first pixel.
        orientation: the directions along a row and down a column.
        pixel_mm: the distance between rows and between columns.
    """

    stack: Hashable
    folder: str
    position_mm: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_mm: tuple[float, ...]


def find_runs(places: Sequence[Place | None]) -> list[Run]:
    """Every slice in exactly one run. A gap or a repeated position ends a run."""
    stacks: dict[Hashable, dict[int, Place]] = defaultdict(dict)
    runs: list[Run] = []
    for index, place in enumerate(places):
        if place is None:
            runs.append(([index], None))
        else:
            plane = tuple(round(value, 3) for value in (*place.orientation, *place.pixel_mm))
            stacks[place.stack, plane][index] = place
    for stack in stacks.values():
        runs += _split(stack)
    return sorted(runs, key=lambda run: min(run[0]))


def _split(stack: dict[int, Place]) -> Iterator[Run]:
    first = next(iter(stack.values()))
    across, down = np.reshape(first.orientation, (2, 3))
    axes = np.stack([np.cross(across, down), down / first.pixel_mm[0], across / first.pixel_mm[1]])
    # Each slice's depth in mm, and its offset in rows and in columns.
    where = np.array([place.position_mm for place in stack.values()]) @ axes.T
    order = np.argsort(where[:, 0], kind="stable")
    indices, steps = np.array(list(stack))[order], np.diff(where[order], axis=0)
    repeats = steps[:, 0] < _SAME_MM
    if repeats.any() and len(folders := {place.folder for place in stack.values()}) > 1:
        by_folder: dict[str, dict[int, Place]] = {folder: {} for folder in sorted(folders)}
        for index, place in stack.items():
            by_folder[place.folder][index] = place
        for part in by_folder.values():
            yield from _split(part)
        return
    joined, spacing = np.zeros(len(steps), bool), None
    if not repeats.all():
        usual = np.quantile(steps[~repeats], 0.5, axis=0, method="lower")
        allowed = [_UNEVEN_SHARE * usual[0], _UNEVEN_PIXELS, _UNEVEN_PIXELS]
        # Which of two slices at one position belongs with the rest cannot be known.
        beside_repeat = np.convolve(repeats, [1, 1, 1])[1:-1] > 0
        spacing = Spacing.of(usual[0], (float(usual[1]), float(usual[2])))
        joined = (np.abs(steps - usual) <= allowed).all(1) & ~beside_repeat & bool(spacing)
    for run in np.split(indices, np.flatnonzero(~joined) + 1):
        yield run.tolist(), spacing if len(run) > 1 else None
