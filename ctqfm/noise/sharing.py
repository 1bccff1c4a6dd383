"""How much of a slice's noise its neighbours share."""

import numpy as np
from torch import Tensor

from ctqfm.series import Series

_MOST_CORRELATION = 0.92  # resampled or repeated slices share more, and then add nothing anyway
_BLOCK = 12
_FLATTEST_SHARE = 0.4
_ENOUGH_BLOCKS = 8
_DENSER_THAN_AIR_HU = -900.0


def noise_correlation(series: Series, index: int) -> float:
    """The correlation of a slice's noise with that of the adjacent slices, from 0 to 0.92.

    It is measured on fine detail in the flattest blocks, where anatomy adds least. Only adjacent
    slices are used, so the answer does not depend on how a series is cut into chunks.
    """
    own = _blocks(series[index].hu)
    found = [
        _correlation(own, _blocks(series.aligned(other.hu, offset)))
        for offset, other in series.neighbours(index, 1).items()
    ]
    return float(np.clip(np.mean(found), 0, _MOST_CORRELATION)) if found else 0.0


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Of two slices' blocks."""
    fine_a, fine_b = (np.diff(np.diff(x, axis=0), axis=1).reshape(-1, x.shape[2]) for x in (a, b))
    # Clipped air and fills have lost their noise.
    noisy = np.maximum((fine_a == 0).sum(0), (fine_b == 0).sum(0)) < len(fine_a) / 2
    both = a + b
    dense = noisy & (both.mean((0, 1)) > 2 * _DENSER_THAN_AIR_HU)
    usable = np.flatnonzero(dense if dense.sum() >= _ENOUGH_BLOCKS else noisy)
    if not usable.size:
        return 0.0
    # Choosing by each block's coarse shapes leaves its fine noise unbiased.
    coarse = both[::2, ::2] + both[1::2, ::2] + both[::2, 1::2] + both[1::2, 1::2]
    order = np.argsort(coarse.var((0, 1))[usable], kind="stable")
    flat = usable[order[: max(round(_FLATTEST_SHARE * len(order)), _ENOUGH_BLOCKS)]]
    fine_a, fine_b = fine_a[:, flat], fine_b[:, flat]
    return float(np.mean(2 * (fine_a * fine_b).sum(0) / (fine_a**2 + fine_b**2).sum(0)))


def _blocks(image: Tensor) -> np.ndarray:
    """About 20 x 20 evenly spread squares, as `(side, side, blocks)`."""
    side = min(_BLOCK, min(image.shape) // 2 * 2)
    down, across = (max(side, length // 20) for length in image.shape)
    squares = image.unfold(0, side, down).unfold(1, side, across)
    return squares.permute(2, 3, 0, 1).flatten(2).cpu().numpy()
