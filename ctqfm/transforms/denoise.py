"""Denoise with QFM."""

from functools import partial
from pathlib import Path

from monai.config import KeysCollection
from monai.transforms import Transform

from ctqfm.defaults import DEFAULT_STRENGTH
from ctqfm.flow import Model, denoise, load_model
from ctqfm.flow.denoising import check_settings
from ctqfm.slices import Image, PixelSize
from ctqfm.transforms.layout import ForEachKey, in_plane


class Denoise(Transform):
    """`ctqfm.denoise` on each x-y plane. The pixel size is the affine's unless it is given."""

    def __init__(
        self,
        *,
        strength: float = DEFAULT_STRENGTH,
        sigma_hu: float | None = None,
        schedule: str = "adaptive",
        model: Model | str | Path | None = None,
        pixel_mm: PixelSize | None = None,
    ) -> None:
        check_settings(strength, sigma_hu, schedule)
        self.pixel_mm = pixel_mm
        self.function = partial(
            denoise,
            strength=strength,
            sigma_hu=sigma_hu,
            schedule=schedule,
            model=load_model(model, "qfm-ct"),
        )

    def __call__(self, image: Image) -> Image:
        return in_plane(self.function, image, self.pixel_mm)


class Denoised(ForEachKey):
    """The dictionary form of `Denoise`. With a `suffix`, the input stays beside the result."""

    def __init__(
        self,
        keys: KeysCollection,
        *,
        strength: float = DEFAULT_STRENGTH,
        sigma_hu: float | None = None,
        schedule: str = "adaptive",
        model: Model | str | Path | None = None,
        pixel_mm: PixelSize | None = None,
        suffix: str = "",
        allow_missing_keys: bool = False,
    ) -> None:
        transform = Denoise(
            strength=strength, sigma_hu=sigma_hu, schedule=schedule, model=model, pixel_mm=pixel_mm
        )
        super().__init__(keys, transform, suffix, allow_missing_keys)
