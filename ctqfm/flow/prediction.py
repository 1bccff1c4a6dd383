"""What the network is shown, and how its answer is read as noise."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.filters import halved, resize
from ctqfm.flow.gate import Blend, Neighbours
from ctqfm.flow.network import UNet
from ctqfm.flow.remainder import Remainder
from ctqfm.layout import channels_first, interleaved, unshuffled

INPUTS, OUTPUTS = 12, 4
BLEND_INPUTS = 6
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
    remainder: Remainder | None = None,
) -> Tensor:
    """The predicted noise over its local standard deviation.

    With neighbours, the U-Net cleans their weighted mean at the noise level that the mean leaves,
    and also sees what the mean left out.

    Args:
        hu: `(batch, 1, rows, columns)`.
        sigma_hu: the standard deviation of the noise that remains, in the same shape.
        pixel_mm: `(batch,)`.
        cycles: `(batch,)`, the noise spectrum's mean frequency in cycles per pixel.
        remainder: what is to stay of the noise. The answer is then the velocity that leaves it.
    """
    rows, columns = hu.shape[-2:]
    multiple = max(2 ** len(network.encoders), 4)
    extra = (0, -columns % multiple, 0, -rows % multiple)
    if any(extra):
        hu, sigma_hu = (F.pad(image, extra, mode="replicate") for image in (hu, sigma_hu))
        if neighbours:
            wider = F.pad(neighbours.differences, extra, mode="replicate")
            neighbours = replace(neighbours, differences=wider)
    fine, sigma = unshuffled(hu), sigma_hu[..., ::2, ::2].contiguous()
    if network.gate and neighbours:
        blend = network.gate(fine, sigma, pixel_mm, cycles, neighbours)
        planes = _inputs(fine.addcmul(blend.shift, sigma), sigma * blend.level, pixel_mm, cycles)
        answer = _answer(network, planes + _left_out(blend, neighbours.spacing_mm))
        noise, shift = (blend.level * answer).sub_(blend.shift), blend.shift
    else:
        planes = _inputs(fine, sigma, pixel_mm, cycles)
        nothing = [sigma.new_zeros(()).expand(len(hu), BLEND_INPUTS, *sigma.shape[-2:])]
        noise, shift = _answer(network, planes + nothing if network.gate else planes), None
    if remainder:
        noise = remainder.velocity(noise, shift, fine, sigma)
    return interleaved(noise)[..., :rows, :columns]


def _answer(network: UNet, planes: list[Tensor]) -> Tensor:
    return channels_first(network(network.joined(planes)))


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
