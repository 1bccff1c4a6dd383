"""Find the column on which the axis of rotation projects."""

from dataclasses import replace
from functools import cache

import numpy as np

from ctqfm.physics import Geometry
from ctqfm.posterior.trial import Trials

_SIDES = (48, 128)  # of the trials that find it roughly, and then finely
_SCAN_SIDE = 24
# The axis is left in the middle if it is found this near it, in columns, or if the middle fits
# nearly as well. More is asked under half a turn, where a shifted axis is much like a shifted
# object, where the object passes the detector's end, and where views are very few.
_NEAR, _BETTER, _BETTER_IF_UNSURE = 0.15, 0.95, 0.4


def find_axis(sinogram: np.ndarray, geometry: Geometry) -> float | None:
    """Where the views agree best with each other, or None if the middle does as well.

    The sinogram has air at 0.
    """
    middle = (geometry.columns - 1) / 2
    column, factor = rough_axis(sinogram, geometry), None
    for side in _SIDES:
        trials = Trials(sinogram, geometry, side)
        if trials.factor == factor:
            break
        factor = trials.factor
        column, least, at_middle = _refined(trials, geometry, column)
        is_better = least < at_middle * (_BETTER if trials.is_sure(geometry) else _BETTER_IF_UNSURE)
        if not is_better or abs(column - middle) <= _NEAR:
            return None
    return round(column, 2)


def rough_axis(sinogram: np.ndarray, geometry: Geometry) -> float:
    """The shadow's centre of mass swings about the axis, unless the detector cuts it off."""
    trials = Trials(sinogram, geometry, _SCAN_SIDE)
    if any(trials.shadow.passes):
        return _scanned(trials, geometry)
    start, stop, _ = trials.shadow
    mass = sinogram[:, start:stop].clip(0).astype(float) + 1e-30
    centres = mass @ np.arange(start, stop) / mass.sum(1)
    swing = np.stack([np.ones(geometry.views), np.cos(geometry.angles), np.sin(geometry.angles)], 1)
    return float(np.clip(np.linalg.lstsq(swing, centres)[0][0], start, stop))


def _scanned(trials: Trials, geometry: Geometry) -> float:
    """The sharpest dip. The lowest point would be at an end, where no ray is measured twice."""
    columns = np.arange(-1, geometry.columns + trials.factor, trials.factor / 2)
    misfits = [trials.run(replace(geometry, axis_column=c)).unexplained + 1e-9 for c in columns]
    logs = np.log(misfits)
    dips = logs[:-4] + logs[4:] - 2 * logs[2:-2]
    return float(columns[2 + dips.argmax()]) if len(dips) else (geometry.columns - 1) / 2


def _refined(trials: Trials, geometry: Geometry, column: float) -> tuple[float, float, float]:
    """The vertex of the squared misfit near `column`, its value there, and that at the middle."""

    @cache
    def squared(at: float) -> float:
        return trials.run(replace(geometry, axis_column=at)).roughness ** 2

    middle, step = (geometry.columns - 1) / 2, trials.factor / 4
    place = round((column - middle) / step)
    for _ in range(12):
        low, here, high = (squared(middle + (place + each) * step) for each in (-1, 0, 1))
        if here <= min(low, high):
            break
        place += 1 if high < low else -1
    curvature = low + high - 2 * here
    shift = float(np.clip((low - high) / (2 * curvature), -1, 1)) if curvature > 0 else 0.0
    return middle + (place + shift) * step, here - curvature * shift**2 / 2, squared(middle)
