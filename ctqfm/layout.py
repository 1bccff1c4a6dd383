"""Quick moves of images between the layouts in memory that convolutions and arithmetic want."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def channels_last(planes: Sequence[Tensor], dtype: torch.dtype) -> Tensor:
    """`(batch, channels, rows, columns)` planes joined, in the layout that convolutions want."""
    joined = torch.cat([plane.to(dtype) for plane in planes], 1)
    return transposed(joined.flatten(2)).unflatten(1, joined.shape[2:]).movedim(3, 1)


def channels_first(image: Tensor) -> Tensor:
    """A convolution's result as contiguous planes of float32."""
    return transposed(image.movedim(1, 3).flatten(1, 2)).view(image.shape).float()


def transposed(matrices: Tensor) -> Tensor:
    """`matrices.mT.contiguous()` for `(count, rows, columns)`.

    As a shuffle of channels it is vectorised on a CPU, and several times as fast.
    """
    count, rows, columns = matrices.shape
    if matrices.requires_grad or not matrices.is_cpu:
        return matrices.mT.contiguous()
    channels = matrices.contiguous().view(count, 1, 1, -1).movedim(3, 1)
    return F.channel_shuffle(channels, rows).view(count, columns, rows)


def unshuffled(image: Tensor) -> Tensor:
    """`(batch, 1, rows, columns)` as the four half-size planes of `pixel_unshuffle`."""
    batch, _, rows, columns = image.shape
    planes = transposed(image.reshape(batch * rows, columns // 2, 2))
    return planes.view(batch, rows // 2, 4, columns // 2).transpose(1, 2).contiguous()


def interleaved(planes: Tensor) -> Tensor:
    """The inverse of `unshuffled`."""
    batch, _, rows, columns = planes.shape
    pairs = planes.transpose(1, 2).reshape(batch * rows * 2, 2, columns)
    return transposed(pairs).view(batch, 1, 2 * rows, 2 * columns)
