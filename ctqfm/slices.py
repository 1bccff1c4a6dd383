"""One slice, and the checks on the arrays that the public functions take."""

import copy
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from ctqfm.errors import InputError, require_between
from ctqfm.units import AIR_HU, PIXEL_RANGE_MM

Image = TypeVar("Image", np.ndarray, Tensor)
Array = np.ndarray | Tensor
PixelSize = float | Sequence[float]


class Slice:
    """One CT or MR image, sinogram, k-space or photograph.

    Attributes:
        values: in the units of its series. Under the padding they may be NaN.
        padding: the mask of pixels that the scanner never reconstructed.
        stated_mm: the distance between rows and between columns, or None if it is unknown.
        identity: text that tells this slice from others. Its random numbers follow from it.
    """

    def __init__(
        self,
        values: Tensor,
        stated_mm: tuple[float, float] | None = None,
        padding: Tensor | None = None,
        identity: str = "",
    ) -> None:
        self.values, self.stated_mm, self.identity = values, stated_mm, identity
        self._hu = values if padding is None else None
        if padding is None:
            padding = values.new_zeros((), dtype=torch.bool).expand(values.shape)
        self.padding = padding

    @property
    def pixel_mm(self) -> tuple[float, float]:
        """`stated_mm`, for work that cannot do without it."""
        if self.stated_mm is None:
            raise InputError("PixelSpacing is missing or not two positive numbers")
        return pixel_size(self.stated_mm)

    @property
    def hu(self) -> Tensor:
        """A CT slice's values, with air in place of the padding."""
        if self._hu is None:
            self._hu = self.values.masked_fill(self.padding, AIR_HU)
        return self._hu

    def to(self, device: torch.device) -> "Slice":
        if self.values.device == device:
            return self
        moved = copy.copy(self)
        moved.values, moved.padding, moved._hu = (
            self.values.to(device),
            self.padding.to(device),
            None,
        )
        return moved

    def changed_by(self, change: Tensor) -> Tensor:
        """`values + change`, except on the padding, which comes back exactly."""
        if not all_finite(change):
            raise InputError("the result holds NaN or infinite values")
        return torch.where(self.padding, self.values, self.values + change)


def require_array(value: object, name: str = "an image") -> None:
    if not isinstance(value, np.ndarray | Tensor):
        raise InputError(f"{name} must be a NumPy array or a tensor, not {type(value).__name__}")
    if isinstance(value, np.ndarray) and value.dtype.kind not in "biufc":
        raise InputError(f"{name} must hold numbers, not {value.dtype}")


def as_tensor(image: Array) -> Tensor:
    """A plain float32 tensor on the image's device. It may share the image's memory."""
    require_array(image)
    if image.is_complex() if isinstance(image, Tensor) else np.iscomplexobj(image):
        raise InputError("an image must be real, not complex")
    if isinstance(image, Tensor):
        plain = image.detach().as_subclass(Tensor).float()
        return plain.clone() if plain.is_inference() else plain
    return torch.from_numpy(np.require(image, np.float32, ["C", "W"]))


def same_kind(result: Tensor, image: Image) -> Image:
    return result if isinstance(image, Tensor) else result.numpy()


def pixel_size(
    pixel_mm: PixelSize, limits: tuple[float, float] = PIXEL_RANGE_MM
) -> tuple[float, float]:
    """The distance between rows and between columns, from one number or both."""
    try:
        sizes = np.ravel(np.asarray(pixel_mm, float)).tolist()
    except (TypeError, ValueError):
        sizes = []
    if pixel_mm is None or len(sizes) not in (1, 2):
        raise InputError(f"pixel_mm must be one number or (row, column), not {pixel_mm!r}")
    for size in sizes:
        require_between("the pixel size in mm", size, *limits)
    return sizes[0], sizes[-1]


def all_finite(values: Tensor) -> bool:
    # Far cheaper than isfinite().all(), and NaN and infinity both reach an extreme.
    return bool(torch.stack(values.aminmax()).isfinite().all())
