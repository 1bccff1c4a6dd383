"""From the samples' spread to an interval that covers the truth as often as it claims."""

from dataclasses import dataclass

from torch import Tensor

from ctqfm.filters import gaussian


@dataclass(frozen=True)
class Calibration:
    """std^2 = (factor^2 + 1 / samples) x the samples' locally averaged variance + floor^2.

    The averaging steadies a variance from a few samples, and 1 / samples is the error of their
    mean. The floor, in the prior's units, stands for detail that the prior never draws.
    """

    factor: float
    floor: float

    def apply(self, std: Tensor, samples: int, scale: float) -> Tensor:
        variance = gaussian(std.square(), (2.0, 2.0))
        return ((self.factor**2 + 1 / samples) * variance + (self.floor * scale) ** 2).sqrt()


CT = Calibration(1.0, 0.01)
MRI = Calibration(1.0, 0.01)
