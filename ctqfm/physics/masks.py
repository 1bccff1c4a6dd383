"""Which samples of a centred k-space are taken."""

from bisect import bisect_left

import numpy as np

from ctqfm.defaults import MASKS
from ctqfm.errors import UsageError, require_between

_CENTRE_SHARE = 0.32  # of the lines taken: 8% of k-space at 4x and 4% at 8x, as in fastMRI


def check_mask(kind: str, acceleration: float) -> None:
    require_between("acceleration", acceleration, 1, 64)
    if kind not in MASKS:
        raise UsageError(f"the mask must be one of {', '.join(MASKS)}, not {kind!r}")


def sampling_mask(
    shape: tuple[int, int],
    acceleration: float,
    kind: str = "random",
    seed: int | np.random.Generator = 0,
) -> np.ndarray:
    """A mask that takes 1 / `acceleration` of the samples.

    `random` and `equispaced` take whole columns, with a band in the centre. `radial` takes the
    grid points nearest to evenly spaced spokes.
    """
    check_mask(kind, acceleration)
    if kind == "radial":
        return _spokes(shape, 1 / acceleration)
    columns = shape[1]
    count = max(round(columns / acceleration), 1)
    band = max(round(_CENTRE_SHARE * count), 1)
    taken = np.zeros(columns, bool)
    taken[columns // 2 - band // 2 :][:band] = True
    free, rest = np.flatnonzero(~taken), count - band
    if kind == "random":
        taken[np.random.default_rng(seed).choice(free, rest, replace=False)] = True
    else:
        taken[free[((np.arange(rest) + 0.25) * len(free) / max(rest, 1)).astype(int)]] = True
    return np.tile(taken, (shape[0], 1))


def _spokes(shape: tuple[int, int], share: float) -> np.ndarray:
    along = np.linspace(-0.71, 0.71, 2 * max(shape) + 1)

    def mask_of(spokes: int) -> np.ndarray:
        angles = np.pi * np.arange(spokes)[:, None] / spokes
        rows, columns = (
            np.rint(size * along * part).astype(int) + size // 2
            for size, part in zip(shape, (np.sin(angles), np.cos(angles)), strict=True)
        )
        inside = (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
        mask = np.zeros(shape, bool)
        mask[rows[inside], columns[inside]] = True
        return mask

    counts = range(1, 4 * max(shape))
    return mask_of(1 + bisect_left(counts, share, key=lambda spokes: mask_of(spokes).mean()))
