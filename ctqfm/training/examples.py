"""From files to whole-slice training examples, through the MONAI transforms."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Compose
from torch import Tensor

from ctqfm.errors import naming
from ctqfm.filters import resample
from ctqfm.flow import Model
from ctqfm.flow.photos import OPPONENT, plane_range
from ctqfm.flow.prior import WHITE_TEXTURE, magnitude_scale, to_network_units
from ctqfm.io.files import VOLUME_SUFFIXES, has_suffix
from ctqfm.io.photos import read_photo
from ctqfm.io.reading import DicomImage
from ctqfm.io.volumes import VolumeImage
from ctqfm.noise import estimate_slice
from ctqfm.simulation.scanners import random_scanner_noise
from ctqfm.simulation.texture import normal
from ctqfm.slices import Slice, as_tensor, each_slice
from ctqfm.training.augment import augment
from ctqfm.training.cases import Case
from ctqfm.training.config import TrainingConfig
from ctqfm.transforms import Denoised, LoadCTd
from ctqfm.units import AIR_HU


@dataclass(frozen=True)
class Example:
    """A slice and its noise.

    Attributes:
        planes: `(3, rows, columns)`: the clean image, the noise and its standard deviation.
        measured: whether the noise is real and in HU. Otherwise it has a `sigma_hu` of 1.
        cycles: the noise's mean frequency in cycles per pixel.
    """

    planes: Tensor
    measured: bool
    pixel_mm: float
    cycles: float


class Examples:
    """Makes the example of a case and a seed, the same in any process."""

    def __init__(self, config: TrainingConfig, cleaner: Model | None) -> None:
        self._config = config
        keys = ["image", "target"]
        self._load = LoadCTd(keys, like="ITKReader", allow_missing_keys=True)
        self._clean: Callable[..., Any] = Compose(
            [Denoised("image", model=cleaner)] if cleaner else []
        )

    def __call__(self, job: tuple[Case, int]) -> Example:
        case, seed = job
        rng = np.random.default_rng(seed)
        if self._config.kind == "prior-mr":
            with naming(case.path):
                return _white_example(_magnitude(case, rng), rng)
        if self._config.kind == "qfm-photo":
            with naming(case.path):
                return _white_example(_photo_plane(case, rng), rng)
        paths = {"image": case.path} | ({"target": case.target} if case.target else {})
        data = {key: image[..., case.frame] for key, image in self._load(paths).items()}
        with naming(case.path):
            if case.target:
                return self._from_pair(_as_slice(data["image"]), _as_slice(data["target"]))
            routine = _as_slice(self._clean(data)["image"])
        if self._config.has_white_noise:
            return _white_example(routine.hu.clamp(min=AIR_HU), rng)
        clean = augment(routine, rng)
        noise, truth = random_scanner_noise(clean, rng)
        per_mm = truth.spectrum.mean_frequency(clean.pixel_mm)
        return _example([clean.hu, noise, truth.relative], False, clean, per_mm)

    def _from_pair(self, low: Slice, full: Slice) -> Example:
        estimate = estimate_slice(low)
        # Noise that both images share is missing from their difference, but is proportional to
        # it in expectation.
        noise = (low.hu - full.hu) / (1 - self._config.shared_noise)
        per_mm = estimate.spectrum.mean_frequency(low.pixel_mm)
        return _example([low.hu - noise, noise, estimate.map_hu.clamp(min=1)], True, low, per_mm)


def _magnitude(case: Case, rng: np.random.Generator) -> Tensor:
    """An MR slice in the network's units, with its brightness and contrast changed at random."""
    is_volume = has_suffix(case.path, VOLUME_SUFFIXES)
    file = VolumeImage(case.path, "MR") if is_volume else DicomImage(case.path)
    image = as_tensor(file.frame(case.frame).hu)
    image = image.clamp(min=0) / (magnitude_scale(image) or 1)
    gamma, gain = np.exp(rng.normal(0, 0.15, 2)).tolist()
    return to_network_units(gain * image**gamma, "prior-mr")


def _photo_plane(case: Case, rng: np.random.Generator) -> Tensor:
    """Brightness, a colour difference or one colour, in the network's units."""
    planes = as_tensor(read_photo(case.path).images[case.frame]).movedim(2, 0)
    if len(planes) == 3 and rng.uniform() < 0.7:
        planes = torch.tensordot(OPPONENT, planes, 1)[[0, 0, 1, 2]]
    plane = planes[rng.integers(len(planes))] * rng.choice([-1, 1, 1])
    low, span = plane_range(plane)
    plane = (plane - low) / (span or 1)
    gamma, gain = np.exp(rng.normal(0, [0.3, 0.25])).tolist()
    return to_network_units(gain * plane.sign() * plane.abs() ** gamma, "qfm-photo")


def _white_example(clean: Tensor, rng: np.random.Generator) -> Example:
    """A prior is also asked about shrunken images, so it trains on them too."""
    low, high = [(1, 1), (0.85, 1.4), (1.4, 2.6), (2.6, 5)][rng.choice(4, p=[0.3, 0.3, 0.27, 0.13])]
    factor = max(rng.uniform(low, high), max(clean.shape) / 640)
    clean = resample(clean, [max(round(size / factor), 16) for size in clean.shape])
    planes = [clean, normal(clean.shape, rng, clean.device), torch.ones_like(clean)]
    return Example(torch.stack(planes), False, *WHITE_TEXTURE)


def _as_slice(image: MetaTensor) -> Slice:
    along_x, along_y = image.affine[:3, :2].norm(dim=0).tolist()
    return next(each_slice(image.as_tensor().T, (along_y, along_x)))


def _example(planes: list[Tensor], measured: bool, image: Slice, per_mm: float) -> Example:
    pixel_mm = math.sqrt(math.prod(image.pixel_mm))
    return Example(torch.stack(planes), measured, pixel_mm, per_mm * pixel_mm)
