"""The QFM paper's estimator for white noise (its Eqs. 14-21)."""

import torch

from ctqfm.errors import InputError
from ctqfm.slices import Array, all_finite, as_tensor

# The expected range and middle range of four standard normal values.
_RANGE, _MIDDLE_RANGE = 2.0588, 0.5940


def estimate_white_noise(image: Array, *, padding: Array | None = None) -> float:
    """The standard deviation of white noise in `(..., rows, columns)`, in the image's units.

    The paper gives a random fifth of the 2x2 blocks to the range and the rest to the middle
    range. This is the mean over all such splits, so it needs no seed. It counts edges as noise
    and misses correlated noise: for CT use `estimate_noise`. Blocks that touch the mask
    `padding` are left out.
    """
    pixels = as_tensor(image)
    if pixels.ndim < 2 or min(pixels.shape[-2:]) < 2 or not all_finite(pixels):
        raise InputError("the estimator needs a finite image of at least 2x2 pixels")
    blocks = pixels.unfold(-2, 2, 2).unfold(-2, 2, 2)
    left, right = blocks[..., 0], blocks[..., 1]
    high, low = torch.maximum(left, right), torch.minimum(left, right)
    full = high.amax(-1) - low.amin(-1)
    middle = (high.amin(-1) - low.amax(-1)).abs()
    estimates = 0.2 * full / _RANGE + 0.8 * middle / _MIDDLE_RANGE
    if padding is not None:
        mask = torch.as_tensor(padding, device=pixels.device).bool()
        estimates = estimates[~mask.unfold(-2, 2, 2).unfold(-2, 2, 2).any((-1, -2))]
    return float(estimates.mean()) if estimates.numel() else 0.0
