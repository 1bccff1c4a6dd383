"""The noise power spectrum (AAPM TG-233)."""

import numpy as np

from ctqfm.noise import Spectrum


def noise_power_spectrum(patches: np.ndarray, pixel_mm: float) -> Spectrum:
    """The radial mean of `pixel^2 / N^2 <|DFT(patch)|^2>`, in HU² mm², up to the Nyquist frequency.

    `patches` is `(count, N, N)` and holds noise alone.
    """
    size = patches.shape[-1]
    power = np.mean(np.abs(np.fft.fft2(patches)) ** 2, 0) * (pixel_mm / size) ** 2
    index = np.fft.fftfreq(size, 1 / size)
    ring = np.rint(np.hypot(index[:, None], index)).astype(int).ravel()
    means = (np.bincount(ring, power.ravel()) / np.bincount(ring))[: size // 2 + 1]
    return Spectrum(np.arange(len(means)) / (size * pixel_mm), means)
