"""How much of a slice's noise its neighbours share."""

import numpy as np
from torch import Tensor

from ctqfm.series import Series

_MOST_CORRELATION = 0.92  # resampled or repeated slices share more, and then add nothing anyway
_BLOCK = 12
_FLATTEST_SHARE = 0.4
_ENOUGH_BLOCKS = 8


def noise_correlation(series: Series, index: int) -> float:
    """The correlation of a slice's noise with that of the adjacent slices, from 0 to 0.92.

    It is measured on fine detail in the flattest blocks, where anatomy adds least. Only adjacent
    slices are used, so the answer does not depend on how a series is cut into chunks.
    """
    own = series[index].hu
    found = [
        _correlation(own, series.aligned(other.hu, offset))
        for offset, other in series.neighbours(index, 1).items()
    ]
    return float(np.clip(np.mean(found), 0, _MOST_CORRELATION)) if found else 0.0


def _correlation(first: Tensor, second: Tensor) -> float:
    a, b = (_blocks(image.cpu().numpy()) for image in (first, second))
    fine_a, fine_b = (np.diff(np.diff(each, axis=1), axis=2).reshape(len(a), -1) for each in (a, b))
    power = (fine_a**2 + fine_b**2).sum(1) / 2
    # Clipped air and fills have lost their noise.
    noisy = np.maximum((fine_a == 0).mean(1), (fine_b == 0).mean(1)) < 0.5
    dense = noisy & (a.mean((1, 2)) > -900)
    usable = dense if dense.sum() >= _ENOUGH_BLOCKS else noisy
    if not usable.any():
        return 0.0
    # Choosing by each block's coarse shapes leaves its fine noise unbiased.
    both = (a + b)[usable]
    coarse = both[:, ::2, ::2] + both[:, 1::2, ::2] + both[:, ::2, 1::2] + both[:, 1::2, 1::2]
    order = np.argsort(coarse.var((1, 2)), kind="stable")
    flat = np.flatnonzero(usable)[order[: max(round(_FLATTEST_SHARE * len(order)), _ENOUGH_BLOCKS)]]
    return float(np.mean((fine_a[flat] * fine_b[flat]).sum(1) / power[flat]))


def _blocks(image: np.ndarray) -> np.ndarray:
    """About 20 x 20 evenly spread squares, as `(blocks, side, side)`."""
    side = min(_BLOCK, min(image.shape) // 2 * 2)
    down, across = (max(side, length // 20) for length in image.shape)
    squares = np.lib.stride_tricks.sliding_window_view(image, (side, side))[::down, ::across]
    return squares.reshape(-1, side, side)
