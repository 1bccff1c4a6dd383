"""Tell from the values alone whether an image is CT in HU. Arrays and volumes state no unit."""

import math

import numpy as np

from ctqfm.errors import InputError
from ctqfm.slices import Array, as_tensor

_MOST_SLICES, _MOST_ACROSS = 16, 128
_AIR_OR_LUNG_HU = (-1100, -500)
# Air with lung, and water with soft tissue, once about 1024 has been added to them.
_SHIFTED_AIR, _SHIFTED_TISSUE = (-100, 300), (880, 1150)
# The same, once an intercept has been applied twice.
_LOWERED_AIR, _LOWERED_TISSUE = (-2150, -1700), (-1150, -850)
_DENSER_THAN_ENAMEL_HU = 4000
_TENFOLD_AIR = (-11_000, -9000)
_WIDEST_NARROW_WINDOW_HU = 100
# Z-scores have a deviation near 1, and even metal stays within 50 of them. Anatomy in HU has a
# deviation of tens at the least.
_MOST_SCALED_STD, _MOST_SCALED_VALUE = 4, 50


def require_hu(image: Array) -> None:
    """Refuse values that are plainly not HU. Crops, windows, masks and scans of air all pass."""
    sample = _sample(image)
    if not (values := sample[np.isfinite(sample)]).size:
        return
    if cause := _rescaled(sample) or _grey_levels(image, values) or _shifted(values):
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
    if (low := values.min()) == (high := values.max()):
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


def _grey_levels(image: Array, values: np.ndarray) -> str | None:
    """A brain window in HU fits 8 bits too, and a masked organ's brightest pixel may be 255."""
    if values.min() < 0 or not _WIDEST_NARROW_WINDOW_HU < values.max() <= 255:
        return None
    is_stretched = float(image.max()) == 255 and ((values % 1).any() or (values == 255).sum() > 4)
    if is_stretched or "uint8" in str(image.dtype):
        return "they run from 0 to 255, as in an image that was scaled to 8 bits"
    return None


def _shifted(values: np.ndarray) -> str | None:
    if (values > _DENSER_THAN_ENAMEL_HU).mean() > 0.5:
        return "most are above 4000, as in stored values or negative ones read as unsigned"
    tissue = _share(values, *_LOWERED_TISSUE)
    if _holds_air(values, *_LOWERED_AIR) and tissue > max(0.05, 4 * _share(values, -200, 300)):
        return "air is near -2000 and tissue near -1000, as if 1024 had been subtracted twice"
    if _holds_air(values, *_TENFOLD_AIR):
        return "air is near -10000, as in stored values that count tenths of an HU"
    if _is_stored(values):
        return "there is no air at -1000 and much near +1000, as in stored values (HU + 1024)"
    # Padding is then 0 or less, and no soft tissue is.
    if _share(values, -200, -1) < 0.002 and _is_stored(values[values > 0] - 1024):
        return "air is near +1000 and tissue near +2000, as in stored values (HU + 2048)"
    return None


def _holds_air(values: np.ndarray, low: float, high: float) -> bool:
    """Padding may lie as low, but has no noise. Heavy noise may too, but fills the range above."""
    air = values[(values > low) & (values < high)]
    return bool(
        air.size > max(0.05, 2 * _share(values, high, 2 * high - low)) * values.size
        and np.ptp(np.percentile(air, [50, 90])) > 5
    )


def _is_stored(values: np.ndarray) -> bool:
    if not values.size or _share(values, *_AIR_OR_LUNG_HU) > 0.002:
        return False
    if _share(values, *_SHIFTED_AIR) < 0.02:
        return False  # it could as well be a crop of bone
    # Bone is as dense, but spreads over the range below as well, and has soft tissue beside it.
    bone = max(0.05, 2 * _share(values, 450, 720), 20 * _share(values, -450, -100))
    return _share(values, *_SHIFTED_TISSUE) > bone


def _share(values: np.ndarray, low: float, high: float) -> float:
    return float(((values >= low) & (values <= high)).mean())
