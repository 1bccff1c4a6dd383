"""Estimate the noise map."""

from monai.config import KeysCollection
from monai.transforms import Transform
from torch import Tensor

from ctqfm.noise import estimate_slice
from ctqfm.slices import Image, PixelSize, map_slices
from ctqfm.transforms.layout import ForEachKey, in_plane


class EstimateNoise(Transform):
    """The noise's local standard deviation in HU, in the image's shape, plane by plane."""

    def __init__(self, *, pixel_mm: PixelSize | None = None) -> None:
        self.pixel_mm = pixel_mm

    def __call__(self, image: Image) -> Image:
        return in_plane(_maps, image, self.pixel_mm)


def _maps(hu: Tensor, pixel_mm: tuple[float, float]) -> Tensor:
    return map_slices(lambda image, _: estimate_slice(image).map_hu, hu, pixel_mm)


class EstimateNoised(ForEachKey):
    """The dictionary form of `EstimateNoise`. The map goes under `key + suffix`."""

    def __init__(
        self,
        keys: KeysCollection,
        *,
        pixel_mm: PixelSize | None = None,
        suffix: str = "_sigma",
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, EstimateNoise(pixel_mm=pixel_mm), suffix, allow_missing_keys)
