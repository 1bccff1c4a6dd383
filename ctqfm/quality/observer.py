"""Low-contrast detectability, by a channelised Hotelling observer."""

import numpy as np
from scipy.special import eval_laguerre

from ctqfm.simulation.inserts import Insert

CHANNELS = 5


def channel_outputs(images: np.ndarray, disk: Insert, pixel_mm: float) -> np.ndarray:
    """`(images, CHANNELS)`: Laguerre-Gauss channels as wide as the disk, centred on it."""
    u = 2 * np.pi * (disk.distance_mm(images.shape[1:], pixel_mm) / disk.diameter_mm) ** 2
    near = u < 40
    channels = [np.exp(-u[near] / 2) * eval_laguerre(order, u[near]) for order in range(CHANNELS)]
    return images[:, near] @ np.transpose(channels)


def detectability(present: np.ndarray, absent: np.ndarray) -> float:
    """d' = sqrt(dv^T K^-1 dv) from `(samples, channels)` outputs with and without the disk.

    The two share their noise row by row, so dv is nearly exact. The inverse of a covariance from
    n samples is too large by (n - 1) / (n - channels - 2), which is undone.
    """
    samples, channels = absent.shape
    signal = (present - absent).mean(0)
    covariance = (np.cov(present.T) + np.cov(absent.T)) / 2
    squared = signal @ np.linalg.solve(np.atleast_2d(covariance), signal)
    return float(np.sqrt(squared * (samples - channels - 2) / (samples - 1)))


def resampled_detectability(present: np.ndarray, absent: np.ndarray, seed: int) -> np.ndarray:
    """d' for 400 bootstrap draws. Equal seeds draw equal rows, so two sets can be divided."""
    draws = np.random.default_rng(seed).integers(len(absent), size=(400, len(absent)))
    return np.array([detectability(present[rows], absent[rows]) for rows in draws])
