"""The Python function that denoises CT."""

from pathlib import Path

import torch

from ctqfm.axes import require_slices_first
from ctqfm.defaults import DEFAULT_STRENGTH
from ctqfm.devices import plain_torch
from ctqfm.errors import UsageError
from ctqfm.flow.custom import Custom, Denoiser
from ctqfm.flow.denoising import Qfm
from ctqfm.flow.model import Model, load_model
from ctqfm.series import as_series, even_spacing, map_series
from ctqfm.slices import Array, Image, PixelSize, same_kind


@plain_torch()
def denoise(
    hu: Image,
    pixel_mm: PixelSize,
    *,
    spacing_mm: float | None = None,
    strength: float = DEFAULT_STRENGTH,
    sigma_hu: float | None = None,
    schedule: str = "adaptive",
    model: Model | str | Path | None = None,
    padding: Array | None = None,
    denoiser: Denoiser | None = None,
) -> Image:
    """Denoise `(..., rows, columns)` in HU, as float32 on the input's device.

    Each slice starts at t = sigma / sigma_max and takes Euler steps toward 0.

    Args:
        pixel_mm: one number, or the distance between rows and between columns.
        spacing_mm: the even distance between the slices along the last axis but two. With it, each
            slice is denoised with its neighbours. Without it, the slices are taken as unrelated.
        strength: the share of the start time that is integrated; 1 is the paper's end point.
        sigma_hu: the noise level to use in place of the estimate's. Its map is still estimated.
        schedule: `adaptive`, or `paper` for the paper's grid.
        model: a model or its file. By default, the shipped one.
        padding: a mask of pixels to return unchanged. By default it is detected.
        denoiser: your own function or module, which gets each stack whole, in the model's place.
    """
    require_slices_first(hu, pixel_mm)
    series = as_series(hu, pixel_mm, even_spacing(spacing_mm), padding)
    if denoiser is not None:
        require_no_settings(strength, sigma_hu, schedule, model)
        custom = Custom(denoiser)
        stacks = torch.stack([custom.on_series(each) for each in series])
        return same_kind(stacks.view(tuple(hu.shape)), hu)
    qfm = Qfm(load_model(model, "qfm-ct"), strength, sigma_hu, schedule)
    return map_series(qfm, series, hu)


def require_no_settings(*settings: object) -> None:
    """The strength, sigma, schedule and model would be ignored beside a user's denoiser."""
    if settings != (DEFAULT_STRENGTH, None, "adaptive", None):
        raise UsageError("a denoiser takes the place of model, strength, sigma_hu and schedule")
