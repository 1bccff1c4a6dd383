"""Low-contrast detectability, by two observers that are told where to look."""

import math

import numpy as np
from scipy.special import eval_laguerre, j1

from ctqfm.noise import Spectrum
from ctqfm.quality.resolution import Transfer
from ctqfm.simulation.inserts import Insert

CHANNELS = 5
_MM_A_DEGREE = 500 * math.pi / 180  # life size, seen from 500 mm


def npwe_detectability(
    transfer: Transfer, spectrum: Spectrum, diameter_mm: float, contrast_hu: float
) -> float:
    """d' of a disk, for the non-prewhitening observer with an eye filter (AAPM TG-233).

    d'^2 = (∫∫ W² TTF² E²)² / ∫∫ W² TTF² NPS E⁴, as far as the spectrum goes. W is the disk's
    transform, and E = u^1.5 exp(-0.98 u^0.68) at u cycles a degree. `spectrum` is in HU² mm².
    """
    per_mm, step = np.linspace(0, spectrum.per_mm[-1], 1024, retstep=True)
    per_mm, radius_mm = per_mm[1:], diameter_mm / 2
    disk = contrast_hu * radius_mm * j1(2 * np.pi * radius_mm * per_mm) / per_mm
    eye = (per_mm * _MM_A_DEGREE) ** 1.5 * np.exp(-0.98 * (per_mm * _MM_A_DEGREE) ** 0.68)
    seen = (disk * np.interp(per_mm, transfer.per_mm, transfer.share) * eye) ** 2
    seen *= 2 * np.pi * per_mm * step
    variance = seen @ (np.interp(per_mm, spectrum.per_mm, spectrum.power) * eye**2)
    return float(seen.sum() / math.sqrt(variance)) if variance > 0 else math.nan


def channel_outputs(images: np.ndarray, disk: Insert, pixel_mm: float) -> np.ndarray:
    """`(images, CHANNELS)`: Laguerre-Gauss channels as wide as the disk, centred on it."""
    u = 2 * np.pi * (disk.distance_mm(images.shape[1:], pixel_mm) / disk.diameter_mm) ** 2
    near = u < 40
    channels = [np.exp(-u[near] / 2) * eval_laguerre(order, u[near]) for order in range(CHANNELS)]
    return images[:, near] @ np.transpose(channels)


def detectability(present: np.ndarray, absent: np.ndarray) -> float:
    """Hotelling's d' = sqrt(dv^T K^-1 dv), from `(samples, channels)` with and without the disk.

    The two share their noise row by row, so dv is nearly exact. The inverse of a covariance from
    n samples is too large by (n - 1) / (n - channels - 2), which is undone.
    """
    samples, channels = absent.shape
    signal = (present - absent).mean(0)
    covariance = (np.cov(present.T) + np.cov(absent.T)) / 2
    if not covariance.any():  # a denoiser that leaves nothing, or no noise
        return math.nan if signal.any() else 0.0
    squared = signal @ np.linalg.lstsq(np.atleast_2d(covariance), signal, rcond=1e-15)[0]
    return float(np.sqrt(squared * (samples - channels - 2) / (samples - 1)))


def resampled_detectability(present: np.ndarray, absent: np.ndarray, seed: int) -> np.ndarray:
    """d' for 400 bootstrap draws. Equal seeds draw equal rows, so two sets can be divided."""
    draws = np.random.default_rng(seed).integers(len(absent), size=(400, len(absent)))
    return np.array([detectability(present[rows], absent[rows]) for rows in draws])
