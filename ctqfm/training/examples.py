"""From scans to whole-slice training examples."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from ctqfm.filters import resample
from ctqfm.flow.denoising import Qfm, neighbours_of
from ctqfm.flow.gate import offsets
from ctqfm.flow.model import Kind, Model
from ctqfm.flow.photos import OPPONENT, plane_range
from ctqfm.flow.prior import WHITE_TEXTURE, magnitude_scale, to_network_units
from ctqfm.noise import estimate_slice
from ctqfm.series import MAX_SPACING_MM, Series
from ctqfm.simulation.objects import random_object
from ctqfm.simulation.scanners import random_scanner_noise
from ctqfm.simulation.texture import normal
from ctqfm.training.augment import augment, reslice
from ctqfm.training.cases import Case
from ctqfm.units import AIR_HU

# More would wipe real texture from the targets; less would teach that blotches are anatomy.
_CLEANING_STRENGTH = 0.88


@dataclass(frozen=True)
class Example:
    """A slice, its noise and its neighbours.

    Attributes:
        planes: `(3, rows, columns)`: the clean image, the noise, and its standard deviation.
            Simulated noise has unit variance everywhere, and its deviation an RMS of 1 in tissue.
        cycles: the noise's mean frequency in cycles per pixel.
        measured: whether the noise is real. It and its deviation are then in HU.
        neighbours: by offset, each minus the slice: both clean, or as scanned if `measured`.
        correlation: of measured noise between adjacent slices.
    """

    planes: Tensor
    pixel_mm: float
    cycles: float
    measured: bool = False
    neighbours: dict[int, Tensor] = field(default_factory=dict)
    spacing_mm: float = 1.0
    correlation: float = 0.0


@dataclass(frozen=True)
class Examples:
    """Makes examples from a case and a seed, the same in any process.

    Attributes:
        reach: the neighbours on each side that the network takes.
        shared_noise: for pairs, the share of the low dose's variance that the full dose has too.
        cleaner: the model that denoises the targets, if they are to be.
    """

    kind: Kind
    reach: int
    shared_noise: float
    cleaner: Model | None

    def __call__(self, job: tuple[Case, int, int]) -> list[Example]:
        """`job` is a case, how many examples to make of it, and a seed."""
        case, count, seed = job
        rng, (series, target) = np.random.default_rng(seed), case.read()
        if target:
            places = rng.choice(len(series), count, replace=count > len(series))
            return [self._from_pair(series, target, int(place)) for place in places]
        if self.kind == "prior-mr":
            return [_white(_magnitude(series[0].values, rng), rng) for _ in range(count)]
        if self.kind == "qfm-photo":
            return [_white(_photo_plane(series[0].values, rng), rng) for _ in range(count)]
        stack = torch.stack([self._cleaned(series, index) for index in range(len(series))])
        if self.kind == "prior-ct":
            return [_white(stack[0].clamp(min=AIR_HU), rng) for _ in range(count)]
        return [self._simulated(series, stack, rng) for _ in range(count)]

    def _cleaned(self, series: Series, index: int) -> Tensor:
        image = series[index]
        if self.cleaner is None:
            return image.hu
        cleaned = Qfm(self.cleaner, _CLEANING_STRENGTH)(series, index)
        return cleaned.masked_fill(image.padding, AIR_HU)

    def _simulated(self, series: Series, stack: Tensor, rng: np.random.Generator) -> Example:
        slices, place, spacing_mm = {0: stack[0]}, 0, 1.0
        if series.spacing and len(series) > 1:
            slices, place, spacing_mm = reslice(stack, series.spacing.mm, self.reach, rng)
        others = [offset for offset in slices if offset]
        step = round(spacing_mm / series.spacing.mm) if series.spacing else 0
        aligned = [series.aligned(slices[offset], offset * step) for offset in (0, *others)]
        hu, clean = augment(torch.stack(aligned), series[place], rng)
        noise, truth = random_scanner_noise(clean, rng)
        pixel_mm = math.sqrt(math.prod(clean.pixel_mm))
        return Example(
            torch.stack([hu[0], noise / truth.relative, truth.relative]),
            pixel_mm,
            truth.spectrum.mean_frequency(clean.pixel_mm) * pixel_mm,
            # Half precision holds differences well, and halves the bank's memory.
            neighbours=dict(zip(others, (hu[1:] - hu[0]).clamp(-6e4, 6e4).half(), strict=True)),
            # Few runs are thick, so anatomy is also passed off as lying a little farther apart.
            spacing_mm=min(spacing_mm * rng.lognormal(0.1, 0.2), MAX_SPACING_MM),
        )

    def _from_pair(self, lows: Series, fulls: Series, index: int) -> Example:
        low, estimate = lows[index], estimate_slice(lows[index])
        # Noise that both images share is missing from their difference, but is proportional to
        # it in expectation.
        noise = (low.hu - fulls[index].hu) / (1 - self.shared_noise)
        planes = torch.stack([low.hu - noise, noise, estimate.map_hu.clamp(min=1)])
        pixel_mm = math.sqrt(math.prod(low.pixel_mm))
        cycles = estimate.spectrum.mean_frequency(low.pixel_mm) * pixel_mm
        if not (around := neighbours_of(lows, index, self.reach)):
            return Example(planes, pixel_mm, cycles, measured=True)
        each = zip(offsets(self.reach), around.differences[0], around.present[0], strict=True)
        neighbours = {offset: plane.half() for offset, plane, present in each if present}
        spacing_mm, correlation = float(around.spacing_mm), float(around.correlation)
        return Example(planes, pixel_mm, cycles, True, neighbours, spacing_mm, correlation)


def generated_example(rng: np.random.Generator) -> Example:
    """For the CT prior: an object that is no patient."""
    return _white(torch.from_numpy(random_object(rng)), rng)


def _magnitude(image: Tensor, rng: np.random.Generator) -> Tensor:
    """An MR slice in the network's units, with its brightness and contrast changed at random."""
    image = image.nan_to_num().clamp(min=0)
    gamma, gain = np.exp(rng.normal(0, 0.15, 2)).tolist()
    return to_network_units(gain * (image / (magnitude_scale(image) or 1)) ** gamma, "prior-mr")


def _photo_plane(photo: Tensor, rng: np.random.Generator) -> Tensor:
    """Brightness, a colour difference or one colour, in the network's units."""
    planes = photo.movedim(2, 0)
    if len(planes) == 3 and rng.uniform() < 0.7:
        planes = torch.tensordot(OPPONENT, planes, 1)[[0, 0, 1, 2]]
    plane = planes[rng.integers(len(planes))] * rng.choice([-1, 1, 1])
    low, span = plane_range(plane)
    plane = (plane - low) / (span or 1)
    gamma, gain = np.exp(rng.normal(0, [0.3, 0.25])).tolist()
    return to_network_units(gain * plane.sign() * plane.abs() ** gamma, "qfm-photo")


def _white(clean: Tensor, rng: np.random.Generator) -> Example:
    """An example in white noise. A prior is also asked about shrunken images, so some are."""
    low, high = [(1, 1), (0.85, 1.4), (1.4, 2.6), (2.6, 5)][rng.choice(4, p=[0.3, 0.3, 0.27, 0.13])]
    factor = max(rng.uniform(low, high), max(clean.shape) / 640)
    clean = resample(clean, [max(round(size / factor), 16) for size in clean.shape])
    planes = [clean, normal(clean.shape, rng, clean.device), torch.ones_like(clean)]
    return Example(torch.stack(planes), *WHITE_TEXTURE)
