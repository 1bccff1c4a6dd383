"""A residual U-Net with no normalisation layers."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ctqfm.flow.gate import Gate


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)
        nn.init.zeros_(self.second.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(x)


class UNet(nn.Module):
    """Each level but the last has `blocks[level]` blocks on the way down and one on the way up.

    Sides must be multiples of `2 ** (len(widths) - 1)`. With `neighbours` on each side, it also
    holds the gate that weights them.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        widths: Sequence[int],
        blocks: Sequence[int],
        neighbours: int = 0,
    ) -> None:
        super().__init__()
        self.head = nn.Conv2d(inputs, widths[0], 3, padding=1)
        self.encoders = nn.ModuleList(
            nn.Sequential(*(Block(width) for _ in range(count)))
            for width, count in zip(widths, blocks, strict=True)
        )
        self.downs = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2) for a, b in pairwise(widths))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, stride=2) for a, b in pairwise(widths))
        self.decoders = nn.ModuleList(Block(width) for width in widths[:-1])
        self.tail = nn.Conv2d(widths[0], outputs, 3, padding=1)
        nn.init.zeros_(self.tail.weight)
        self.gate = Gate(neighbours) if neighbours else None
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, x: Tensor) -> Tensor:
        return self.tail(self._level(self.head(x), 0))

    def _level(self, x: Tensor, level: int) -> Tensor:
        x = self.encoders[level](x)
        if level == len(self.downs):
            return x
        below = self._level(self.downs[level](x), level + 1)
        return self.decoders[level](self.ups[level](below).add_(x))
