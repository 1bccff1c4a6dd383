"""The noise that denoising leaves on purpose, so that the result looks like CT."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.filters import halved, resize

_MOST_SHIFT = 2.0  # of the noise. A larger difference is something that lies in this slice alone.
_FROM_MEAN = 0.65  # more gains PSNR in thin runs, but coarsens their noise and spreads a speck
# The denoised image's change over two pixels, in units of the noise, where flat tissue ends and
# where edges begin, and the power of the share there. Lower slopes and a higher power gain PSNR and
# blur faint edges, which a slice alone can afford less than a thin run.
_EDGES_ALONE, _EDGES_THIN = (0.95, 1.6, 1.4), (0.35, 0.8, 1.8)
# A peak's height over the pixels around it, in units of the noise, from doubtful to certain.
# Lower figures would brighten false specks.
_DOUBTFUL_PEAK, _CERTAIN_PEAK = 1.0, 2.0


@dataclass(frozen=True)
class Remainder:
    """How much of the predicted noise stays in the result.

    A network cannot tell all noise from anatomy along edges, so more stays there in any case.
    Leaving less there on purpose evens the noise out. A clear, small peak keeps all of its noise,
    since part of what is predicted there is the calcification itself.

    Attributes:
        share: in flat tissue, where the flow stops at this share of its start time. Among edges it
            is raised to a power.
        thinness: 1 in a thin run, where what stays is mostly the noise of the neighbours' mean. At
            0 it is the slice's own.
        highest: in standard deviations. Of a peak beyond it only `share` cubed stays.
    """

    share: float
    thinness: float
    highest: float

    def velocity(self, noise: Tensor, shift: Tensor | None, fine: Tensor, sigma: Tensor) -> Tensor:
        """What leaves this remainder when it is followed for `1 - share` of the start time.

        Args:
            noise: the prediction, pixel-unshuffled and in units of `sigma`. It is overwritten.
            shift: the neighbours' mean minus the slice, likewise, if there are neighbours.
            fine: the slice in HU, pixel-unshuffled.
        """
        clean = fine.mean(1, keepdim=True).addcmul_(noise.mean(1, keepdim=True), sigma, value=-1)
        flat, edge, power = (
            alone + self.thinness * (thin - alone)
            for alone, thin in zip(_EDGES_ALONE, _EDGES_THIN, strict=True)
        )
        share = self.share ** (1 + (power - 1) * _ramp(_slope(clean, sigma), flat, edge))
        peaks = _ramp(_height(clean, sigma), _DOUBTFUL_PEAK, _CERTAIN_PEAK)
        share = resize(share, sigma.shape[-2:]).lerp_(share.new_ones(()), peaks)
        left = noise
        if shift is not None and self.thinness:
            small = shift - F.hardshrink(shift, _MOST_SHIFT)
            left = left.add(small, alpha=_FROM_MEAN * self.thinness)
        left = left.sub(F.softshrink(left, self.highest), alpha=1 - self.share**2)
        return noise.addcmul_(left, share, value=-1).div_(1 - self.share)


def _ramp(values: Tensor, low: float, high: float) -> Tensor:
    return values.sub_(low).div_(high - low).clamp_(0, 1)


def _slope(clean: Tensor, sigma: Tensor) -> Tensor:
    """Smoothed, and at half the size of its arguments."""
    down, across = F.pad(clean.diff(dim=-2), (0, 0, 0, 1)), F.pad(clean.diff(dim=-1), (0, 1))
    slope = halved(across.square_().addcmul_(down, down)).sqrt_().div_(sigma[..., ::2, ::2])
    return F.avg_pool2d(slope, 3, 1, 1, count_include_pad=False)


def _height(clean: Tensor, sigma: Tensor) -> Tensor:
    """Over the brightest of eight points two steps away, so an edge has next to none."""
    wide = F.pad(clean, (2, 2, 2, 2), mode="replicate")
    rows = torch.maximum(wide[..., :-4, :], wide[..., 4:, :])
    sides = torch.maximum(rows, wide[..., 2:-2, :])
    around = torch.maximum(sides[..., :-4], sides[..., 4:]).maximum(rows[..., 2:-2])
    return (clean - around).div_(sigma)
