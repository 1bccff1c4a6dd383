"""Weight a slice's neighbours pixel by pixel, so that their mean has less noise and no new blur."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ctqfm.filters import halved, resize
from ctqfm.layout import channels_first, channels_last, unshuffled

_WIDTH = 24
# Before training, a neighbour's weight falls by e at this distance, and by e^1.5 where it differs
# from the slice twice as much in power as noise explains. The convolutions learn the rest.
_REACH_MM, _DISTRUST = 2.5, 2.2


def offsets(reach: int) -> list[int]:
    """The order of neighbours in every tensor here: those below, then those above."""
    return [side * step for side in (-1, 1) for step in range(1, reach + 1)]


@dataclass(frozen=True)
class Neighbours:
    """The slices around each of a batch.

    Attributes:
        differences: `(batch, neighbours, rows, columns)`, each minus the slice itself, in HU.
        present: `(batch, neighbours)`. Past the end of a run it is False, and the difference 0.
        correlation: `(batch,)`, of the noise in adjacent slices.
        spacing_mm: `(batch,)`.
    """

    differences: Tensor
    present: Tensor
    correlation: Tensor
    spacing_mm: Tensor

    def to(self, device: torch.device) -> "Neighbours":
        return Neighbours(*(part.to(device) for part in vars(self).values()))


@dataclass(frozen=True)
class Blend:
    """The weighted mean of a slice and its neighbours, on the network's half-size grid.

    Attributes:
        shift: `(batch, 4, rows / 2, columns / 2)`, the mean minus the slice, over its noise.
        level: `(batch, 1, rows / 2, columns / 2)`, the mean's noise over the slice's.
    """

    shift: Tensor
    level: Tensor


class Gate(nn.Module):
    """Four convolutions at a quarter of the image's size, which give each neighbour's weight."""

    def __init__(self, reach: int) -> None:
        super().__init__()
        self.reach = reach
        self.head = nn.Conv2d(5 * reach + 5, _WIDTH, 3, padding=1)
        self.inner = nn.ModuleList(nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1) for _ in range(2))
        self.tail = nn.Conv2d(_WIDTH, 2 * reach, 3, padding=1)
        nn.init.zeros_(self.tail.weight)

    def forward(
        self, fine: Tensor, sigma: Tensor, pixel_mm: Tensor, cycles: Tensor, around: Neighbours
    ) -> Blend:
        """`fine` is the slice in HU, pixel-unshuffled, and `sigma` its noise at that half size."""
        places = fine.new_tensor([0, *offsets(self.reach)])
        # A Gaussian slice profile makes the correlation at a lag of k that at 1 to the power k^2.
        shared = around.correlation.view(-1, 1, 1) ** (places[:, None] - places).square()
        spacing_mm, correlation, pixel_mm, cycles = (
            each.view(-1, 1, 1, 1)
            for each in (around.spacing_mm, around.correlation, pixel_mm, cycles)
        )
        # Noise alone leaves these at about 1, whatever its level, grain and correlation.
        expected = (2.04 - 2 * shared[:, 0, 1:, None, None]).sqrt() * (1.15 - 1.4 * cycles)
        coarse = halved(around.differences) / (sigma * expected)
        power = (halved(coarse.square()) + 0.3).log()
        # Where anatomy changes evenly across slices, opposite neighbours cancel.
        paired = (halved(torch.add(*coarse.chunk(2, 1)).square()) / 2 + 0.3).log()
        like = power[:, :1]
        planes = [
            halved(coarse).clamp(-6, 6),
            power.clamp(max=5),
            paired.clamp(max=5),
            (halved(fine.mean(1, keepdim=True)).clamp(-1000, 1000) + 300) / 500,
            (sigma[..., ::2, ::2].clamp(2, 400) / 30).log(),
            (spacing_mm.clamp(min=0.2) / 1.5).log().expand_as(like),
            (3 * correlation - 1.3).expand_as(like),
            (2 * (pixel_mm.clamp(0.3, 1.8) / 0.75).log()).expand_as(like),
        ]
        x = self.head(channels_last(planes, self.head.weight.dtype))
        for layer in self.inner:
            x = layer(x.relu()).add_(x)
        distance = places[1:, None, None] * spacing_mm / _REACH_MM
        logits = channels_first(self.tail(x)) - distance.square() - _DISTRUST * power.relu()
        with torch.autocast(fine.device.type, enabled=False):
            odds = logits.clamp(-30, 4).exp() * around.present[..., None, None]
            return _blend(odds, shared, around.differences, sigma)


def _blend(odds: Tensor, shared: Tensor, differences: Tensor, sigma_hu: Tensor) -> Blend:
    """`odds` is each neighbour's weight over the slice's own."""
    weights = F.pad(odds, (0, 0, 0, 0, 1, 0), value=1.0)
    weights = weights / weights.sum(1, keepdim=True)
    variance = ((shared @ weights.flatten(2)).view_as(weights) * weights).sum(1, keepdim=True)
    both = resize(torch.cat([variance.sqrt(), weights[:, 1:]], 1), sigma_hu.shape[-2:])
    # Each weight serves 2x2 pixels. As a complex pair it is doubled along a row without a gather.
    doubled = torch.view_as_real(torch.complex(both[:, 1:], both[:, 1:])).flatten(3)[:, :, :, None]
    rows = differences.unflatten(2, (-1, 2))
    total = rows[:, 0] * doubled[:, 0]
    for index in range(1, rows.shape[1]):
        total.addcmul_(rows[:, index], doubled[:, index])
    total = unshuffled(total.flatten(1, 2)[:, None])
    return Blend(total / sigma_hu, both[:, :1])
