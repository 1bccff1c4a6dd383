"""The planes across a series' slices, which need all of them in memory."""

import numpy as np

from ctqfm.errors import InputError
from ctqfm.viewer.grid import GAP
from ctqfm.viewer.shown import Cut, Shown


class Reformats:
    """Slices are read a few at a time, so that a caller can show progress, or give up.

    Attributes:
        count: how many have been read.
    """

    def __init__(self, shown: Shown) -> None:
        self._shown, self.count = shown, 0
        self._volumes: dict[str, np.ndarray] = {}
        self._has: dict[str, np.ndarray] = {}

    def read_next(self) -> None:
        try:
            layers = self._shown.cut(self.count).layers
        except InputError:
            layers = {}
        for name, values in layers.items():
            if name not in self._volumes:
                self._volumes[name] = np.zeros((len(self._shown), *values.shape), np.int16)
                self._has[name] = np.zeros(len(self._shown), bool)
            # Whole HU take half the memory.
            if self._volumes[name].dtype == np.int16 and not _fits_16_bits(values):
                narrow = self._volumes[name]
                self._volumes[name] = np.zeros(narrow.shape, np.float32)
                self._volumes[name][: self.count] = narrow[: self.count]
            self._volumes[name][self.count], self._has[name][self.count] = values, True
        self.count += 1

    def cut(self, axis: int, index: int) -> Cut:
        """At one row (axis 1) or column (2) of the grid. Where there is no slice, it is NaN."""
        if not self._volumes:
            raise InputError("none of the series' slices can be read")
        grid, layers = self._shown.grid, {}
        for name, volume in self._volumes.items():
            lines = volume if axis == 1 else volume.swapaxes(1, 2)
            at, starts = index - grid.shifts[:, axis - 1], grid.shifts[:, 2 - axis]
            # The extra last row stays empty, and is what `GAP` indexes.
            plane = np.full((len(volume) - GAP, grid.shape[3 - axis]), np.nan, np.float32)
            for k in np.flatnonzero(self._has[name] & (at >= 0) & (at < lines.shape[1])):
                plane[k, starts[k] : starts[k] + lines.shape[2]] = lines[k, at[k]]
            layers[name] = plane[grid.slice_at]
        name = f"{('Row', 'Column')[axis - 1]} {index + 1}"
        if grid.steps_mm is not None:
            middle = np.subtract(grid.shape, 1) / 2
            middle[axis] = index
            name += f" · {grid.position(axis, grid.origin_mm + middle @ grid.steps_mm)}"
        lost = int((~np.logical_and.reduce([*self._has.values()])).sum())
        note = f"{lost} of the slices cannot be read or have no result, and are left blank."
        return Cut(name, layers, note * bool(lost))


def _fits_16_bits(values: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        return bool((values.astype(np.int16) == values).all())
