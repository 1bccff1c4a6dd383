"""The QFM paper's estimator for white noise (its Eqs. 14-21)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.devices import plain_torch
from ctqfm.errors import InputError
from ctqfm.slices import Array, all_finite, as_tensor

# The expected range and middle range of four standard normal values.
_RANGE, _MIDDLE_RANGE = 2.0588, 0.5940
_FLATTEST_SHARE = 0.25


@plain_torch()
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


def estimate_where_flat(plane: Tensor, clipped: Tensor) -> float:
    """The same estimator on the flattest blocks of one plane, where edges cannot inflate it.

    Flatness is judged on the blocks' means, which are independent of their ranges.
    """
    means = F.avg_pool2d(plane[None], 2)
    detail = (means - F.avg_pool2d(means, 3, 1, 1, count_include_pad=False)).abs()
    usable = F.max_pool2d(clipped[None].float(), 2)[0] == 0
    if not usable.any():
        return 0.0
    structure = F.avg_pool2d(detail, 5, 1, 2, count_include_pad=False)[0]
    limit = structure[usable].kthvalue(math.ceil(_FLATTEST_SHARE * int(usable.sum()))).values
    left_out = (~usable | (structure > limit)).repeat_interleave(2, 0).repeat_interleave(2, 1)
    return estimate_white_noise(plane[: len(left_out), : left_out.shape[1]], padding=left_out)
