"""The flow-matching loss."""

import torch
from torch import Tensor

from ctqfm.devices import network_dtype
from ctqfm.flow.field import unit_noise
from ctqfm.flow.network import UNet
from ctqfm.training.bank import Batch


def flow_loss(network: UNet, batch: Batch) -> Tensor:
    """The paper's Eq. 26 over the local noise variance: 1 is doing nothing, 0 is perfect."""
    device = batch.noisy.device
    with torch.autocast(
        device.type, enabled=network_dtype(device) == torch.bfloat16, dtype=torch.bfloat16
    ):
        predicted = unit_noise(network, batch.noisy, batch.sigma_hu, batch.pixel_mm, batch.cycles)
    error = predicted - (batch.noisy - batch.clean) / batch.sigma_hu
    return (batch.weight * error.square()).sum() / batch.weight.sum()
