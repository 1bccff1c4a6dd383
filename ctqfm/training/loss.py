"""The flow-matching loss, and penalties for fading a real lesion or drawing a false one."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.devices import native_precision
from ctqfm.flow.network import UNet
from ctqfm.flow.prediction import unit_noise
from ctqfm.flow.sparing import without_low_frequencies
from ctqfm.training.bank import Batch
from ctqfm.training.lesions import RINGS, Lesions, in_cells

# Each weight buys its property with squared error. At 12, the contrast's kept 4 points more of
# a faint lesion than at 3, for 0.15 dB and a coarser texture.
_EDGE_WEIGHT, _CONTRAST_WEIGHT, _SPECK_WEIGHT = 25.0, 3.5, 12.0
# In units of the noise: how little detail is flat, and how large an error is a speck.
_FLAT_SIGMAS, _SPECK_SIGMAS = 0.12, 0.3
_SPECKS_ABOVE_PER_MM = 0.14  # coarser errors are the price of keeping faint lesions
# An error of any size that is this bright could pass for a calcification, once the noise that is
# left on purpose lies on top of it.
_BRIGHT_HU, _BRIGHT_WEIGHT = 55.0, 30.0


def flow_loss(network: UNet, batch: Batch) -> Tensor:
    """The paper's Eq. 26 over the local noise variance: 1 is doing nothing, 0 is perfect."""
    device = batch.noisy.device
    # Inside another autocast block, the cache would keep the first step's weights for ever.
    halved = native_precision(device) == "bfloat16"
    with torch.autocast(device.type, torch.bfloat16, halved, cache_enabled=False):
        predicted = unit_noise(
            network, batch.noisy, batch.sigma_hu, batch.pixel_mm, batch.cycles, batch.neighbours
        )
    error = (batch.noisy - batch.clean) / batch.sigma_hu - predicted
    if not batch.lesions:
        return (batch.weight * error.square()).sum() / batch.weight.sum()
    twins, offset = len(batch.lesions.shape), batch.lesions.offset
    without, same, opposite = error[:twins], error[-2 * twins : -twins], error[-twins:]
    # In the mean of opposite noises, what the network let through cancels and its bias remains.
    bias = in_cells((same + opposite) / 2, offset)
    total = (batch.weight * error.square()).sum() + blurred_edges(bias, batch.lesions)
    if not batch.measured:
        total = total + specks(error, batch)
    change_hu = in_cells((same - without) * batch.sigma_hu[:twins], offset)
    return total / batch.weight.sum() + lost_contrast(change_hu, batch.lesions)


def specks(error: Tensor, batch: Batch) -> Tensor:
    """The squared excess of large, fine errors, and of bright ones, where the image is flat."""

    def blurred(values: Tensor) -> Tensor:
        return F.avg_pool2d(values, 5, 1, 2, count_include_pad=False)

    # Pooling is many times faster with the patches as channels, last in memory.
    clean = batch.clean.transpose(0, 1).contiguous(memory_format=torch.channels_last)
    detail = blurred((clean - blurred(clean)).square()).transpose(0, 1)
    flat = detail < (_FLAT_SIGMAS * batch.sigma_hu).square()
    spared = _SPECKS_ABOVE_PER_MM * batch.pixel_mm.view(-1, 1, 1, 1)
    excess = (without_low_frequencies(error, (1, 1), spared).abs() - _SPECK_SIGMAS).relu()
    bright = (error - _BRIGHT_HU / batch.sigma_hu).relu()
    penalty = _SPECK_WEIGHT * excess.square() + _BRIGHT_WEIGHT * bright.square()
    return (batch.weight * flat * penalty).sum()


def lost_contrast(change_hu: Tensor, lesions: Lesions) -> Tensor:
    """The mean square of how far each lesion falls short of its due contrast, or passes its own.

    Squared error alone is least when a doubtful lesion is faded. `change_hu` is the error with
    the lesions minus the error without them.
    """
    area = lesions.shape.square().sum((2, 3), keepdim=True).clamp(min=0.5)
    kept = 1 + (change_hu * lesions.shape).sum((2, 3), keepdim=True) / (area * lesions.contrast_hu)
    short = ((lesions.wanted - kept).relu() + (kept - 1).relu()) * (lesions.wanted > 0)
    # Past 0.25 the penalty grows in a line, so that one lost lesion cannot steer a whole step.
    return _CONTRAST_WEIGHT * 2 * F.huber_loss(short, torch.zeros_like(short), delta=0.25)


def blurred_edges(bias: Tensor, lesions: Lesions) -> Tensor:
    """The squared mean of `bias`, in units of the noise, in thin rings along each edge."""
    rings = lesions.ring.flatten(2)

    def by_ring(values: Tensor) -> Tensor:
        sums = values.new_zeros(*rings.shape[:2], RINGS)
        return sums.scatter_add(2, rings, values.flatten(2))[..., 1:]

    sizes = by_ring(torch.ones_like(bias)).clamp(min=1)
    return _EDGE_WEIGHT * (by_ring(bias).square() / sizes).sum()
