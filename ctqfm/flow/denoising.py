"""Denoise CT by following the flow from the estimated noise level."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ctqfm.defaults import DEFAULT_STRENGTH
from ctqfm.errors import require_between
from ctqfm.filters import resample, resize
from ctqfm.flow.adjustment import Adjustment
from ctqfm.flow.air import Box, noise_in_air, occupied
from ctqfm.flow.gate import Neighbours, offsets
from ctqfm.flow.model import Model
from ctqfm.flow.prediction import unit_noise
from ctqfm.flow.remainder import Remainder
from ctqfm.flow.schedule import check_schedule, euler, times
from ctqfm.flow.sparing import without_low_frequencies
from ctqfm.noise import NoiseEstimate, estimate_slice
from ctqfm.noise.sharing import noise_correlation
from ctqfm.series import Series, Slice
from ctqfm.workers import on_one_thread

MIN_SIGMA_HU = 1.0  # below this, rounding to whole HU would undo most of the change
MAX_SIGMA_HU = 2000.0
# Peaks of noise that are higher than both could pass for calcifications. Lower limits would hide
# real ones that a reader can just make out.
_MOST_LEFT_SIGMAS, _MOST_LEFT_HU = 2.0, 150.0
# The middle of what the network was trained on: a pixel's size, and the noise's cycles in it.
_WORKING_PIXEL_MM, _WORKING_CYCLES = 0.6, 0.17


@dataclass(frozen=True)
class Qfm:
    """A model and the settings to denoise with, which `denoise` describes."""

    model: Model
    strength: float = DEFAULT_STRENGTH
    sigma_hu: float | None = None
    schedule: str = "adaptive"
    neighbours: bool = True

    def __post_init__(self) -> None:
        require_between("strength", self.strength, 0, 1)
        if self.sigma_hu is not None:
            require_between("sigma in HU", self.sigma_hu, 0, MAX_SIGMA_HU)
        check_schedule(self.schedule)

    @property
    def reach(self) -> int:
        """The neighbours that are used on each side."""
        return self.model.design.neighbours if self.neighbours else 0

    def noise_hu(self, estimate: NoiseEstimate) -> float:
        """The level that the flow starts from, or 0 if there is too little noise to remove."""
        sigma_hu = estimate.certain_hu if self.sigma_hu is None else self.sigma_hu
        return min(sigma_hu, MAX_SIGMA_HU) if sigma_hu >= MIN_SIGMA_HU else 0.0

    def __call__(self, series: Series, index: int, estimate: NoiseEstimate | None = None) -> Tensor:
        """One slice, denoised. Its padding and any constant fill come back exactly."""
        image = series[index]
        # The last bit of the estimate depends on the threads, and would redraw the 8-bit rounding.
        with on_one_thread(estimate is None):
            estimate = estimate or estimate_slice(image)
        if not (self.noise_hu(estimate) and self.strength):
            return image.values
        fixed = image.padding if estimate.fill is None else image.padding | estimate.fill
        pixel_mm = (
            estimate.enlargement * image.pixel_mm[0],
            estimate.enlargement * image.pixel_mm[1],
        )
        per_mm = estimate.spectrum.mean_frequency(image.pixel_mm) / estimate.enlargement
        spacing = series.spacing if _useful_neighbours(series, index, self.reach) else None
        adjusted = Adjustment.of(
            self.strength,
            self.noise_hu(estimate),
            per_mm,
            spacing.mm * estimate.enlargement if spacing else None,
        )
        change = self._follow(series, index, estimate, pixel_mm, adjusted).masked_fill_(fixed, 0)
        spared = max(self.model.spared_per_mm, adjusted.spared_per_mm)
        change = without_low_frequencies(change, pixel_mm, spared, adjusted.gain)
        return image.changed_by(change if estimate.fill is None else change.masked_fill_(fixed, 0))

    def _follow(
        self,
        series: Series,
        index: int,
        estimate: NoiseEstimate,
        pixel_mm: tuple[float, float],
        adjusted: Adjustment,
    ) -> Tensor:
        """The change that the flow makes. Its pixel and noise are enlarged as the estimate says."""
        image, left, per_mm = series[index], adjusted.left, adjusted.per_mm
        first = adjusted.caution * self.noise_hu(estimate) / self.model.design.sigma_max_hu
        path = times(self.schedule, first, 1 - left)
        sigma_max = resize(self.model.design.sigma_max_hu * estimate.coarse, estimate.shape)
        box = occupied(image.hu, path[0] * sigma_max[:-1:2, :-1:2])
        hu = image.hu[box]
        shape = _working_shape(hu.shape, pixel_mm, per_mm)
        working_mm = math.sqrt(math.prod(pixel_mm) * hu.numel() / math.prod(shape))
        texture = hu.new_tensor([working_mm]), hu.new_tensor([per_mm * working_mm])
        start, sigma_max = (
            resample(hu, shape)[None, None],
            resize(sigma_max[box], shape)[None, None],
        )
        network, around = (
            self.model.network(hu.device),
            neighbours_of(series, index, self.reach, box),
        )
        if around:
            spacing_mm = around.spacing_mm * estimate.enlargement
            differences = resample(around.differences, shape)
            around = replace(around, differences=differences, spacing_mm=spacing_mm)

        highest = max(_MOST_LEFT_SIGMAS, _MOST_LEFT_HU / self.noise_hu(estimate))
        remainder = Remainder(left, adjusted.thinness, highest)

        def velocity(x: Tensor, t: float) -> Tensor:
            # Along the flow the neighbours lose their noise as the slice does.
            now = around
            if around and t < path[0]:
                now = replace(around, differences=around.differences * (t / path[0]))
            return unit_noise(network, x, t * sigma_max, *texture, now, remainder).mul_(sigma_max)

        inside = resample((euler(velocity, start, path) - start)[0, 0], hu.shape)
        if hu.shape == image.hu.shape:
            return inside
        change = noise_in_air(image.hu).mul_(left - 1)
        change[box] = inside
        return change


def neighbours_of(
    series: Series, index: int, reach: int, box: Box = (slice(None), slice(None))
) -> Neighbours | None:
    """A batch of one, cut to `box`, or None for a slice that stands alone."""
    found, own = _useful_neighbours(series, index, reach), series[index].hu[box]
    if not (found and series.spacing):
        return None
    differences = own.new_empty(2 * reach, *own.shape)
    for plane, offset in zip(differences, offsets(reach), strict=True):
        other = series.aligned(found[offset].hu, offset)[box] if offset in found else own
        torch.sub(other, own, out=plane)
    return Neighbours(
        differences[None],
        torch.tensor([[offset in found for offset in offsets(reach)]], device=own.device),
        own.new_tensor([noise_correlation(series, index)]),
        own.new_tensor([series.spacing.mm]),
    )


def _useful_neighbours(series: Series, index: int, reach: int) -> dict[int, Slice]:
    """By their offset. A slice that was filled with one value shows nothing of the anatomy."""
    return {
        offset: its
        for offset, its in series.neighbours(index, reach).items()
        if torch.ne(*its.values[::4, ::4].nan_to_num().aminmax())
    }


def _working_shape(shape: torch.Size, pixel_mm: tuple[float, float], per_mm: float) -> list[int]:
    """A coarser grid where the pixels are far finer than the grain of noise at `per_mm`.

    The network would take such smooth noise for anatomy. Detail too fine for the coarser grid
    holds next to no noise, and passes through untouched.
    """
    wanted_mm = min(_WORKING_PIXEL_MM, _WORKING_CYCLES / per_mm)
    return [
        math.ceil(size * pixel / wanted_mm) if pixel < 0.7 * wanted_mm else size
        for size, pixel in zip(shape, pixel_mm, strict=True)
    ]
