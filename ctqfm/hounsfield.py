"""Tell from the values alone whether an image is CT in HU. Arrays and volumes state no unit."""

import math

import numpy as np

from ctqfm.errors import InputError
from ctqfm.slices import Array, as_tensor

_MOST_SLICES, _MOST_ACROSS = 16, 128
_AIR_OR_LUNG_HU = (-1100, -500)
# Air with lung, and water with soft tissue, once about 1024 has been added to them.
_SHIFTED_AIR, _SHIFTED_TISSUE = (-100, 300), (880, 1150)
# Z-scores have a deviation near 1, and even metal stays within 50 of them. Anatomy in HU has a
# deviation of tens at the least.
_MOST_SCALED_STD, _MOST_SCALED_VALUE = 4, 50


def require_hu(image: Array) -> None:
    """Refuse values that are plainly not HU. Crops, windows, masks and scans of air all pass."""
    sample = _sample(image)
    if cause := _rescaled(sample) or _stored(sample[np.isfinite(sample)]):
        raise InputError(f"the values are not HU: {cause}")


def looks_like_ct(image: Array) -> bool:
    """Whether a volume holds air or soft tissue, as labels and MR images do not."""
    sample = _sample(image)
    values = sample[np.isfinite(sample)]
    if not values.size:
        return False
    low, high = np.percentile(values, [0.5, 99.5])
    # Resampling leaves MR below zero too, but only by a small share of its range.
    if low < _AIR_OR_LUNG_HU[1] and -low > 0.15 * high:
        return True
    levels, counts = np.unique(values, return_counts=True)
    if levels[0] >= 0 and len(levels) <= 16:
        return False
    # The commonest value may be the fill of a mask, or the end of a window.
    rest = values[values != levels[counts.argmax()]] if len(levels) > 1 else values
    first, middle, third = np.percentile(rest, [25, 50, 75])
    has_fat_or_water = (rest < 0).mean() > 0.1 and _share(rest, -500, 300) > 0.6
    is_one_organ = 10 < middle < 250 and third - first < 70 and _share(rest, -200, 300) > 0.9
    return bool(has_fat_or_water or is_one_organ)


def _sample(image: Array) -> np.ndarray:
    """Evenly spread pixels of evenly spread slices, as `(slices, rows, columns)`."""
    *leading, rows, columns = image.shape
    count = math.prod(leading)
    taken = np.unique(np.linspace(0, count - 1, min(count, _MOST_SLICES)).round().astype(int))
    down, across = (math.ceil(side / _MOST_ACROSS) for side in (rows, columns))
    places = (tuple(map(int, np.unravel_index(i, leading))) if leading else () for i in taken)
    return np.stack([as_tensor(image[place][::down, ::across]).cpu().numpy() for place in places])


def _rescaled(sample: np.ndarray) -> str | None:
    values = sample[np.isfinite(sample)].astype(float)
    if not values.size or (low := values.min()) == (high := values.max()):
        return None
    if max(-low, high) > _MOST_SCALED_VALUE or values.std() > _MOST_SCALED_STD:
        return None
    # A patch of water with a few HU of noise is as small, but holds no shapes.
    lag = max(min(sample.shape[1:]) // 32, 3)
    steps = (sample[:, lag:, lag:] - sample[:, :-lag, :-lag]).astype(float)
    has_shapes = np.square(steps[np.isfinite(steps)]).sum() < steps.size * values.var()
    if has_shapes or max(-low, high) < 1.5:
        return f"they run from {low:.3g} to {high:.3g}, as if scaled to [0, 1] or z-scored"
    return None


def _stored(values: np.ndarray) -> str | None:
    if not values.size or _share(values, *_AIR_OR_LUNG_HU) > 0.002:
        return None
    if _share(values, *_SHIFTED_AIR) < 0.02:
        return None  # it could as well be a crop of bone
    tissue = _share(values, *_SHIFTED_TISSUE)
    # Bone is as dense, but spreads over the range below as well, and has soft tissue beside it.
    if tissue > max(0.05, 2 * _share(values, 450, 720), 20 * _share(values, -450, -100)):
        return "there is no air at -1000 and much near +1000, as in stored values (HU + 1024)"
    return None


def _share(values: np.ndarray, low: float, high: float) -> float:
    return float(((values >= low) & (values <= high)).mean())
