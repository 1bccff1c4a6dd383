"""QFM: the flow x_t = x_0 + t sigma_max eps, in which t = 0 is clean."""

from ctqfm.flow.custom import Denoiser
from ctqfm.flow.model import Model, load_model
from ctqfm.flow.photos import denoise_photo
from ctqfm.flow.tensors import denoise

__all__ = ["Denoiser", "Model", "denoise", "denoise_photo", "load_model"]
