"""One interface to projection on any device."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from ctqfm.devices import plain_torch
from ctqfm.errors import InputError
from ctqfm.physics.geometry import Geometry
from ctqfm.physics.gpu import TorchKernels
from ctqfm.physics.ramp import ramp_filter
from ctqfm.slices import Image, PixelSize, as_tensor, pixel_size, require_array, same_kind

GRID_RANGE_MM = (1e-6, 1e3)  # of a pixel: from nanotomography to cargo
_Kernel = Callable[[Tensor], Tensor]


class Projector:
    """The ray transform between `(..., rows, columns)` and `(..., views, detector columns)`.

    It takes arrays or tensors, works in float32 on their device, and is differentiable. Images are
    in 1/mm, so sinograms have no unit.
    """

    def __init__(self, geometry: Geometry, shape: Sequence[int], pixel_mm: PixelSize) -> None:
        rows, columns = shape
        self.shape = (rows, columns)
        self.pixel_mm = pixel_size(pixel_mm, GRID_RANGE_MM)
        self.radius_mm = math.hypot(rows * self.pixel_mm[0], columns * self.pixel_mm[1]) / 2
        self.geometry = geometry.fitted(self.radius_mm)
        self.sinogram_shape = (geometry.views, geometry.columns)

    def forward(self, image: Image) -> Image:
        """Line integrals, `H x`."""
        return self._apply("forward", "transpose", image, self.shape)

    def transpose(self, sinogram: Image) -> Image:
        """`H^T y`, the exact matrix transpose."""
        return self._apply("transpose", "forward", sinogram, self.sinogram_shape)

    def smear(self, sinogram: Image) -> Image:
        """FBP's back-projection alone: at each pixel, the sum of the views' values there."""
        return self._apply("smear", "smear_transpose", sinogram, self.sinogram_shape)

    def fbp(self, sinogram: Image) -> Image:
        """Filtered back-projection with the ramp filter, in 1/mm."""
        tracks = torch.is_grad_enabled()
        with plain_torch(), torch.set_grad_enabled(tracks):
            data = _checked(sinogram, self.sinogram_shape)
            filtered, geometry = ramp_filter(data, self.geometry, self.radius_mm)
            return same_kind(self.with_geometry(geometry).smear(filtered), sinogram)

    def with_geometry(self, geometry: Geometry) -> "Projector":
        """Another scan of the same image grid."""
        return Projector(geometry, self.shape, self.pixel_mm)

    def _apply(self, name: str, transposed: str, data: Image, shape: tuple[int, int]) -> Image:
        tracks = torch.is_grad_enabled()
        with plain_torch(), torch.set_grad_enabled(tracks):
            stack = _checked(data, shape)
            kernels = _kernels(self.geometry, self.shape, self.pixel_mm, stack.device)
            pair = getattr(kernels, name), getattr(kernels, transposed)
            return same_kind(_Linear.apply(stack, *pair), data)


class _Linear(torch.autograd.Function):
    """A linear kernel on each plane of a stack. Its gradient is its transpose, to any order."""

    @staticmethod
    def forward(context: Any, stack: Tensor, kernel: _Kernel, transposed: _Kernel) -> Tensor:
        context.pair = transposed, kernel
        planes = [kernel(plane) for plane in stack.detach().reshape(-1, *stack.shape[-2:])]
        result = stack.new_empty(*stack.shape[:-2], *planes[0].shape)
        torch.stack(planes, out=result.view(-1, *planes[0].shape))
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Linear.apply(gradient, *context.pair), None, None


def _checked(data: Image, shape: tuple[int, int]) -> Tensor:
    require_array(data)
    if tuple(data.shape[-2:]) != shape or 0 in data.shape:
        raise InputError(f"this projector needs a shape ending in {shape}, not {tuple(data.shape)}")
    if isinstance(data, Tensor) and data.requires_grad and not data.is_complex():
        return data.as_subclass(Tensor).float()
    return as_tensor(data)


@lru_cache(maxsize=8)
def _kernels(
    geometry: Geometry, shape: tuple[int, int], pixel_mm: tuple[float, float], device: torch.device
) -> object:
    if device.type == "cpu":
        from ctqfm.physics.cpu import CpuKernels  # Numba is slow to import

        return CpuKernels(geometry, shape, pixel_mm)
    if device.type == "cuda":
        return TorchKernels(geometry, shape, pixel_mm, device)
    raise InputError(f"projection runs on cpu or cuda, not {device.type}")
