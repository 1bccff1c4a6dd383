"""Small image filters over the last two axes."""

import math
from collections.abc import Sequence
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor


def resize(image: Tensor, shape: Sequence[int], mode: str = "bilinear") -> Tensor:
    """Resample to `shape` over the same extent. Mode `area` averages. It may be no copy."""
    if image.shape[-2:] == tuple(shape):
        return image
    planes = image.reshape(-1, 1, *image.shape[-2:])
    return F.interpolate(planes, tuple(shape), mode=mode).reshape(*image.shape[:-2], *shape)


def halved(image: Tensor) -> Tensor:
    """The means of 2x2 blocks. This is several times as fast as `avg_pool2d` on a CPU."""
    rows = image[..., :-1:2, :] + image[..., 1::2, :]
    return (rows[..., :-1:2] + rows[..., 1::2]).mul_(0.25)


def resample(image: Tensor, shape: Sequence[int]) -> Tensor:
    """Resample to `shape` over the same extent, keeping every frequency that both grids hold."""
    for size in shape:
        old = image.shape[-2]
        if size != old:
            kept = min(size, old)
            spectrum = cosines(old, image.device)[:kept] @ image
            image = cosines(size, image.device)[:kept].T @ spectrum * math.sqrt(size / old)
        image = image.mT
    return image


@lru_cache(maxsize=8)
def cosines(size: int, device: torch.device) -> Tensor:
    """The orthonormal DCT-II matrix."""
    index = torch.arange(size, dtype=torch.float64)
    basis = torch.cos(math.pi / size * index[:, None] * (index + 0.5))
    return F.normalize(basis).to(device, torch.float32)


def gaussian(image: Tensor, sigma_pixels: tuple[float, float]) -> Tensor:
    """Gaussian blur, renormalised at the edges. It is two matrix products: use small images."""
    rows, columns = (
        _gaussian_matrix(size, sigma, image.device)
        for size, sigma in zip(image.shape[-2:], sigma_pixels, strict=True)
    )
    return rows @ image @ columns.T


@lru_cache(maxsize=16)
def _gaussian_matrix(size: int, sigma: float, device: torch.device) -> Tensor:
    index = torch.arange(size, device=device)
    distance = (index[:, None] - index) / sigma
    # Cutting the tails keeps denormal numbers, which are slow, out of the products.
    weights = torch.exp(-0.5 * distance**2) * (distance.abs() < 6)
    return weights / weights.sum(1, keepdim=True)


def radial_frequency(
    shape: Sequence[int], pixel_mm: tuple[float, float], device: torch.device
) -> Tensor:
    """Cycles per mm at each coefficient of `rfft2`."""
    rows = torch.fft.fftfreq(shape[0], pixel_mm[0], device=device)
    return torch.hypot(rows[:, None], torch.fft.rfftfreq(shape[1], pixel_mm[1], device=device))
