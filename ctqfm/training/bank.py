"""A bounded set of examples in memory, and random batches of patches from it."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.filters import resize
from ctqfm.training.cases import Case, draw_cases
from ctqfm.training.config import TrainingConfig
from ctqfm.training.examples import Examples
from ctqfm.training.lesions import Lesions, random_lesions
from ctqfm.workers import in_parallel

_CLIP_HU = -1024.0
_CELL = 8


@dataclass(frozen=True)
class Batch:
    """Points on the flow's path. Images are `(batch, 1, patch, patch)` in HU.

    With `lesions`, the second half repeats the first in other noise.
    """

    noisy: Tensor
    clean: Tensor
    sigma_hu: Tensor
    weight: Tensor
    pixel_mm: Tensor
    cycles: Tensor
    lesions: Lesions | None = field(default=None, kw_only=True)


class Bank:
    """Noise is costly to make, so each field serves many patches at many levels."""

    def __init__(
        self,
        cases: list[Case],
        count: int,
        make: Examples,
        config: TrainingConfig,
        rng: np.random.Generator,
    ) -> None:
        jobs = zip(draw_cases(cases, count, rng), rng.integers(2**63, size=count), strict=True)
        self._examples = list(in_parallel(make, jobs))
        self._centres = [
            _centres(example.planes[0], config.has_white_noise) for example in self._examples
        ]
        pairs = zip(self._examples, self._centres, strict=True)
        tissue = np.array([len(centres) * example.pixel_mm**2 for example, centres in pairs])
        self._chances = None if config.has_white_noise else tissue / tissue.sum()
        self._config = config

    def batch(self, rng: np.random.Generator, device: torch.device) -> Batch:
        config, measured = self._config, self._examples[0].measured
        with_lesions = bool(config.lesions) and not (measured or config.has_white_noise)
        count = math.ceil(config.batch / 2) if with_lesions else config.batch
        picks = rng.choice(len(self._examples), count, p=self._chances)
        clean, noise, sigma = torch.stack([self._patch(pick, rng) for pick in picks], 1)[:, :, None]
        pixel_mm = torch.tensor([self._examples[pick].pixel_mm for pick in picks])
        cycles = torch.tensor([self._examples[pick].cycles for pick in picks])
        lesions = None
        if not measured:
            level = self._levels(count, rng)
            noise, sigma = noise * level, sigma * level
        if with_lesions:
            lesions = random_lesions(clean, level, pixel_mm, cycles, config.lesions, rng)
            # Half a turn gives other noise with the same spectrum and the same streaks.
            noise = torch.cat([noise, (noise / sigma).flip(2, 3) * sigma])
            clean, sigma, pixel_mm, cycles = (
                torch.cat([part, part]) for part in (clean + lesions.hu, sigma, pixel_mm, cycles)
            )
        noisy = clean + noise * (1 if measured else _each(rng.choice([-1, 1], len(noise))))
        weight = torch.ones_like(clean)
        if not config.has_white_noise:
            if not measured:
                noisy = noisy.maximum(_each(rng.choice([_CLIP_HU, -math.inf], len(noisy))))
            sigma, cycles = _as_estimated(sigma, cycles, rng)
            # Air counts less than soft tissue, and lung and bone in between.
            weight = 0.1 + 0.15 * (clean > -950) + 0.75 * ((clean - 50).abs() < 250)
        parts = (noisy, clean, sigma, weight, pixel_mm, cycles)
        return Batch(*(part.to(device) for part in parts), lesions=lesions and lesions.to(device))

    def _levels(self, count: int, rng: np.random.Generator) -> Tensor:
        """Most draws are pulled toward the middle of the range, where most scans lie."""
        central = rng.uniform(size=count) < 0.7
        place = np.where(central, rng.beta(8, 6, count), rng.uniform(size=count))
        low, high = self._config.noise_hu
        return _each(low * (high / low) ** place)

    def _patch(self, pick: int, rng: np.random.Generator) -> Tensor:
        planes, size = self._examples[pick].planes, self._config.patch
        centres = self._centres[pick]
        centre = centres[rng.integers(len(centres))] + rng.integers(_CELL, size=2)
        room = np.array(planes.shape[1:]) - size
        top, left = np.clip(centre - size // 2, 0, np.maximum(room, 0))
        patch = planes[:, top : top + size, left : left + size]
        if room.min() < 0:
            patch = patch.tile(1, size // patch.shape[1] + 1, size // patch.shape[2] + 1)
            patch = patch[:, :size, :size]
        patch = patch.flip([axis for axis in (1, 2) if rng.uniform() < 0.5])
        return patch.mT if rng.uniform() < 0.5 else patch


def _as_estimated(sigma: Tensor, cycles: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """The network is told the noise only as well as the estimator would know it."""
    count = len(sigma)
    error = rng.normal(0, 0.05, (count, 1, 3, 3)) + rng.normal(0, 0.06, (count, 1, 1, 1))
    return (
        sigma * resize(torch.from_numpy(np.exp(error)).float(), sigma.shape[-2:]),
        cycles * _each(np.exp(rng.normal(0, 0.07, count))).flatten(),
    )


def _each(values: np.ndarray) -> Tensor:
    return torch.from_numpy(values).float().view(-1, 1, 1, 1)


def _centres(clean: Tensor, has_white_noise: bool) -> np.ndarray:
    """Places to centre a patch, each repeated by its importance.

    A denoiser is judged in soft tissue. A prior's errors anywhere streak across the image.
    """
    cells = F.avg_pool2d(clean[None], _CELL)[0].numpy()
    repeats = 1 + 7 * (cells > -950) + (0 if has_white_noise else 24) * (cells > -200)
    return (np.argwhere(repeats) * _CELL).astype(np.int16).repeat(repeats.ravel(), axis=0)
