"""A bounded set of examples in memory, and random batches of patches from it."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.filters import resize
from ctqfm.flow.gate import Neighbours, offsets
from ctqfm.training.cases import Case, draw_cases
from ctqfm.training.config import TrainingConfig
from ctqfm.training.examples import Example, Examples, generated_example
from ctqfm.training.lesions import Lesions, cells_across, random_lesions
from ctqfm.workers import in_parallel

_CLIP_HU = -1024.0
_CELL = 8
_SLICE_PIXELS = 140_000  # a body's area, in which the config counts lesions
# Ranges of the correlation between adjacent slices' noise, and their chances: slices with gaps,
# abutting ones, those that overlap by up to a half, and resampled ones.
_CORRELATIONS, _CHANCES = (
    [(0, 0.1), (0.1, 0.5), (0.5, 0.78), (0.78, 0.92)],
    [0.15, 0.45, 0.33, 0.07],
)
_ALONE_CHANCE, _END_CHANCE = 0.08, 0.12


@dataclass(frozen=True)
class Batch:
    """Points on the flow's path. Images are `(batch, 1, patch, patch)` in HU.

    With `lesions`, the first few patches come twice more at the end with lesions added: in the
    same noise, and then in its negative.
    """

    noisy: Tensor
    clean: Tensor
    sigma_hu: Tensor
    weight: Tensor
    pixel_mm: Tensor
    cycles: Tensor
    measured: bool
    neighbours: Neighbours | None = None
    lesions: Lesions | None = None

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(x.to(device) if hasattr(x, "to") else x for x in vars(self).values()))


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
        generated = int(config.generated_share * count)
        drawn = Counter(draw_cases(cases, count - generated, rng))
        jobs = zip(drawn, drawn.values(), rng.integers(2**63, size=len(drawn)), strict=True)
        self._examples = [example for made in in_parallel(make, jobs) for example in made]
        self._examples += in_parallel(generated_example, rng.spawn(generated))
        self._centres = [
            _centres(example.planes[0], config.has_white_noise) for example in self._examples
        ]
        pairs = zip(self._examples, self._centres, strict=True)
        tissue = np.array([len(centres) * example.pixel_mm**2 for example, centres in pairs])
        self._chances = None if config.has_white_noise else tissue / tissue.sum()
        self._config, self._offsets = config, offsets(make.reach)

    def batch(self, rng: np.random.Generator) -> Batch:
        config, twins = self._config, self._twins
        picks = rng.choice(
            len(self._examples), max(config.batch - 2 * twins, twins, 1), p=self._chances
        )
        examples = [self._examples[pick] for pick in picks]
        present = np.array([self._present(example, rng) for example in examples], bool)
        correlation = np.array([_correlation(example, rng) for example in examples])
        patches = [
            self._patch(*each, rng) for each in zip(picks, present, correlation, strict=True)
        ]
        sigma, slices, noise = torch.stack(patches).tensor_split([1, 2 + len(self._offsets)], 1)
        clean = slices[:, :1]
        pixel_mm, cycles, spacing_mm = torch.tensor(
            [(each.pixel_mm, each.cycles, each.spacing_mm) for each in examples]
        ).T
        measured = examples[0].measured
        if config.has_white_noise:
            return Batch(
                clean + noise, clean, sigma, torch.ones_like(clean), pixel_mm, cycles, False
            )
        told_sigma, told_cycles, told_correlation = _as_estimated(sigma, cycles, correlation, rng)
        floor_hu = _each(rng.choice([-math.inf if measured else _CLIP_HU, -math.inf], len(clean)))
        shown, lesions, order = torch.from_numpy(present), None, torch.arange(len(clean))
        if twins:
            # Slices that share more than half of their noise overlap.
            overlap = torch.from_numpy(np.interp(correlation, [0.35, 0.75], [1, 2])).float()
            depths_mm = spacing_mm[:, None] * torch.tensor(self._offsets)
            facts = (clean, sigma, pixel_mm, cycles, depths_mm, spacing_mm * overlap * shown.any(1))
            a, b, c, d, e, f = (part[:twins] for part in facts)
            lesions = random_lesions(a, b, c, d, e, f, rng)
            marked = slices[:twins] + torch.cat(lesions.drawn(config.patch), 1)
            slices, noise = (
                torch.cat([slices, marked, marked]),
                torch.cat([noise, noise[:twins], -noise[:twins]]),
            )
            # A real neighbour's noise is not known, so it cannot be turned over.
            shown = torch.cat([shown, shown[:twins], shown[:twins] & (not measured)])
            order = torch.cat([order, order[:twins], order[:twins]])
        noisy, clean = (slices + noise).maximum(floor_hu[order]), slices[:, :1]
        differences = (noisy[:, 1:] - noisy[:, :1]) * shown[..., None, None]
        return Batch(
            noisy[:, :1],
            clean,
            told_sigma[order],
            # Air counts less than soft tissue, and lung and bone in between.
            0.1 + 0.15 * (clean > -950) + 0.75 * ((clean - 50).abs() < 250),
            pixel_mm[order],
            told_cycles[order],
            measured,
            Neighbours(differences, shown, told_correlation[order], spacing_mm[order]),
            lesions,
        )

    @property
    def _twins(self) -> int:
        config = self._config
        if config.has_white_noise or not config.lesions:
            return 0
        lesions = config.lesions * config.batch * config.patch**2 / _SLICE_PIXELS
        return max(min(round(lesions / cells_across(config.patch) ** 2), config.batch // 3), 1)

    def _present(self, example: Example, rng: np.random.Generator) -> list[bool]:
        """Which neighbours to show: now and then none, or as at the end of a run."""
        chance, side, kept = rng.uniform(), rng.choice([-1, 1]), rng.integers(2)
        return [
            offset in example.neighbours
            and chance > _ALONE_CHANCE
            and (chance > _ALONE_CHANCE + _END_CHANCE or offset * side <= kept)
            for offset in self._offsets
        ]

    def _patch(
        self, pick: int, present: np.ndarray, correlation: float, rng: np.random.Generator
    ) -> Tensor:
        """In HU: the noise's deviation, the slice and its neighbours, and the noise of each."""
        example, size, centres = self._examples[pick], self._config.patch, self._centres[pick]
        corner = centres[rng.integers(len(centres))] + rng.integers(_CELL, size=2) - size // 2
        clean, noise, sigma = _crop(example.planes, corner, size)
        shown = [0, *(offset for offset, its in zip(self._offsets, present, strict=True) if its)]
        slices = torch.stack(
            [clean, *(clean + _crop(example.neighbours[k], corner, size) for k in shown[1:])]
        )
        if not example.measured:
            sigma = sigma * self._level(rng)
            noise = sigma * _shared_noise(example.planes[1], corner, size, shown, correlation, rng)
        patch, places = (
            clean.new_zeros(3 + 2 * len(present), size, size),
            np.flatnonzero([1, *present]),
        )
        patch[0], patch[1 + places], patch[2 + len(present) + places] = sigma, slices, noise
        patch = patch.flip([axis for axis in (1, 2) if rng.uniform() < 0.5])
        return patch.mT if rng.uniform() < 0.5 else patch

    def _level(self, rng: np.random.Generator) -> float:
        """Most draws are pulled toward the middle of the range, where most scans lie."""
        place = rng.beta(8, 6) if rng.uniform() < 0.7 else rng.uniform()
        low, high = self._config.noise_hu
        return low * (high / low) ** place


def _crop(planes: Tensor, corner: np.ndarray, size: int) -> Tensor:
    """A square that is moved to lie inside the planes, which are repeated if they are too small."""
    room = np.array(planes.shape[-2:]) - size
    top, left = np.clip(corner, 0, np.maximum(room, 0))
    patch = planes[..., top : top + size, left : left + size]
    if room.min() < 0:
        patch = patch.tile(size // patch.shape[-2] + 1, size // patch.shape[-1] + 1)
    return patch[..., :size, :size]


def _correlation(example: Example, rng: np.random.Generator) -> float:
    if example.measured:
        return example.correlation
    return rng.uniform(*_CORRELATIONS[rng.choice(len(_CHANCES), p=_CHANCES)])


def _shared_noise(
    field: Tensor,
    corner: np.ndarray,
    size: int,
    places: list[int],
    correlation: float,
    rng: np.random.Generator,
) -> Tensor:
    """Unit noise for the slices at `places`, with `correlation` between adjacent ones.

    Nearby patches of one field have the same spectrum and streaks and independent values, so one
    field serves a whole run.
    """
    own = _crop(field, corner, size) * rng.choice([-1.0, 1.0])
    if len(places) == 1:
        return own[None]
    others = []
    for turns in range(1, len(places)):
        # Rolling keeps a patch apart from the others where the field's border stops it moving.
        nearby = _crop(field, corner + rng.integers(-16, 17, size=2), size)
        nearby = nearby.flip(0, 1) if turns % 2 else nearby
        others.append(nearby.roll((turns * size // 7, (3 * turns) % 7 * size // 7), (0, 1)))
    lags = np.abs(np.subtract.outer(places, places))
    mixing = np.linalg.cholesky(correlation**lags ** rng.uniform(1.4, 2) + 1e-5 * np.eye(len(lags)))
    independent = torch.stack([own, *others])
    # The field is zero over padding, and so must every slice's noise be.
    return torch.tensordot(torch.from_numpy(mixing).float(), independent, 1) * (own != 0)


def _as_estimated(
    sigma: Tensor, cycles: Tensor, correlation: np.ndarray, rng: np.random.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """The network is told the noise only as well as the estimator would know it."""
    count = len(sigma)
    error = rng.normal(0, 0.05, (count, 1, 3, 3)) + rng.normal(0, 0.05, (count, 1, 1, 1))
    return (
        sigma * resize(torch.from_numpy(np.exp(error)).float(), sigma.shape[-2:]),
        cycles * _each(np.exp(rng.normal(0, 0.07, count))).flatten(),
        _each((correlation + rng.normal(0, 0.05, count)).clip(0, 0.92)).flatten(),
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
