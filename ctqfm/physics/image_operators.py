"""The β-Flow paper's five image problems, each with an exact Kalman solve for uniform noise."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.errors import InputError, require_between
from ctqfm.filters import radial_frequency
from ctqfm.physics.operators import Inverse, TensorMap, TensorOperator, pixel_space

Shape = tuple[int, int]


def diagonal_inverse(diagonal: Tensor | float) -> Inverse:
    """The solve for an operator whose H H^T is diagonal."""

    def inverse(prior_variance: float, noise_variance: Tensor) -> TensorMap:
        total = prior_variance * torch.as_tensor(diagonal).to(noise_variance) + noise_variance
        return lambda residual: residual / total

    return inverse


def inpainting(observed: np.ndarray) -> TensorOperator:
    """Keep the pixels where `observed` is true, and zero the rest."""
    if not observed.any():
        raise InputError("the mask is empty")
    mask, space = torch.tensor(observed != 0), pixel_space(observed.shape)

    def keep(image: Tensor) -> Tensor:
        return image * mask.to(image.device)

    return TensorOperator(space, space, keep, keep, kalman_solve=diagonal_inverse(mask))


def denoising(shape: Shape) -> TensorOperator:
    return inpainting(np.ones(shape, bool))


def random_inpainting(shape: Shape, missing: float = 0.7, seed: int = 0) -> TensorOperator:
    require_between("missing", missing, 0, 1)
    return inpainting(np.random.default_rng(seed).random(shape) >= missing)


def box_inpainting(shape: Shape, side: int) -> TensorOperator:
    """Hide a centred square of `side` pixels."""
    require_between("side", side, 0, min(shape))
    observed = np.ones(shape, bool)
    top, left = ((size - side) // 2 for size in shape)
    observed[top : top + side, left : left + side] = False
    return inpainting(observed)


def super_resolution(shape: Shape, factor: int) -> TensorOperator:
    """Average blocks of `factor` x `factor` pixels."""
    if factor < 1 or shape[0] % factor or shape[1] % factor:
        raise InputError(f"the factor {factor} does not divide the shape {shape}")
    return TensorOperator(
        pixel_space(shape),
        pixel_space((shape[0] // factor, shape[1] // factor)),
        lambda image: F.avg_pool2d(image[None], factor)[0],
        lambda small: torch.kron(small.contiguous(), small.new_ones(factor, factor)) / factor**2,
        kalman_solve=diagonal_inverse(1 / factor**2),
    )


def deblurring(shape: Shape, sigma_pixels: float) -> TensorOperator:
    """A Gaussian blur that wraps around the edges."""
    require_between("sigma_pixels", sigma_pixels, 0)
    frequency = radial_frequency(shape, (1, 1), torch.device("cpu"))
    response = torch.exp(-2 * (torch.pi * sigma_pixels * frequency) ** 2)

    def filtering(gain: Tensor) -> TensorMap:
        return lambda image: torch.fft.irfft2(torch.fft.rfft2(image) * gain.to(image.device), shape)

    def inverse(prior_variance: float, noise_variance: Tensor) -> TensorMap:
        return filtering(1 / (prior_variance * response**2 + float(noise_variance.mean())))

    # As a preconditioner, this ends the solve in one step for uniform noise and serves any other.
    space, blur = pixel_space(shape), filtering(response)
    return TensorOperator(space, space, blur, blur, kalman_preconditioner=inverse)
