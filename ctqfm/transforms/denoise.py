"""Denoise with QFM."""

from functools import partial
from pathlib import Path
from typing import Any

from monai.config import KeysCollection
from monai.transforms import Transform

from ctqfm.defaults import DEFAULT_STRENGTH
from ctqfm.flow import Model, load_model
from ctqfm.flow.custom import Custom, Denoiser
from ctqfm.flow.denoising import Qfm
from ctqfm.flow.tensors import require_no_settings
from ctqfm.slices import Image, PixelSize
from ctqfm.transforms.layout import ForEachKey, Function, Layout


class Denoise(Transform):
    """`ctqfm.denoise` on each x-y plane, with its neighbours along z.

    The pixel size and the slices' spacing are the affine's unless they are given.
    """

    def __init__(
        self,
        *,
        strength: float = DEFAULT_STRENGTH,
        sigma_hu: float | None = None,
        schedule: str = "adaptive",
        neighbours: bool = True,
        model: Model | str | Path | None = None,
        pixel_mm: PixelSize | None = None,
        spacing_mm: float | None = None,
        denoiser: Denoiser | None = None,
    ) -> None:
        self.on_slice: Function
        if denoiser is None:
            loaded = load_model(model, "qfm-ct")
            self.on_slice = Qfm(loaded, strength, sigma_hu, schedule, neighbours)
        else:
            require_no_settings(strength, sigma_hu, schedule, model)
            custom = Custom(denoiser)
            self.on_slice = partial(custom.on_slice, reach=custom.reach if neighbours else 0)
        self.layout = Layout(pixel_mm, spacing_mm)

    def __call__(self, image: Image) -> Image:
        return self.layout.apply(self.on_slice, image)


class Denoised(ForEachKey):
    """The dictionary form of `Denoise`, which takes the `options`.

    With a `suffix`, the input stays beside the result.
    """

    def __init__(
        self,
        keys: KeysCollection,
        *,
        suffix: str = "",
        allow_missing_keys: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(keys, Denoise(**options), suffix, allow_missing_keys)
