"""Denoise CT by following the flow from the estimated noise level."""

import math
from pathlib import Path

from torch import Tensor

from ctqfm.defaults import DEFAULT_STRENGTH
from ctqfm.errors import require_between
from ctqfm.filters import resample, resize
from ctqfm.flow.field import unit_noise
from ctqfm.flow.model import Model, load_model
from ctqfm.flow.schedule import check_schedule, euler, times
from ctqfm.flow.sparing import without_low_frequencies
from ctqfm.noise import NoiseEstimate, estimate_slice
from ctqfm.slices import Array, Image, PixelSize, Slice, map_slices

MIN_SIGMA_HU = 1.0
MAX_SIGMA_HU = 2000.0
_WORKING_PIXEL_MM = 0.6
_WORKING_CYCLES = 0.17


def check_settings(strength: float, sigma_hu: float | None, schedule: str) -> None:
    require_between("strength", strength, 0, 1)
    require_between("sigma in HU", sigma_hu or 0, 0, MAX_SIGMA_HU)
    check_schedule(schedule)


def denoise(
    hu: Image,
    pixel_mm: PixelSize,
    *,
    strength: float = DEFAULT_STRENGTH,
    sigma_hu: float | None = None,
    schedule: str = "adaptive",
    model: Model | str | Path | None = None,
    padding: Array | None = None,
) -> Image:
    """Denoise `(..., rows, columns)` in HU slice by slice, as float32 on the input's device.

    Each slice starts at t = sigma / sigma_max and takes Euler steps toward 0. Unlike in the
    paper, the low frequencies of what was removed are put back: they carry faint lesions.

    Args:
        pixel_mm: one number, or the distance between rows and between columns.
        strength: the share of the start time that is integrated; 1 is the paper's end point.
        sigma_hu: the noise level to use in place of the estimate's. Its map is still estimated.
        schedule: `adaptive`, or `paper` for the paper's grid.
        model: a model or its file. By default, the shipped one.
        padding: a mask of pixels to return unchanged. By default it is detected.
    """
    check_settings(strength, sigma_hu, schedule)
    loaded = load_model(model, "qfm-ct")

    def denoised(image: Slice, _: object) -> Tensor:
        return denoise_slice(image, estimate_slice(image), loaded, strength, sigma_hu, schedule)

    return map_slices(denoised, hu, pixel_mm, padding)


def denoise_slice(
    image: Slice,
    estimate: NoiseEstimate,
    model: Model,
    strength: float,
    sigma_hu: float | None,
    schedule: str,
) -> Tensor:
    sigma = estimate.certain_hu if sigma_hu is None else sigma_hu
    path = times(schedule, min(sigma, MAX_SIGMA_HU) / model.design.sigma_max_hu, strength)
    if sigma < MIN_SIGMA_HU or len(path) == 1:
        return image.original
    flowed = _follow(image, estimate, model, path).masked_fill_(image.padding, 0)
    return image.changed_by(without_low_frequencies(flowed, image.pixel_mm, model.spared_per_mm))


def _follow(image: Slice, estimate: NoiseEstimate, model: Model, path: list[float]) -> Tensor:
    """The change that the flow makes."""
    per_mm = estimate.spectrum.mean_frequency(image.pixel_mm)
    shape = _working_shape(image, per_mm)
    pixel_mm = math.sqrt(math.prod(image.pixel_mm) * image.hu.numel() / math.prod(shape))
    texture = image.hu.new_tensor([pixel_mm]), image.hu.new_tensor([per_mm * pixel_mm])
    start = resample(image.hu, shape)[None, None]
    sigma_max = model.design.sigma_max_hu * resize(estimate.relative, shape)[None, None]
    network = model.network(image.hu.device)

    def velocity(x: Tensor, t: float) -> Tensor:
        return unit_noise(network, x, t * sigma_max, *texture) * sigma_max

    return resample((euler(velocity, start, path) - start)[0, 0], image.hu.shape)


def _working_shape(image: Slice, noise_per_mm: float) -> list[int]:
    """A coarser grid where the pixels are far finer than the noise's grain.

    The network would take such smooth noise for anatomy. Detail too fine for the coarser grid
    holds next to no noise, and passes through untouched.
    """
    wanted_mm = min(_WORKING_PIXEL_MM, _WORKING_CYCLES / noise_per_mm)
    return [
        math.ceil(size * pixel / wanted_mm) if pixel < 0.7 * wanted_mm else size
        for size, pixel in zip(image.hu.shape, image.pixel_mm, strict=True)
    ]
