"""How much of a reference's information another image still holds, by two measures."""

import math

import numpy as np
from scipy.ndimage import correlate1d, gaussian_filter, minimum_filter, uniform_filter

from ctqfm.units import SOFT_TISSUE_HU

_EYE_VARIANCE, _TINY = 2.0, 1e-10
_VIF_SIDES = (17, 9, 5, 3)
_VIF_LEAST_SIDE = 41
_LESION_MM = 6.0
_LEAST_TISSUE_MM2 = 400.0


def visual_information_fidelity(reference: np.ndarray, test: np.ndarray) -> float:
    """VIF in the pixel domain at four scales (Sheikh and Bovik 2006), as torchmetrics has it.

    The eye's own noise has a variance of 2 in the images' units. It is NaN for a side under 41.
    """
    if min(reference.shape) < _VIF_LEAST_SIDE:
        return math.nan
    pair, kept, held = np.stack([reference, test]).astype(float), 0.0, 0.0
    for side in _VIF_SIDES:
        if side < _VIF_SIDES[0]:
            pair = _local_mean(pair, side)[:, ::2, ::2]
        means = _local_mean(pair, side)
        own, other = np.maximum(_local_mean(pair**2, side) - means**2, 0)
        shared = _local_mean(pair[0] * pair[1], side) - means[0] * means[1]
        gain = np.where((own < _TINY) | (other < _TINY), 0, np.maximum(shared, 0) / (own + _TINY))
        distortion = np.maximum(other - gain * shared, _TINY)
        kept += np.log1p(gain**2 * own / (distortion + _EYE_VARIANCE)).sum()
        held += np.log1p(own / _EYE_VARIANCE).sum()
    return float(kept / held) if held > 1e-3 else math.nan


def _local_mean(images: np.ndarray, side: int) -> np.ndarray:
    """Under a Gaussian window, wherever it fits inside the image."""
    half = side // 2
    window = np.exp(-0.5 * (np.arange(-half, half + 1) / (side / 5)) ** 2)
    window /= window.sum()
    rows = correlate1d(images, window, -1)[..., half:-half]
    return correlate1d(rows, window, -2)[..., half:-half, :]


def relative_detectability(reference: np.ndarray, test: np.ndarray, pixel_mm: float) -> float:
    """d' of a faint 6 mm lesion in `test`, over that in the `reference` that it was made from.

    A matched filter responds by r to the reference's plain soft tissue, and by t to the test's.
    A faint lesion fares as any other faint detail, so it is passed on with the gain
    g = cov(r, t) / var(r), and the ratio g sd(r) / sd(t) is the correlation of r and t. Where noise
    is all there is, that is the square root of the share of the dose. It is NaN with no tissue.
    """
    step = max(math.floor(_LESION_MM / 4 / pixel_mm), 1)
    fine = gaussian_filter(np.stack([reference, test]), _LESION_MM / 4 / pixel_mm, axes=(1, 2))
    fine, mm = fine[:, ::step, ::step], step * pixel_mm
    responses = fine - gaussian_filter(fine, 0.57 * _LESION_MM / mm, axes=(1, 2))
    soft = (fine[0] > SOFT_TISSUE_HU[0]) & (fine[0] < SOFT_TISSUE_HU[1])
    tissue = minimum_filter(soft, round(2.5 * _LESION_MM / mm) | 1)
    if tissue.sum() * mm**2 < 2 * _LEAST_TISSUE_MM2:
        return math.nan
    # Organs' edges would pass through any noise. Tissue that is about as calm as the calmest
    # has none. Taking only the very calmest would take the reference's noise for less than it is.
    busy = uniform_filter(responses[0] ** 2, round(4 * _LESION_MM / mm) | 1)
    calm = tissue & (busy <= 2 * np.percentile(busy[tissue], 10))
    first, second = responses[:, calm].astype(float)
    if first.std() < 0.02:  # HU. A drawn phantom has no faint detail to follow.
        return math.nan
    return float(np.corrcoef(first, second)[0, 1]) if second.std() else 0.0
