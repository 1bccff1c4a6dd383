"""The Python function that denoises CT."""

from pathlib import Path

from ctqfm.defaults import DEFAULT_STRENGTH
from ctqfm.devices import plain_torch
from ctqfm.flow.denoising import Qfm
from ctqfm.flow.model import Model, load_model
from ctqfm.series import as_series, even_spacing, map_series
from ctqfm.slices import Array, Image, PixelSize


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
    """
    qfm = Qfm(load_model(model, "qfm-ct"), strength, sigma_hu, schedule)
    return map_series(qfm, as_series(hu, pixel_mm, even_spacing(spacing_mm), padding), hu)
