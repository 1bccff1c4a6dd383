"""An `eight_bit` U-Net in integers, on oneDNN's convolutions. It takes half of bfloat16's time.

torch offers these kernels only as the operators that its own compiler calls.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ctqfm.flow.eight_bit import HIDDEN, INPUT, STREAM, Grid, Layer, whole_weights
from ctqfm.flow.network import Block, UNet
from ctqfm.layout import channels_last


@dataclass(frozen=True)
class _Kernel:
    """A convolution of bytes on the grid `given`."""

    given: Grid
    weights: tuple[Tensor, Tensor, Tensor]
    bias: Tensor
    geometry: tuple[list[int], list[int], list[int], int]

    @classmethod
    def of(cls, layer: Layer, given: Grid, abreast: int = 1) -> "_Kernel":
        """Each pixel of its result holds the channels of `abreast` pixels of a row."""
        whole, step = whole_weights(layer)
        bias, step = layer.get_parameter("bias").detach().float(), step.flatten()
        if isinstance(layer, nn.ConvTranspose2d):
            # See `_add_enlarged`. The two taps give the lower and the upper row.
            whole = whole.flip(2).permute(3, 1, 0, 2).flatten(0, 1)[..., None]
            bias, step, stride, padding = bias.tile(2), step.tile(2), [1, 1], [1, 0]
        else:
            whole = torch.cat([F.pad(whole, (k, abreast - 1 - k)) for k in range(abreast)])
            bias, step, padding = bias.tile(abreast), step.tile(abreast), [*map(int, layer.padding)]
            stride = [layer.stride[0], layer.stride[1] * abreast]
        geometry = (stride, padding, [1, 1], 1)
        packed = torch.ops.onednn.qconv_prepack(
            whole.to(torch.int8).contiguous(), step, given.step, given.zero, *geometry
        )
        return cls(given, (packed, step, torch.zeros_like(step).long()), bias, geometry)

    def __call__(self, x: Tensor, grid: Grid | None) -> Tensor:
        """Bytes on `grid`, whose ends clip as a ReLU does, or else float32."""
        result = (grid.step, grid.zero, None) if grid else (1.0, 0, torch.float32)
        return torch.ops.onednn.qconv_pointwise(
            *self._operands(x), self.bias, *self.geometry, *result, "none", [], ""
        )

    def add_to(self, stream: Tensor, x: Tensor) -> Tensor:
        """In place."""
        scale = (STREAM.step, STREAM.zero)
        summing: tuple[Any, ...] = (*scale, None, *scale, "sum", None, None, [], None)
        return torch.ops.onednn.qconv2d_pointwise.binary(
            *self._operands(x), stream, self.bias, *self.geometry, *summing
        )

    def _operands(self, x: Tensor) -> tuple[Any, ...]:
        return x, self.given.step, self.given.zero, *self.weights


class IntegerUNet(UNet):
    """For inference alone."""

    def settle(self, dtype: torch.dtype) -> None:
        """Only the gate keeps to floating point."""
        if self.gate:
            self.gate.to(dtype)

    def joined(self, planes: Sequence[Tensor]) -> Tensor:
        return channels_last([*map(INPUT.encoded, planes)], torch.uint8)

    def forward(self, x: Tensor) -> Tensor:
        kernels = self._kernels
        answer = kernels[self.tail](self._level(kernels[self.head](x, STREAM), 0), None)
        return answer.movedim(1, 3).view(len(x), *x.shape[2:], -1).movedim(3, 1)

    def _level(self, x: Tensor, level: int) -> Tensor:
        for block in self.encoders[level].children():
            x = self._block(block, x)
        if level == len(self.downs):
            return x
        below = self._level(self._kernels[self.downs[level]](x, STREAM), level + 1)
        _add_enlarged(self._kernels[self.ups[level]], x, below)
        return self._block(self.decoders[level], x)

    def _block(self, block: nn.Module, x: Tensor) -> Tensor:
        first, second = (self._kernels[layer] for layer in block.children())
        return second.add_to(x, first(x, HIDDEN))

    @cached_property
    def _kernels(self) -> dict[nn.Module, _Kernel]:
        given: dict[Layer, Grid] = {self.head: INPUT}
        given |= {each.second: HIDDEN for each in self.modules() if isinstance(each, Block)}
        # Four outputs would fill only a quarter of a vector. Rows are multiples of `abreast` long.
        abreast: dict[Layer, int] = {self.tail: min(2 ** len(self.downs), 4)}
        return {
            layer: _Kernel.of(layer, given.get(layer, STREAM), abreast.get(layer, 1))
            for layer in self._layers()
        }

    def __getstate__(self) -> dict[str, Any]:
        """Packed weights cannot be copied or pickled."""
        return {name: value for name, value in vars(self).items() if name != "_kernels"}


def _add_enlarged(kernel: _Kernel, fine: Tensor, coarse: Tensor) -> None:
    """A 2x2 transposed convolution, which oneDNN's operators lack, as a plain one.

    Each coarse row is an image of its own, and two taps over its padding make two rows of it. In
    those, a pair of fine pixels is one pixel with twice the channels.
    """
    batch, channels, rows, columns = coarse.shape
    lines = coarse.movedim(1, 3).view(batch * rows, 1, columns, channels).movedim(3, 1)
    kernel.add_to(fine.movedim(1, 3).view(batch * rows, 2, columns, -1).movedim(3, 1), lines)
