"""The noise power spectrum (AAPM TG-233)."""

import numpy as np

from ctqfm.noise import Spectrum
from ctqfm.quality.cylinder import quadratic_terms


def detrended(patches: np.ndarray) -> np.ndarray:
    """`(count, N, N)` patches, each less the second-order surface that fits it best."""
    size = patches.shape[-1]
    basis = np.linalg.qr(quadratic_terms(*np.indices((size, size)).reshape(2, -1) / size))[0]
    flat = (patches - patches[:, :1, :1]).reshape(len(patches), -1).astype(float)
    return (flat - flat @ basis @ basis.T).reshape(patches.shape)


def noise_power_spectrum(
    patches: np.ndarray, pixel_mm: float, *, tapered: bool = False
) -> Spectrum:
    """The radial mean of `pixel^2 / N^2 <|DFT(patch)|^2>`, in HU² mm², up to the Nyquist frequency.

    `patches` is `(count, N, N)` and holds noise alone. If `tapered`, by a Hann window, their
    cut edges leak no power into high frequencies, which would raise a soft kernel's mean.
    """
    size = patches.shape[-1]
    if tapered:
        window = np.outer(*[np.hanning(size + 2)[1:-1]] * 2)
        patches = patches * (window / np.sqrt(np.mean(window**2)))
    power = np.mean(np.abs(np.fft.fft2(patches)) ** 2, 0) * (pixel_mm / size) ** 2
    index = np.fft.fftfreq(size, 1 / size)
    ring = np.rint(np.hypot(index[:, None], index)).astype(int).ravel()
    means = (np.bincount(ring, power.ravel()) / np.bincount(ring))[: size // 2 + 1]
    return Spectrum(np.arange(len(means)) / (size * pixel_mm), means)
