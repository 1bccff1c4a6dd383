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
from ctqfm.flow import Model
from ctqfm.noise import estimate_slice
from ctqfm.simulation.scanners import random_scanner_noise
from ctqfm.slices import Slice, each_slice
from ctqfm.training.augment import augment
from ctqfm.training.cases import Case
from ctqfm.training.config import TrainingConfig
from ctqfm.transforms import Denoised, LoadCTd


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
        paths = {"image": case.image.path} | ({"target": case.target.path} if case.target else {})
        frame = int(rng.integers(case.image.shape[0]))
        data = {key: image[..., frame] for key, image in self._load(paths).items()}
        with naming(case.image.path):
            if case.target:
                return self._from_pair(_as_slice(data["image"]), _as_slice(data["target"]))
            clean = augment(_as_slice(self._clean(data)["image"]), self._config.lesions, rng)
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


def _as_slice(image: MetaTensor) -> Slice:
    along_x, along_y = image.affine[:3, :2].norm(dim=0).tolist()
    return next(each_slice(image.as_tensor().T, (along_y, along_x)))


def _example(planes: list[Tensor], measured: bool, image: Slice, per_mm: float) -> Example:
    pixel_mm = math.sqrt(math.prod(image.pixel_mm))
    return Example(torch.stack(planes), measured, pixel_mm, per_mm * pixel_mm)
