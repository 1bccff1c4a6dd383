"""What the network is shown, and how its answer is read as noise."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.filters import channels_last, halved, resize
from ctqfm.flow.gate import Blend, Neighbours
from ctqfm.flow.network import UNet

INPUTS, OUTPUTS = 12, 4
BLEND_INPUTS = 6
_MOST_SHIFT = 2.0  # in standard deviations of the slice's noise
# What training covers. Values outside are shown as the nearest end.
_SIGMA_RANGE_HU = (2.0, 400.0)
_PIXEL_RANGE_MM = (0.3, 1.8)
_CYCLES_RANGE = (0.06, 0.4)


def unit_noise(
    network: UNet,
    hu: Tensor,
    sigma_hu: Tensor,
    pixel_mm: Tensor,
    cycles: Tensor,
    neighbours: Neighbours | None = None,
    toward_mean: float = 0.0,
) -> Tensor:
    """The predicted noise over its local standard deviation.

    With neighbours, the U-Net cleans their weighted mean at the noise level that the mean leaves,
    and also sees what the mean left out.

    Args:
        hu: `(batch, 1, rows, columns)`.
        sigma_hu: the standard deviation of the noise that remains, in the same shape.
        pixel_mm: `(batch,)`.
        cycles: `(batch,)`, the noise spectrum's mean frequency in cycles per pixel.
        toward_mean: a share of the slice's difference from that mean to count as noise once more.
    """
    rows, columns = hu.shape[-2:]
    multiple = max(2 ** len(network.encoders), 4)
    extra = (0, -columns % multiple, 0, -rows % multiple)
    if any(extra):
        hu, sigma_hu = (F.pad(image, extra, mode="replicate") for image in (hu, sigma_hu))
        if neighbours:
            wider = F.pad(neighbours.differences, extra, mode="replicate")
            neighbours = replace(neighbours, differences=wider)
    fine, sigma = F.pixel_unshuffle(hu, 2), sigma_hu[..., ::2, ::2].contiguous()
    if network.gate and neighbours:
        blend = network.gate(fine, sigma, pixel_mm, cycles, neighbours)
        planes = _inputs(fine.addcmul(blend.shift, sigma), sigma * blend.level, pixel_mm, cycles)
        answer = _answer(network, planes + _left_out(blend, neighbours.spacing_mm))
        noise = (blend.level * answer.contiguous()).sub_(blend.shift)
        if toward_mean:
            # A larger difference is something that lies in this slice alone.
            noise.sub_(blend.shift - F.hardshrink(blend.shift, _MOST_SHIFT), alpha=toward_mean)
    else:
        planes = _inputs(fine, sigma, pixel_mm, cycles)
        nothing = [sigma.new_zeros(()).expand(len(hu), BLEND_INPUTS, *sigma.shape[-2:])]
        noise = _answer(network, planes + nothing if network.gate else planes)
    return _interleaved(noise)[..., :rows, :columns]


def _answer(network: UNet, planes: list[Tensor]) -> Tensor:
    return network(channels_last(planes, network.head.weight.dtype))


def _interleaved(planes: Tensor) -> Tensor:
    """`pixel_shuffle` to float32, which is slow for four channels, by way of complex pairs."""
    batch, _, rows, columns = planes.shape
    if planes.is_contiguous():
        left, right = planes.float().view(batch, 2, 2, rows, columns).permute(2, 0, 3, 1, 4)
        whole_rows = torch.complex(left, right).contiguous()
    else:
        pairs = planes.permute(0, 2, 3, 1).float().contiguous().view(batch, rows, columns, 2, 2)
        whole_rows = torch.view_as_complex(pairs).transpose(2, 3).contiguous()
    return torch.view_as_real(whole_rows).view(batch, 1, 2 * rows, 2 * columns)


def _inputs(fine: Tensor, sigma: Tensor, pixel_mm: Tensor, cycles: Tensor) -> list[Tensor]:
    """Half-size planes of order 1, formed in float32 because bfloat16 cannot hold HU."""
    quarter = halved(fine.mean(1, keepdim=True))
    smooth = resize(quarter, sigma.shape[-2:])
    smoother = resize(F.avg_pool2d(quarter, 5, 1, 2, count_include_pad=False), sigma.shape[-2:])
    return [
        _compress((fine - smooth) / sigma, 12) / 2,
        _compress((smooth - smoother) / sigma, 4),
        _compress((fine - 40) / 200, 2),
        (sigma.clamp(*_SIGMA_RANGE_HU) / 30).log(),
        ((pixel_mm.clamp(*_PIXEL_RANGE_MM) / 0.75).log() * 2).view(-1, 1, 1, 1).expand_as(sigma),
        ((cycles.clamp(*_CYCLES_RANGE) / 0.22).log() * 3).view(-1, 1, 1, 1).expand_as(sigma),
    ]


def _left_out(blend: Blend, spacing_mm: Tensor) -> list[Tensor]:
    """`BLEND_INPUTS` planes, all of them zero where no neighbour has any weight."""
    gained = 2 * (1 - blend.level)
    return [_compress(blend.shift, 8), gained, gained * (spacing_mm / 1.5).log().view(-1, 1, 1, 1)]


def _compress(x: Tensor, limit: float) -> Tensor:
    """Linear near 0 and bounded by `limit`, so that metal cannot flood the network."""
    return x * torch.addcmul(x.new_ones(()), x, x, value=limit**-2).rsqrt()
