"""The form in which the public functions take images: `(..., rows, columns)` in HU."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from ctqfm.errors import InputError, require_between
from ctqfm.padding import find_padding
from ctqfm.units import AIR_HU, MAX_SIDE, MIN_SIDE, PIXEL_RANGE_MM
from ctqfm.workers import in_parallel

Image = TypeVar("Image", np.ndarray, Tensor)
Array = np.ndarray | Tensor
PixelSize = float | Sequence[float]
Index = tuple[int, ...]


@dataclass(frozen=True)
class Slice:
    """One float32 slice. `hu` is `original` with air in place of the padding."""

    original: Tensor
    hu: Tensor
    padding: Tensor
    pixel_mm: tuple[float, float]

    def changed_by(self, change: Tensor) -> Tensor:
        """`original + change`, except on the padding, which comes back exactly."""
        result = self.original + change.masked_fill(self.padding, 0)
        if not all_finite(result):
            raise InputError("the result holds NaN or infinite values")
        return result


def as_tensor(image: Array) -> Tensor:
    """A plain float32 tensor on the image's device. It may share the image's memory."""
    if isinstance(image, Tensor):
        return image.detach().as_subclass(Tensor).float()
    return torch.from_numpy(np.require(image, np.float32, ["C", "W"]))


def same_kind(result: Tensor, image: Image) -> Image:
    return result if isinstance(image, Tensor) else result.numpy()


def pixel_size(pixel_mm: PixelSize) -> tuple[float, float]:
    """The distance between rows and between columns, from one number or both."""
    sizes = np.ravel(np.asarray(pixel_mm, float)).tolist()
    if len(sizes) not in (1, 2):
        raise InputError(f"pixel_mm must be one number or (row, column), not {sizes}")
    for size in sizes:
        require_between("the pixel size in mm", size, *PIXEL_RANGE_MM)
    return sizes[0], sizes[-1]


def all_finite(values: Tensor) -> bool:
    # Far cheaper than isfinite().all(), and NaN and infinity both reach an extreme.
    return bool(torch.stack(values.aminmax()).isfinite().all())


def each_slice(image: Array, pixel_mm: PixelSize, padding: Array | None = None) -> Iterator[Slice]:
    """The checked slices of an image or stack. Padding is detected unless a mask is given."""
    return map(_slicer(image, pixel_mm, padding), np.ndindex(tuple(image.shape[:-2])))


def _slicer(image: Array, pixel_mm: PixelSize, padding: Array | None) -> Callable[[Index], Slice]:
    shape = tuple(image.shape)
    if len(shape) < 2 or 0 in shape or not all(MIN_SIDE <= n <= MAX_SIDE for n in shape[-2:]):
        raise InputError(
            f"an image must be (..., rows, columns) with sides of {MIN_SIDE} to {MAX_SIDE} "
            f"pixels, not {shape}"
        )
    if padding is not None and tuple(padding.shape) != shape:
        raise InputError(f"padding has shape {tuple(padding.shape)}, the image {shape}")
    spacing = pixel_size(pixel_mm)

    def at(index: Index) -> Slice:
        hu = as_tensor(image[index]).contiguous()
        if not all_finite(hu):
            raise InputError("the image holds NaN or infinite values")
        found = find_padding(hu) if padding is None else torch.as_tensor(padding[index])
        mask = found.to(hu.device, torch.bool)
        return Slice(hu, hu.masked_fill(mask, AIR_HU), mask, spacing)

    return at


def map_slices(
    function: Callable[[Slice, np.random.Generator], Tensor],
    image: Image,
    pixel_mm: PixelSize,
    padding: Array | None = None,
    seed: int | np.random.Generator = 0,
) -> Image:
    """`function(slice, rng)` in each slice's place.

    Each slice has a random stream of its own, so the slices can run side by side.
    """
    at, rng = _slicer(image, pixel_mm, padding), np.random.default_rng(seed)
    device = image.device if isinstance(image, Tensor) else "cpu"
    result = torch.empty(tuple(image.shape), dtype=torch.float32, device=device)

    def made(job: tuple[Index, np.random.Generator]) -> None:
        result[job[0]] = function(at(job[0]), job[1])

    list(in_parallel(made, ((index, rng.spawn(1)[0]) for index in np.ndindex(result.shape[:-2]))))
    return same_kind(result, image)
