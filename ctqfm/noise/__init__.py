"""Blind noise estimators: Poisson-aware for CT, and QFM's 2x2 estimator for white noise."""

from ctqfm.noise.estimate import NoiseEstimate, estimate_noise, estimate_slice, tissue_rms
from ctqfm.noise.spectrum import Spectrum
from ctqfm.noise.white import estimate_white_noise

__all__ = [
    "NoiseEstimate",
    "Spectrum",
    "estimate_noise",
    "estimate_slice",
    "estimate_white_noise",
    "tissue_rms",
]
