"""Photon noise in a camera's units: fit its gain, and make its variance the same everywhere."""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

_TILE, _BINS = 8, 16
_LEAST = math.sqrt(1.5)  # the transform of no photons


@dataclass(frozen=True)
class PhotonNoise:
    """variance = gain * value + offset. The offset holds the read noise and the black level."""

    gain: float
    offset: float

    def stabilise(self, image: Tensor) -> Tensor:
        """The generalised Anscombe transform, whose result has unit noise."""
        return 2 * (image / self.gain + self.offset / self.gain**2 + 3 / 8).clamp(min=0).sqrt()

    def restore(self, mean: Tensor) -> Tensor:
        """Its unbiased inverse, in the closed form of Mäkitalo and Foi (2011)."""
        d = mean.clamp(min=_LEAST)
        photons = d**2 / 4 + _LEAST / 4 / d - 11 / 8 / d**2 + 5 * _LEAST / 8 / d**3 - 1 / 8
        return self.gain * photons - self.offset / self.gain


def fit_photon_noise(image: Tensor) -> PhotonNoise | None:
    """A line through the local variance against the local mean of one `(rows, columns)` plane.

    It is None where the variance does not grow with the mean, so that the noise is as if white.
    """
    even = image[None, : len(image) // 2 * 2, : image.shape[1] // 2 * 2]
    a, b, c, d = F.pixel_unshuffle(even, 2)
    level = (a + b + c + d).double() / 4
    planes = torch.stack([level, level.square(), (a - b - c + d).square() / 4])
    mean, square, variance = F.avg_pool2d(planes, _TILE // 2).flatten(1).cpu().numpy()
    # Saturated tiles have lost their noise.
    kept = (F.avg_pool2d((even == even.max()).float(), _TILE).flatten() < 0.05).cpu().numpy()
    if kept.sum() < 4 * _BINS:
        return None
    # Bins of equal count follow the background, and bins of equal width the sparse bright parts.
    mean, variance, structure = mean[kept], variance[kept], (square - mean**2)[kept]
    by_count = np.quantile(mean, np.arange(1, _BINS) / _BINS)
    by_width = np.linspace(mean.min(), np.percentile(mean, 99.9), _BINS)
    place = np.searchsorted(np.union1d(by_count, by_width), mean)
    bins = [place == index for index in np.flatnonzero(np.bincount(place) >= 4)]
    # The blocks' levels are independent of their noise, so choosing flat tiles adds no bias.
    bins = [each & (structure <= np.quantile(structure[each], 0.4)) for each in bins]
    x, y = np.transpose([(mean[each].mean(), variance[each].mean()) for each in bins])
    if np.ptp(x) == 0 or y.max() == 0:
        return None
    # Weighting by a bin's own variance also plays down those that texture has inflated.
    trust = np.sqrt([each.sum() for each in bins]) / (y + 0.05 * np.median(y) + 1e-3 * y.max())
    gain, offset = np.polyfit(x, y, 1, w=trust)
    grows = gain * np.ptp(x) > 0.1 * np.median(y)
    # No part of the image may be left below the level of no photons.
    return PhotonNoise(float(gain), float(max(offset, -gain * x.min()))) if grows else None
