"""Between MONAI's axes, (channel, x, y, z), and series of (rows, columns) slices."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform
from torch import Tensor

from ctqfm.devices import plain_torch
from ctqfm.errors import InputError
from ctqfm.hounsfield import require_hu
from ctqfm.series import Series, Spacing, as_series, even_spacing, map_series
from ctqfm.slices import Image, PixelSize, as_tensor, pixel_size, same_kind
from ctqfm.units import MIN_SIDE

EVENLY_SPACED = "evenly_spaced"
"""The key in an image's metadata under which `LoadCT` says whether its slices have gaps."""

Function = Callable[[Series, int], Tensor]


@dataclass(frozen=True)
class Layout:
    """What a transform is told of its images' geometry, in place of their affine.

    Attributes:
        pixel_mm: along (x, y).
        spacing_mm: along z.
    """

    pixel_mm: PixelSize | None = None
    spacing_mm: float | None = None

    def apply(self, function: Function, image: Image, seed: int = 0) -> Image:
        """`function` on each x-y plane, keeping the image's type and metadata.

        The image is (x, y) or (x, y, z), after a channel axis if it has one, or a batch
        (batch, channel, x, y[, z]) of MetaTensors.
        """
        with plain_torch():
            result = self._on_each(function, image, np.random.default_rng(seed))
        if isinstance(image, MetaTensor):
            return MetaTensor(result).copy_meta_from(image)
        return same_kind(result, image)

    def _on_each(self, function: Function, image: Image, rng: np.random.Generator) -> Tensor:
        values = as_tensor(image)
        if image.itemsize == 1 and image.ndim > 1 and values.numel():
            require_hu(image)  # as floats, its values would no longer show that they had 8 bits
        if not isinstance(image, MetaTensor) or not _is_placed(image):
            return self._on_planes(function, values, None, False, rng)
        even = torch.as_tensor(image.meta.get(EVENLY_SPACED, True))
        if not image.is_batch:
            return self._on_planes(function, values, image.affine, bool(even), rng)
        items = zip(
            values, image.affine.expand(len(values), -1, -1), even.expand(len(values)), strict=True
        )
        return torch.stack([self._on_planes(function, x, a, bool(e), rng) for x, a, e in items])

    def _on_planes(
        self,
        function: Function,
        image: Tensor,
        affine: Tensor | None,
        is_even: bool,
        rng: np.random.Generator,
    ) -> Tensor:
        if not 2 <= image.ndim <= 4:
            raise InputError(f"expected ([channel,] x, y[, z]), not the shape {tuple(image.shape)}")
        if self.pixel_mm is not None:
            along_x, along_y = pixel_size(self.pixel_mm)
        elif affine is not None:
            along_x, along_y = (float(f"{mm:.6g}") for mm in affine[:-1, :2].norm(dim=0))
        else:
            raise InputError(
                "the image carries no affine, so the transform needs pixel_mm; MONAI's "
                "PersistentDataset keeps the affine only with track_meta=True, weights_only=False"
            )
        x = int(image.ndim == 4 or (image.ndim == 3 and len(image) < MIN_SIDE))
        hu = image.movedim((x + 1, x), (-2, -1))
        spacing, backwards = None, False
        if image.ndim - x == 3:
            spacing, backwards = (
                _through(affine) if affine is not None and is_even else (None, False)
            )
            spacing = spacing if self.spacing_mm is None else even_spacing(self.spacing_mm)
        hu = hu.flip(-3) if backwards else hu
        result = map_series(function, as_series(hu, (along_y, along_x), spacing, None, rng), hu)
        return (result.flip(-3) if backwards else result).movedim((-2, -1), (x + 1, x))


def _is_placed(image: MetaTensor) -> bool:
    """MONAI gives a bare array the identity affine, whose 1 mm would be a guess."""
    identity = (image.affine == torch.eye(image.affine.shape[-1]).to(image.affine)).all()
    return not identity or "original_affine" in image.meta


def _through(affine: Tensor) -> tuple[Spacing | None, bool]:
    """The spacing along the normal, and whether z runs against it."""
    if len(affine) < 4:
        return None, False
    across, down, step = affine[:3, :3].double().cpu().numpy().T
    return Spacing.between(step, down, across), bool(np.cross(across, down) @ step < 0)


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
