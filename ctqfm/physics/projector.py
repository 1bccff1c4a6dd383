"""One interface to projection on any device."""

import math
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from ctqfm.devices import plain_torch
from ctqfm.errors import InputError
from ctqfm.physics.geometry import Geometry
from ctqfm.physics.gpu import AstraKernels
from ctqfm.physics.ramp import ramp_filter
from ctqfm.slices import Image, PixelSize, as_tensor, pixel_size, require_array, same_kind


class Projector:
    """The ray transform between `(..., rows, columns)` and `(..., views, detector columns)`.

    It takes arrays or tensors and works in float32 on their device: Numba on the CPU, ASTRA on
    CUDA. Images are in 1/mm, so sinograms have no unit.
    """

    def __init__(self, geometry: Geometry, shape: Sequence[int], pixel_mm: PixelSize) -> None:
        rows, columns = shape
        self.shape = (rows, columns)
        self.pixel_mm = pixel_size(pixel_mm)
        radius_mm = math.hypot(rows * self.pixel_mm[0], columns * self.pixel_mm[1]) / 2
        self.geometry = geometry.fitted(radius_mm)
        self.sinogram_shape = (geometry.views, geometry.columns)

    def forward(self, image: Image) -> Image:
        """Line integrals, `H x`."""
        return same_kind(self._each("forward", _checked(image, self.shape)), image)

    def transpose(self, sinogram: Image) -> Image:
        """`H^T y`, the plain matrix transpose. It is exact on the CPU; ASTRA's is approximate."""
        return same_kind(self._each("transpose", _checked(sinogram, self.sinogram_shape)), sinogram)

    def smear(self, sinogram: Image) -> Image:
        """FBP's back-projection alone: at each pixel, the sum of the views' values there."""
        return same_kind(self._each("smear", _checked(sinogram, self.sinogram_shape)), sinogram)

    @plain_torch()
    def fbp(self, sinogram: Image) -> Image:
        """Filtered back-projection with the ramp filter, in 1/mm."""
        filtered = ramp_filter(_checked(sinogram, self.sinogram_shape), self.geometry)
        return same_kind(self._each("smear", filtered), sinogram)

    @plain_torch()
    def _each(self, name: str, stack: Tensor) -> Tensor:
        kernel = getattr(_kernels(self.geometry, self.shape, self.pixel_mm, stack.device), name)
        planes = torch.stack([kernel(plane) for plane in stack.reshape(-1, *stack.shape[-2:])])
        return planes.reshape(*stack.shape[:-2], *planes.shape[-2:])


def _checked(data: Image, shape: tuple[int, int]) -> Tensor:
    require_array(data)
    if tuple(data.shape[-2:]) != shape:
        raise InputError(f"this projector needs a shape ending in {shape}, not {tuple(data.shape)}")
    return as_tensor(data)


@lru_cache(maxsize=8)
def _kernels(
    geometry: Geometry, shape: tuple[int, int], pixel_mm: tuple[float, float], device: torch.device
) -> object:
    if device.type == "cpu":
        from ctqfm.physics.cpu import CpuKernels  # Numba is slow to import

        return CpuKernels(geometry, shape, pixel_mm)
    if device.type == "cuda":
        return AstraKernels(geometry, shape, pixel_mm, device)
    raise InputError(f"projection runs on cpu or cuda, not {device.type}")
