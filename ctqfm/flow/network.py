"""A residual U-Net with no normalisation layers."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ctqfm.flow.eight_bit import HIDDEN, INPUT, STREAM, Grid, Layer, convolve, whole_weights
from ctqfm.flow.gate import Gate
from ctqfm.layout import channels_last


class _Part(nn.Module):
    """With `eight_bit`, values keep to the range of their grid, and in training to its points."""

    def __init__(self, eight_bit: bool) -> None:
        super().__init__()
        self.eight_bit = eight_bit

    def _through(self, layer: nn.Module, x: Tensor) -> Tensor:
        assert isinstance(layer, Layer)
        return convolve(layer, x) if self.eight_bit and self.training else layer(x)

    def _held(self, x: Tensor, grid: Grid) -> Tensor:
        if not self.eight_bit:
            return x.relu_() if grid is HIDDEN else x
        return grid.rounded(x) if self.training else x.clamp_(grid.low, grid.high)


class Block(_Part):
    def __init__(self, width: int, eight_bit: bool) -> None:
        super().__init__(eight_bit)
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)
        nn.init.zeros_(self.second.weight)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self._held(self._through(self.first, x), HIDDEN)
        return self._held(self._through(self.second, hidden).add_(x), STREAM)


class UNet(_Part):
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
        eight_bit: bool = False,
    ) -> None:
        super().__init__(eight_bit)
        self.head = nn.Conv2d(inputs, widths[0], 3, padding=1)
        self.encoders = nn.ModuleList(
            nn.Sequential(*(Block(width, eight_bit) for _ in range(count)))
            for width, count in zip(widths, blocks, strict=True)
        )
        self.downs = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2) for a, b in pairwise(widths))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, stride=2) for a, b in pairwise(widths))
        self.decoders = nn.ModuleList(Block(width, eight_bit) for width in widths[:-1])
        self.tail = nn.Conv2d(widths[0], outputs, 3, padding=1)
        nn.init.zeros_(self.tail.weight)
        self.gate = Gate(neighbours) if neighbours else None
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def settle(self, dtype: torch.dtype) -> None:
        """Make the weights ready for inference in `dtype`, rounded as training rounded them."""
        for layer in self._layers() if self.eight_bit else ():
            layer.weight.copy_(torch.mul(*whole_weights(layer)))
        self.to(dtype)

    def _layers(self) -> list[Layer]:
        blocks = [each for each in self.modules() if isinstance(each, Block)]
        inner = [layer for block in blocks for layer in (block.first, block.second)]
        parts = [self.head, *inner, *self.downs, *self.ups, self.tail]
        return [part for part in parts if isinstance(part, Layer)]

    def joined(self, planes: Sequence[Tensor]) -> Tensor:
        """`(batch, channels, rows, columns)` planes of float32 as the input to `forward`."""
        return channels_last(planes, self.head.weight.dtype)

    def forward(self, x: Tensor) -> Tensor:
        x = self._held(self._through(self.head, self._held(x, INPUT)), STREAM)
        return self._through(self.tail, self._level(x, 0))

    def _level(self, x: Tensor, level: int) -> Tensor:
        x = self.encoders[level](x)
        if level == len(self.downs):
            return x
        below = self._level(self._held(self._through(self.downs[level], x), STREAM), level + 1)
        return self.decoders[level](
            self._held(self._through(self.ups[level], below).add_(x), STREAM)
        )
