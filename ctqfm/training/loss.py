"""The flow-matching loss, and penalties for fading a real lesion or drawing a false one."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.devices import network_dtype
from ctqfm.flow.field import unit_noise
from ctqfm.flow.network import UNet
from ctqfm.flow.sparing import TRAINED_PER_MM, without_low_frequencies
from ctqfm.training.bank import Batch
from ctqfm.training.lesions import RINGS, Lesions

_EDGE_WEIGHT, _CONTRAST_WEIGHT, _SPECK_WEIGHT = 15.0, 160.0, 12.0
_FLAT_SIGMAS, _SPECK_SIGMAS = 0.12, 0.3


def flow_loss(network: UNet, batch: Batch) -> Tensor:
    """The paper's Eq. 26 over the local noise variance: 1 is doing nothing, 0 is perfect."""
    device = batch.noisy.device
    with torch.autocast(
        device.type, enabled=network_dtype(device) == torch.bfloat16, dtype=torch.bfloat16
    ):
        predicted = unit_noise(network, batch.noisy, batch.sigma_hu, batch.pixel_mm, batch.cycles)
    error = predicted - (batch.noisy - batch.clean) / batch.sigma_hu
    total = (batch.weight * error.square()).sum()
    if batch.lesions:
        spared = TRAINED_PER_MM * batch.pixel_mm.view(-1, 1, 1, 1)
        error = without_low_frequencies(error, (1, 1), spared)
        total = total + squared_bias(error, batch.lesions) + specks(error, batch)
    return total / batch.weight.sum()


def specks(error: Tensor, batch: Batch) -> Tensor:
    """The squared excess of large errors where the clean image is flat."""

    def blurred(values: Tensor) -> Tensor:
        return F.avg_pool2d(values, 5, 1, 2, count_include_pad=False)

    # Pooling is many times faster with the patches as channels, last in memory.
    clean = batch.clean.chunk(2)[0].transpose(0, 1).contiguous(memory_format=torch.channels_last)
    detail = blurred((clean - blurred(clean)).square()).transpose(0, 1)
    flat = detail < (_FLAT_SIGMAS * batch.sigma_hu.chunk(2)[0]).square()
    excess = (error.abs() - _SPECK_SIGMAS).relu().square()
    return _SPECK_WEIGHT * (batch.weight * flat.repeat(2, 1, 1, 1) * excess).sum()


def squared_bias(error: Tensor, lesions: Lesions) -> Tensor:
    """The squared mean error along each lesion's edge, and in each faint lesion's contrast.

    Squared error alone is least when a doubtful lesion is faded. The batch's halves hold the same
    patches in independent noise, so their errors' product has the mean bias^2, with no variance.
    """
    rings = lesions.ring.flatten(2)

    def by_ring(values: Tensor) -> Tensor:
        sums = values.new_zeros(*rings.shape[:2], RINGS)
        return sums.scatter_add(2, rings, values.flatten(2).expand_as(rings))[..., 1:]

    def by_shape(values: Tensor) -> Tensor:
        return (values * lesions.shape).sum((2, 3), keepdim=True)

    first, second = error.chunk(2)
    edge = by_ring(first) * by_ring(second) / by_ring(torch.ones_like(first)).clamp(min=1)
    contrast = by_shape(first) * by_shape(second) / by_shape(lesions.shape).clamp(min=1)
    return 2 * (_EDGE_WEIGHT * edge.sum() + _CONTRAST_WEIGHT * (lesions.faintness * contrast).sum())
