"""Estimate the noise map."""

from monai.config import KeysCollection
from monai.transforms import Transform
from torch import Tensor

from ctqfm.noise import estimate_slice
from ctqfm.series import Series
from ctqfm.slices import Image, PixelSize
from ctqfm.transforms.layout import ForEachKey, Layout


class EstimateNoise(Transform):
    """The noise's local standard deviation in HU, in the image's shape, plane by plane."""

    def __init__(self, *, pixel_mm: PixelSize | None = None) -> None:
        self.layout = Layout(pixel_mm)

    def __call__(self, image: Image) -> Image:
        return self.layout.apply(_map_hu, image)


def _map_hu(series: Series, index: int) -> Tensor:
    return estimate_slice(series[index]).map_hu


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
