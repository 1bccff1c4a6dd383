"""What the network is shown, and how its answer is read as noise."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.filters import resize
from ctqfm.flow.network import UNet

INPUTS, OUTPUTS = 12, 4
_SIGMA_RANGE_HU = (2.0, 400.0)
_PIXEL_RANGE_MM = (0.3, 1.8)
_CYCLES_RANGE = (0.06, 0.4)


def unit_noise(
    network: UNet, hu: Tensor, sigma_hu: Tensor, pixel_mm: Tensor, cycles: Tensor
) -> Tensor:
    """The predicted noise over its local standard deviation.

    Args:
        hu: `(batch, 1, rows, columns)`.
        sigma_hu: the standard deviation of the noise that remains, in the same shape.
        pixel_mm: `(batch,)`.
        cycles: `(batch,)`, the noise spectrum's mean frequency in cycles per pixel.
    """
    rows, columns = hu.shape[-2:]
    multiple = 2 ** len(network.encoders)
    extra = (0, -columns % multiple, 0, -rows % multiple)
    if any(extra):
        hu, sigma_hu = (F.pad(image, extra, mode="replicate") for image in (hu, sigma_hu))
    answer = network(
        _inputs(hu, sigma_hu, pixel_mm, cycles)
        .to(network.head.weight.dtype)
        .contiguous(memory_format=torch.channels_last)
    )
    return _interleaved(answer)[..., :rows, :columns]


def _interleaved(planes: Tensor) -> Tensor:
    """`pixel_shuffle` to float32, which is slow for four channels that lie last in memory."""
    batch, _, rows, columns = planes.shape
    pairs = planes.permute(0, 2, 3, 1).float().contiguous().view(batch, rows, columns, 2, 2)
    whole_rows = torch.view_as_complex(pairs).transpose(2, 3).contiguous()
    return torch.view_as_real(whole_rows).view(batch, 1, 2 * rows, 2 * columns)


def _inputs(hu: Tensor, sigma_hu: Tensor, pixel_mm: Tensor, cycles: Tensor) -> Tensor:
    """Half-size planes of order 1, formed in float32 because bfloat16 cannot hold HU."""
    fine = F.pixel_unshuffle(hu, 2)
    sigma = sigma_hu[..., ::2, ::2]
    quarter = F.avg_pool2d(fine.mean(1, keepdim=True), 2)
    smooth = resize(quarter, sigma.shape[-2:])
    smoother = resize(F.avg_pool2d(quarter, 5, 1, 2, count_include_pad=False), sigma.shape[-2:])
    planes = [
        _compress((fine - smooth) / sigma, 12) / 2,
        _compress((smooth - smoother) / sigma, 4),
        _compress((fine - 40) / 200, 2),
        (sigma.clamp(*_SIGMA_RANGE_HU) / 30).log(),
        (pixel_mm.clamp(*_PIXEL_RANGE_MM) / 0.75).log().view(-1, 1, 1, 1).expand_as(sigma) * 2,
        (cycles.clamp(*_CYCLES_RANGE) / 0.22).log().view(-1, 1, 1, 1).expand_as(sigma) * 3,
    ]
    return torch.cat(planes, 1)


def _compress(x: Tensor, limit: float) -> Tensor:
    """Linear near 0 and bounded by `limit`, so that metal cannot flood the network."""
    return x * torch.rsqrt(1 + (x / limit).square())
