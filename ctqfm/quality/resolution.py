"""The task transfer function from a round insert's edge (Richard et al. 2012)."""

import math
from dataclasses import dataclass

import numpy as np

from ctqfm.simulation.inserts import Insert

REACH_MM = 8.0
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
    past_edge_mm = insert.distance_mm(mean_hu.shape, pixel_mm) - insert.diameter_mm / 2
    return edge_transfer(mean_hu, past_edge_mm, pixel_mm)


def edge_transfer(
    hu: np.ndarray, past_edge_mm: np.ndarray, pixel_mm: float, reach_mm: float = REACH_MM
) -> Transfer:
    """From any pixels and their distances past an edge. Those within `reach_mm` are used."""
    step_mm, near = pixel_mm / _BINS_A_PIXEL, np.abs(past_edge_mm) < reach_mm
    bins = ((past_edge_mm[near] + reach_mm) / step_mm).astype(int)
    count, place, total = (np.bincount(bins, w) for w in (None, past_edge_mm[near], hu[near]))
    grid, seen = np.arange(-reach_mm, reach_mm, step_mm), count > 0
    spread = np.diff(np.interp(grid, place[seen] / count[seen], total[seen] / count[seen]))
    # The outer half is faded out, where noise outweighs the edge.
    spread *= np.sin(np.pi * np.minimum(1 - np.abs(grid[1:] - step_mm / 2) / reach_mm, 0.5)) ** 2
    length = max(1024, 2 * len(spread))
    per_mm = np.fft.rfftfreq(length, step_mm)
    # Binning and differencing blur by a box each, and interpolating by two.
    share = np.abs(np.fft.rfft(spread, length)) / np.sinc(per_mm * step_mm) ** 4
    kept = per_mm <= 0.75 / pixel_mm
    return Transfer(per_mm[kept], share[kept] / (share[0] or math.nan))
