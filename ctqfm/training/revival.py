"""Give fresh weights to the units that no longer fire (Sokar et al. 2023).

A ReLU that is off everywhere gets no gradient, and stays off. Left alone, most units of the
coarser levels end that way, and cost time for nothing.
"""

import numpy as np
import torch
from torch import Tensor, nn

from ctqfm.flow.network import Block, UNet
from ctqfm.training.bank import Batch
from ctqfm.training.loss import predict

_LEAST_SHARE = 0.002  # of the pixels. Units that fire less often than this hardly learn.


@torch.no_grad()
def revive(network: UNet, batch: Batch, rng: np.random.Generator) -> None:
    """A revived unit fires on half of `batch`. Nothing reads it yet, so no answer changes."""
    seen: dict[Block, Tensor] = {}

    def note(block: Block, inputs: tuple[Tensor]) -> None:
        seen[block] = inputs[0].float()

    blocks = [each for each in network.modules() if isinstance(each, Block)]
    hooks = [block.register_forward_pre_hook(note) for block in blocks]
    predict(network, batch)
    for hook in hooks:
        hook.remove()
    for block, x in seen.items():
        dead = (block.first(x) > 0).float().mean((0, 2, 3)) < _LEAST_SHARE
        if dead.any():
            _start_afresh(block.first, dead, x, rng)
            block.second.weight[:, dead] = 0


def _start_afresh(layer: nn.Conv2d, units: Tensor, x: Tensor, rng: np.random.Generator) -> None:
    """Random weights, and a bias that puts each unit's median over `x` at 0."""
    assert layer.bias is not None
    shape = layer.weight[units].shape
    layer.weight[units] = layer.weight.new_tensor(rng.normal(0, shape[1:].numel() ** -0.5, shape))
    layer.bias[units] -= layer(x)[:, units].transpose(0, 1).flatten(1).median(1).values
