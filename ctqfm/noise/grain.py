"""The scale of a slice, from its noise's own grain.

The estimator's patches and the network's idea of a lesion are sized in millimetres of an adult
body. A mouse at 0.07 mm a pixel has the same grain in pixels, so it is treated as if enlarged.
"""

import numpy as np

_LAGS = (1, 2, 4, 8)
_SEGMENT = 16
_FLATTEST_SHARE = 0.3
_ROUNDING = 0.5  # the mean square of a second difference of values rounded to whole HU
# FBP noise's mean frequency in cycles a pixel, by the growth of its second differences from a lag
# of 1 pixel to 2. They grow fourfold on a smooth field, and not at all on a white one.
_GROWTH, _CYCLES = (1.0, 1.4, 1.8, 2.4, 3.0), (0.3, 0.215, 0.165, 0.115, 0.08)
# The noise's mean frequency per mm as stated, and as it is taken to be. Between the inner two
# lie clinical scans, which keep their size. Past the outer two, an ordinary 0.3 is assumed.
_STATED_PER_MM, _TAKEN_PER_MM = (0.09, 0.15, 0.6, 1.0), (0.27, 0.15, 0.6, 0.3)
# A patch must span a few cycles of the noise to tell it from anatomy; a larger one is seldom flat.
_PATCH_MM, _PATCH_CYCLES = 9.0, (2.0, 3.2)


def noise_per_mm(hu: np.ndarray, pixel_mm: tuple[float, float]) -> float:
    """The noise's mean frequency to within a third, along the axis where it is finer."""
    found = [c / mm for x, mm in zip((hu.T, hu), pixel_mm, strict=True) if (c := _cycles(x))]
    return max(found, default=_CYCLES[1] / min(pixel_mm))


def enlargement(per_mm: float) -> float:
    """The factor on the pixel size that gives noise a clinical scan's grain. Mostly it is 1."""
    if _STATED_PER_MM[1] <= per_mm <= _STATED_PER_MM[2]:
        return 1.0
    taken = np.interp(np.log(per_mm), np.log(_STATED_PER_MM), np.log(_TAKEN_PER_MM))
    return _in_steps(per_mm / np.exp(taken))


def patch_mm(per_mm: float) -> float:
    """The side of the estimator's patches: 9 mm where that suits the noise's grain."""
    return _PATCH_MM * _in_steps(np.clip(1, *np.divide(_PATCH_CYCLES, per_mm * _PATCH_MM)))


def _in_steps(factor: float) -> float:
    """Few distinct factors let the slices of a series share their tables and their tiling."""
    return float(2 ** (np.round(8 * np.log2(factor)) / 8))


def _cycles(hu: np.ndarray) -> float | None:
    """Roughly, the noise's mean frequency along the rows in cycles a pixel; None if it has none."""
    lags = [lag for lag in _LAGS if 2 * lag + 2 * _SEGMENT <= hu.shape[1]]
    if len(lags) < 2:
        return None
    rows, edge = np.ascontiguousarray(hu[:: max(len(hu) // 40, 1)]), lags[-1]
    length = (rows.shape[1] - 2 * edge) // _SEGMENT * _SEGMENT

    def segments(shift: int) -> np.ndarray:
        return rows[:, edge + shift : edge + shift + length].reshape(-1, _SEGMENT)

    middle = segments(0)
    noisy = (middle == segments(1)).mean(1) < 0.5
    dense = middle.min(1) > -500
    usable = noisy & dense if dense.sum() >= 16 else noisy
    if usable.sum() <= 0.85 * dense.sum():  # what varies in a noise-free phantom is its edges
        return None
    power = np.stack([np.square(segments(-k) + segments(k) - 2 * middle).mean(1) for k in lags], 1)
    power = power[usable]
    order = np.argsort(power[:, :3].sum(1), kind="stable")
    flat = np.median(power[order[: max(round(_FLATTEST_SHARE * len(order)), 8)]], 0)
    flat -= _ROUNDING * (middle == np.rint(middle)).all()
    for lag, near, far in zip(lags, flat, flat[1:], strict=False):
        # A lag that shows little but rounding says nothing.
        if near > 0.5 * _ROUNDING and (growth := np.sqrt(max(far, 0) / near)) < _GROWTH[-1]:
            return float(np.interp(growth, _GROWTH, _CYCLES)) / lag
    return None
