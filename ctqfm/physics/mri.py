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


def to_image(kspace: Tensor, axes: tuple[int, ...] = _PLANE) -> Tensor:
    return torch.fft.fftshift(
        torch.fft.ifftn(torch.fft.ifftshift(kspace, axes), dim=axes, norm="ortho"), axes
    )


def mri_operator(mask: Array, maps: Array | None = None) -> TensorOperator:
    """From a complex `(rows, columns)` image to `(coils, rows, columns)` k-space: M F C x.

    `maps` is `(coils, rows, columns)`, by default one uniform coil. One coil whose map has unit
    modulus makes H H^T the mask, so its Kalman solve has a closed form.

    Its `forward` and `transpose` take tensors with any leading axes, and pass gradients to them
    and to `maps`.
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
        _require_ending(image, sampled.shape)
        coil_images = coils.to(image.device) * image.unsqueeze(-3)
        return to_kspace(coil_images) * sampled.to(image.device)

    def transpose(kspace: Tensor) -> Tensor:
        _require_ending(kspace, coils.shape)
        coil_images = to_image(kspace * sampled.to(kspace.device))
        return (coils.to(kspace.device).conj() * coil_images).sum(-3)

    return TensorOperator(
        pixel_space(tuple(sampled.shape), "complex64"),
        pixel_space(tuple(coils.shape), "complex64"),
        forward,
        transpose,
        kalman_solve=diagonal_inverse(sampled) if _is_unitary(coils) else None,
    )


def _require_ending(values: Tensor, shape: torch.Size) -> None:
    if values.shape[-len(shape) :] != shape:
        raise InputError(f"expected a shape that ends in {tuple(shape)}, not {tuple(values.shape)}")


def _is_unitary(maps: Tensor) -> bool:
    return maps.shape[:-2].numel() == 1 and bool(((maps.abs() - 1).abs() < 1e-4).all())


class Encoding:
    """`mri_operator` for `(sets, coils, rows, columns)` maps, in the form that is quickest.

    An image has a plane for each set. Data is not centred k-space but what `measure` makes of the
    coils' images: nothing is shifted, and an axis that is sampled whole is not transformed.
    """

    def __init__(self, mask: Tensor, maps: Tensor) -> None:
        self.maps, self._conjugates = maps, maps.conj().resolve_conj()
        self._axes = (-1,) if (mask == mask[:1]).all() else _PLANE
        self._axes = (-2,) if (mask == mask[:, :1]).all() and not mask.all() else self._axes
        taken = torch.fft.ifftshift(mask)
        self._mask = taken.to(maps.dtype)
        self.kalman_solve = diagonal_inverse(taken) if _is_unitary(maps) else None

    def coil_images(self, image: Tensor) -> Tensor:
        images = self.maps[0] * image[0]
        return images.addcmul_(self.maps[1], image[1]) if len(image) > 1 else images

    def measure(self, coil_images: Tensor) -> Tensor:
        return torch.fft.fftn(coil_images, dim=self._axes, norm="ortho").mul_(self._mask)

    def zero_filled(self, data: Tensor) -> Tensor:
        """The coils' images of data that is zero outside the mask."""
        return torch.fft.ifftn(data, dim=self._axes, norm="ortho")

    def forward(self, image: Tensor) -> Tensor:
        return self.measure(self.coil_images(image))

    def transpose(self, data: Tensor) -> Tensor:
        """Of data that is zero outside the mask, as all that `measure` gives is."""
        return (self._conjugates * self.zero_filled(data)).sum(1)
