"""The task transfer function from a round insert's edge (Richard et al. 2012)."""

import math
from dataclasses import dataclass

import numpy as np

from ctqfm.simulation.inserts import Insert

_REACH_MM = 8.0
_BINS_A_PIXEL = 5


@dataclass(frozen=True, eq=False)
class Transfer:
    """The share of an edge's contrast that survives at each frequency."""

    per_mm: np.ndarray
    share: np.ndarray

    @property
    def half_per_mm(self) -> float:
        """Where it first falls to 50%, or NaN if it never does."""
        below = int(np.argmax(self.share < 0.5))
        pair = [below, below - 1]
        return float(np.interp(0.5, self.share[pair], self.per_mm[pair])) if below else math.nan


def task_transfer(mean_hu: np.ndarray, insert: Insert, pixel_mm: float) -> Transfer:
    """|FT(d ESF / dr)| over its value at 0, from the mean image of repeated scans.

    The insert must be at least 20 mm across, with 8 mm of background around it.
    """
    step_mm = pixel_mm / _BINS_A_PIXEL
    past_edge = insert.distance_mm(mean_hu.shape, pixel_mm) - insert.diameter_mm / 2
    near = np.abs(past_edge) < _REACH_MM
    bins = ((past_edge[near] + _REACH_MM) / step_mm).astype(int)
    count, place, total = (np.bincount(bins, w) for w in (None, past_edge[near], mean_hu[near]))
    grid, seen = np.arange(-_REACH_MM, _REACH_MM, step_mm), count > 0
    spread = np.diff(np.interp(grid, place[seen] / count[seen], total[seen] / count[seen]))
    # The outer half is faded out, where noise outweighs the edge.
    spread *= np.sin(np.pi * np.minimum(1 - np.abs(grid[1:] - step_mm / 2) / _REACH_MM, 0.5)) ** 2
    per_mm = np.fft.rfftfreq(1024, step_mm)
    # Binning and differencing blur by a box each, and interpolating by two.
    share = np.abs(np.fft.rfft(spread, 1024)) / np.sinc(per_mm * step_mm) ** 4
    kept = per_mm <= 0.75 / pixel_mm
    return Transfer(per_mm[kept], share[kept] / share[0])
