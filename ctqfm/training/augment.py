"""Random changes to a clean slice, which widen what the network knows as anatomy."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.filters import gaussian
from ctqfm.slices import Slice
from ctqfm.units import AIR_HU

_MAX_SIDE = 512


def augment(image: Slice, rng: np.random.Generator) -> Slice:
    hu, padding, pixel_mm = _zoom(image, rng)
    if rng.uniform() < 0.35:
        # Most routine scans have a soft kernel; a sharp one steepens every edge.
        blur = (0.6 / pixel_mm[0], 0.6 / pixel_mm[1])
        hu += rng.uniform(0.2, 1.5) * (hu - gaussian(hu, blur))
    hu.masked_fill_(padding, AIR_HU)
    return Slice(hu, hu, padding, pixel_mm)


def _zoom(image: Slice, rng: np.random.Generator) -> tuple[Tensor, Tensor, tuple[float, float]]:
    """Resample to another pixel size, and keep the middle."""
    low, high = [(1, 1), (0.75, 1.3), (0.4, 0.75), (1.3, 2)][
        rng.choice(4, p=[0.4, 0.4, 0.13, 0.07])
    ]
    factor = math.exp(rng.uniform(math.log(low), math.log(high)))
    size = [max(round(n / factor), 16) for n in image.hu.shape]
    planes = torch.stack([image.hu, image.padding.float()])[None]
    planes = F.interpolate(planes, size, mode="bicubic", antialias=True)[0]
    top, left = (max(n - _MAX_SIDE, 0) // 2 for n in size)
    hu, padding = planes[:, top : top + _MAX_SIDE, left : left + _MAX_SIDE]
    row_mm, column_mm = np.multiply(image.pixel_mm, image.hu.shape) / size
    return hu.contiguous(), padding > 0.5, (float(row_mm), float(column_mm))
