"""The 8-bit numbers that a network may be trained to hold its values and weights in.

Training rounds as `integer_network` does, and passes gradients through as if it had not.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Layer = nn.Conv2d | nn.ConvTranspose2d
_MOST_WEIGHT = 127


@dataclass(frozen=True)
class Grid:
    """The byte `b` stands for `(b - zero) * step`."""

    step: float
    zero: int

    @property
    def low(self) -> float:
        return -self.zero * self.step

    @property
    def high(self) -> float:
        return (255 - self.zero) * self.step

    def encoded(self, x: Tensor) -> Tensor:
        """The nearest bytes."""
        # By way of int32 the conversion is vectorised.
        return torch.add(self.zero + 0.5, x, alpha=1 / self.step).clamp_(0, 255).int().byte()

    def rounded(self, x: Tensor) -> Tensor:
        x = F.hardtanh(x, self.low, self.high)
        x.detach().div_(self.step).round_().mul_(self.step)
        return x


# A finer step adds less rounding noise to the result, and leaves less room for strong edges.
INPUT, STREAM, HIDDEN = Grid(1 / 32, 128), Grid(1 / 16, 128), Grid(1 / 16, 0)


def whole_weights(layer: Layer) -> tuple[Tensor, Tensor]:
    """A convolution's weights as whole numbers, and the step that each output's are in."""
    weight = layer.weight.detach()
    inputs = int(not isinstance(layer, nn.ConvTranspose2d))
    step = weight.abs().amax((inputs, 2, 3), keepdim=True).clamp(min=1e-12) / _MOST_WEIGHT
    return (weight / step).round_(), step


def convolve(layer: Layer, x: Tensor) -> Tensor:
    """`layer(x)` with rounded weights."""
    rounding = torch.mul(*whole_weights(layer)).sub_(layer.weight.detach())
    return torch.func.functional_call(layer, {"weight": layer.weight + rounding}, x)
