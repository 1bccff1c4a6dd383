"""The noise that denoising leaves on purpose, so that the result looks like CT."""

from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from ctqfm.filters import halved, resize

_MOST_SHIFT = 2.0  # of the noise. A larger difference is something that lies in this slice alone.
# The denoised image's change over two pixels, in units of the noise, from flat tissue to edges.
# Lower figures would take a faint lesion for an edge, and dim it.
_FLAT_SLOPE, _EDGE_SLOPE = 0.35, 0.8
_EDGE_POWER = 1.8


@dataclass(frozen=True)
class Remainder:
    """How much of the predicted noise stays in the result.

    A network cannot tell all noise from anatomy along edges, so more stays there in any case.
    Leaving less there on purpose evens the noise out.

    Attributes:
        share: in flat tissue, where the flow stops at this share of its start time. Among edges it
            is raised to the power `_EDGE_POWER`.
        from_mean: how far, from 0 to 1, what stays is the noise of the neighbours' mean and not
            the slice's own.
        highest: in standard deviations. Of a peak beyond it only `share` cubed stays.
    """

    share: float
    from_mean: float
    highest: float

    def velocity(self, noise: Tensor, shift: Tensor | None, fine: Tensor, sigma: Tensor) -> Tensor:
        """What leaves this remainder when it is followed for `1 - share` of the start time.

        Args:
            noise: the prediction, pixel-unshuffled and in units of `sigma`. It is overwritten.
            shift: the neighbours' mean minus the slice, likewise, if there are neighbours.
            fine: the slice in HU, pixel-unshuffled.
        """
        clean = fine.mean(1, keepdim=True).addcmul_(noise.mean(1, keepdim=True), sigma, value=-1)
        share = self.share ** (1 + (_EDGE_POWER - 1) * _among_edges(clean, sigma))
        left = noise
        if shift is not None and self.from_mean:
            left = left.add(shift - F.hardshrink(shift, _MOST_SHIFT), alpha=self.from_mean)
        left = left.sub(F.softshrink(left, self.highest), alpha=1 - self.share**2)
        return noise.addcmul_(left, resize(share, sigma.shape[-2:]), value=-1).div_(1 - self.share)


def _among_edges(clean: Tensor, sigma: Tensor) -> Tensor:
    """From 0 to 1, at half the size of its arguments."""
    down, across = F.pad(clean.diff(dim=-2), (0, 0, 0, 1)), F.pad(clean.diff(dim=-1), (0, 1))
    slope = halved(across.square_().addcmul_(down, down)).sqrt_().div_(sigma[..., ::2, ::2])
    slope = F.avg_pool2d(slope, 3, 1, 1, count_include_pad=False)
    return slope.sub_(_FLAT_SLOPE).div_(_EDGE_SLOPE - _FLAT_SLOPE).clamp_(0, 1)
