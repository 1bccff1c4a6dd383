"""Random changes to a clean slice, which widen what the network knows as anatomy."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.filters import gaussian
from ctqfm.simulation.phantom import ellipse
from ctqfm.slices import Slice
from ctqfm.units import AIR_HU, SOFT_TISSUE_HU

_MAX_SIDE = 512


def augment(image: Slice, lesions: int, rng: np.random.Generator) -> Slice:
    hu, padding, pixel_mm = _zoom(image, rng)
    if rng.uniform() < 0.7:
        _insert_lesions(hu, pixel_mm, lesions, rng)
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


def _insert_lesions(
    hu: Tensor, pixel_mm: tuple[float, float], count: int, rng: np.random.Generator
) -> None:
    """Faint lesions, nodules and calcifications are too rare in routine scans to be learnt."""
    inside = (hu > -920).nonzero()
    for row, column in (
        inside[rng.integers(len(inside), size=count)].tolist() if len(inside) else []
    ):
        radius_mm = math.exp(rng.uniform(math.log(1), math.log(9)))
        if hu[row, column] < SOFT_TISSUE_HU[0]:
            radius_mm, contrast = min(radius_mm, 5), rng.uniform(80, 800)
        elif radius_mm < 2 or rng.uniform() < 0.1:
            contrast = rng.choice([-0.5, 1]) * math.exp(rng.uniform(math.log(30), math.log(500)))
        else:
            contrast = rng.choice([-1, -1, 1]) * math.exp(rng.uniform(math.log(10), math.log(90)))
        down, across = (math.ceil((1.5 * radius_mm + 2) / mm) for mm in pixel_mm)
        window = hu[max(row - down, 0) : row + down, max(column - across, 0) : column + across]
        stretch = rng.uniform(1, 1.4)
        share = ellipse(
            (window.shape[0], window.shape[1]),
            pixel_mm,
            (rng.uniform(-0.5, 0.5), rng.uniform(-0.5, 0.5)),
            (radius_mm * stretch, radius_mm / stretch),
            rng.uniform(0, 180),
            max(pixel_mm) * rng.uniform(0.8, 2.5),
        )
        window += float(contrast) * torch.from_numpy(share)
