"""Between MONAI's axes, (channel, x, y, z), and the functions' (..., rows, columns)."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform
from torch import Tensor

from ctqfm.errors import InputError
from ctqfm.slices import Image, PixelSize, as_tensor, pixel_size, same_kind
from ctqfm.units import MIN_SIDE


def in_plane(
    function: Callable[[Tensor, tuple[float, float]], Tensor],
    image: Image,
    pixel_mm: PixelSize | None,
) -> Image:
    """Apply `function(hu, pixel_mm)` to the x-y planes, keeping the image's type and metadata.

    The image is (x, y) or (x, y, z), after a channel axis if it has one, or a batch
    (batch, channel, x, y[, z]) of MetaTensors. `pixel_mm` is along (x, y).
    """
    if isinstance(image, MetaTensor) and image.is_batch:
        affines = image.affine.expand(len(image), -1, -1)
        parts = [
            _planes(function, one, _spacing(affine) if pixel_mm is None else pixel_mm)
            for one, affine in zip(as_tensor(image), affines, strict=True)
        ]
        result = torch.stack(parts)
    elif pixel_mm is not None:
        result = _planes(function, as_tensor(image), pixel_mm)
    elif isinstance(image, MetaTensor) and _is_placed(image):
        result = _planes(function, as_tensor(image), _spacing(image.affine))
    else:
        raise InputError("the image carries no affine, so the transform needs pixel_mm")
    if isinstance(image, MetaTensor):
        return MetaTensor(result).copy_meta_from(image)
    return same_kind(result, image)


def _is_placed(image: MetaTensor) -> bool:
    """MONAI gives a bare array the identity affine, whose 1 mm would be a guess."""
    identity = torch.equal(image.affine, torch.eye(len(image.affine)).to(image.affine))
    return not identity or "original_affine" in image.meta


def _spacing(affine: Tensor) -> list[float]:
    return affine[:-1, :2].norm(dim=0).tolist()


def _planes(
    function: Callable[[Tensor, tuple[float, float]], Tensor], image: Tensor, pixel_mm: PixelSize
) -> Tensor:
    if not 2 <= image.ndim <= 4:
        raise InputError(f"expected ([channel,] x, y[, z]), not the shape {tuple(image.shape)}")
    x = int(image.ndim == 4 or (image.ndim == 3 and len(image) < MIN_SIDE))
    along_x, along_y = pixel_size(pixel_mm)
    result = function(image.movedim((x + 1, x), (-2, -1)), (along_y, along_x))
    return result.movedim((-2, -1), (x + 1, x))


class ForEachKey(MapTransform):
    """The dictionary form of an array transform. Results go under `key + suffix`."""

    def __init__(
        self,
        keys: KeysCollection,
        transform: Callable[[Any], Tensor | np.ndarray],
        suffix: str,
        allow_missing_keys: bool,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform, self.suffix = transform, suffix

    def __call__(self, data: Mapping[Any, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(data):
            result[f"{key}{self.suffix}" if self.suffix else key] = self.transform(data[key])
        return result
