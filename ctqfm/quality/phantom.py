"""A physicist's measures of a real phantom scan, after AAPM TG-233."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from ctqfm.devices import plain_torch
from ctqfm.errors import InputError
from ctqfm.noise import Spectrum
from ctqfm.quality.cylinder import find_sections
from ctqfm.quality.intervals import Interval
from ctqfm.quality.observer import npwe_detectability
from ctqfm.quality.resolution import Transfer, edge_transfer
from ctqfm.quality.rods import SECTORS, Pixels, Rod, find_rods, levels
from ctqfm.quality.texture import detrended, noise_power_spectrum
from ctqfm.quality.uniform import Square, find_squares, require_noise
from ctqfm.series import as_series
from ctqfm.slices import Array, PixelSize

TASK_MM = 5.0
"""The diameter of the disk that d' is for."""

LEAST_CNR = 15.0
"""Below this contrast over noise in the mean of an insert's slices, its TTF is unreliable."""


@dataclass(frozen=True)
class Regions:
    """Where a scan is measured.

    Attributes:
        squares: where its noise is.
        is_uniform: whether they lie in uniform slices, and not between inserts.
    """

    shape: tuple[int, ...]
    squares: list[Square]
    is_uniform: bool
    rods: list[Rod]

    @property
    def noise_slices(self) -> list[int]:
        return sorted({square.plane for square in self.squares})


@dataclass(frozen=True)
class InsertMeasures:
    """Of one round insert.

    Attributes:
        contrast_hu: over the material around it.
        cnr: that contrast over the noise in the mean of its slices.
        detectability: the NPWE observer's d' for a disk of `TASK_MM` at that contrast.
    """

    rod: Rod
    hu: Interval
    contrast_hu: float
    cnr: float
    transfer: Transfer
    ttf50_per_mm: Interval
    detectability: Interval


@dataclass(frozen=True)
class PhantomMeasures:
    """`spectrum` is in HU² mm². `background_hu` is the mean of the squares that give the noise."""

    regions: Regions
    pixel_mm: float
    background_hu: Interval
    noise_hu: Interval
    spectrum: Spectrum
    nps_mean_per_mm: Interval
    inserts: list[InsertMeasures]


@plain_torch()
def measure_phantom(
    hu: Array, pixel_mm: PixelSize, regions: Regions | None = None
) -> PhantomMeasures:
    """HU, noise, its spectrum, and each round insert's resolution and detectability.

    `hu` is `(slices, rows, columns)` or one slice, across a cylinder. Its uniform slices and
    inserts are found, unless the `regions` of another reconstruction of the same scan are given.
    Each interval is a jackknife's, over eighths of the squares and of each insert's circle.
    """
    volume, size = _checked(hu, pixel_mm)
    if regions is None:
        sections = find_sections(volume, size)
        rods = find_rods(volume, size, sections)
        regions = Regions(volume.shape, *find_squares(sections, rods, size), rods)
        if len(rods) < 2:  # a thigh has one bone
            require_noise(np.stack([square.of(volume) for square in regions.squares]), size)
    if regions.shape != volume.shape:
        raise InputError(f"the regions are of a scan of {regions.shape}, not {volume.shape}")
    squares = np.stack([square.of(volume) for square in regions.squares])
    noise, group = detrended(squares), np.arange(len(squares)) * SECTORS // len(squares)

    @cache
    def spectrum(left_out: int | None) -> Spectrum:
        return noise_power_spectrum(noise[group != left_out], size, tapered=True)

    def mean_per_mm(left_out: int | None) -> float:
        return spectrum(left_out).mean_frequency((size, size)) if noise.any() else math.nan

    noise_hu = Interval.jackknifed(lambda g: noise[group != g].std(), SECTORS)

    def measured(rod: Rod) -> InsertMeasures:
        rod = rod.fitted(volume, size)
        pixels = rod.pixels(volume, size)

        @cache
        def without(left_out: int | None) -> tuple[float, float, Transfer]:
            kept = Pixels(*(each[pixels.sector != left_out] for each in pixels))
            inside, outside = levels(kept, rod)
            transfer = edge_transfer(kept.hu, kept.past_edge_mm, size, rod.reach_mm)
            return inside, inside - outside, transfer

        def detectability(g: int | None) -> float:
            return npwe_detectability(without(g)[2], spectrum(g), TASK_MM, without(g)[1])

        _, contrast_hu, transfer = without(None)
        return InsertMeasures(
            rod,
            Interval.jackknifed(lambda g: without(g)[0], SECTORS),
            contrast_hu,
            abs(contrast_hu) * math.sqrt(len(rod.slices)) / max(noise_hu.value, 1e-3),
            transfer,
            Interval.jackknifed(lambda g: without(g)[2].half_per_mm, SECTORS),
            Interval.jackknifed(detectability, SECTORS),
        )

    return PhantomMeasures(
        regions,
        size,
        Interval.jackknifed(lambda g: squares[group != g].mean(dtype=float), SECTORS),
        noise_hu,
        spectrum(None),
        Interval.jackknifed(mean_per_mm, SECTORS),
        [measured(rod) for rod in regions.rods],
    )


def _checked(hu: Array, pixel_mm: PixelSize) -> tuple[np.ndarray, float]:
    series = as_series(hu, pixel_mm)[0]
    if hu.ndim > 3:
        raise InputError(f"this takes (slices, rows, columns), not {tuple(hu.shape)}")
    down, across = series[0].pixel_mm
    if not math.isclose(down, across, rel_tol=0.005):
        raise InputError(f"a phantom's pixels must be square, not {down:g} x {across:g} mm")
    volume = torch.empty(len(series), *hu.shape[-2:])
    for index, image in enumerate(series):
        volume[index] = image.hu
    return volume.numpy(), down
