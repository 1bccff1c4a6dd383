"""The MRI operator: coil maps, a centred orthonormal Fourier transform, and a sampling mask."""

import torch
from torch import Tensor

from ctqfm.errors import InputError
from ctqfm.physics.image_operators import diagonal_inverse
from ctqfm.physics.operators import TensorOperator, pixel_space
from ctqfm.slices import Array

_PLANE = (-2, -1)


def to_kspace(image: Tensor) -> Tensor:
    """Zero frequency lands at index `size // 2` of each of the last two axes."""
    return torch.fft.fftshift(
        torch.fft.fft2(torch.fft.ifftshift(image, _PLANE), norm="ortho"), _PLANE
    )


def to_image(kspace: Tensor) -> Tensor:
    return torch.fft.fftshift(
        torch.fft.ifft2(torch.fft.ifftshift(kspace, _PLANE), norm="ortho"), _PLANE
    )


def mri_operator(mask: Array, maps: Array | None = None) -> TensorOperator:
    """From a complex `(rows, columns)` image to `(coils, rows, columns)` k-space: M F C x.

    `maps` is `(coils, rows, columns)`, by default one uniform coil. One coil whose map has unit
    modulus makes H H^T the mask, so its Kalman solve has a closed form.
    """
    sampled = torch.as_tensor(mask) != 0
    coils = torch.ones_like(sampled)[None] if maps is None else torch.as_tensor(maps)
    coils = coils.to(torch.complex64)
    if sampled.ndim != 2 or coils.shape[1:] != sampled.shape:
        raise InputError(
            f"a mask of {tuple(sampled.shape)} does not fit maps of {tuple(coils.shape)}"
        )
    if not sampled.any():
        raise InputError("the sampling mask is empty")

    def forward(image: Tensor) -> Tensor:
        return to_kspace(coils.to(image.device) * image) * sampled.to(image.device)

    def transpose(kspace: Tensor) -> Tensor:
        return (coils.to(kspace.device).conj() * to_image(kspace * sampled.to(kspace.device))).sum(
            0
        )

    is_unitary = len(coils) == 1 and bool(((coils.abs() - 1).abs() < 1e-4).all())
    return TensorOperator(
        pixel_space(tuple(sampled.shape), "complex64"),
        pixel_space(tuple(coils.shape), "complex64"),
        forward,
        transpose,
        kalman_solve=diagonal_inverse(sampled) if is_unitary else None,
    )
