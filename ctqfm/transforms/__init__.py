"""MONAI transforms over the functions that the commands call, in array and dictionary forms."""

from ctqfm.transforms.denoise import Denoise, Denoised
from ctqfm.transforms.estimate import EstimateNoise, EstimateNoised
from ctqfm.transforms.load import LoadCT, LoadCTd
from ctqfm.transforms.simulate import SimulateLowDose, SimulateLowDosed

__all__ = [
    "Denoise",
    "Denoised",
    "EstimateNoise",
    "EstimateNoised",
    "LoadCT",
    "LoadCTd",
    "SimulateLowDose",
    "SimulateLowDosed",
]
