"""Slices in order along their normal: what every format reads, and every step works on."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.errors import InputError, require_between
from ctqfm.hounsfield import require_hu
from ctqfm.padding import find_padding
from ctqfm.seeds import Seed, generator
from ctqfm.slices import (
    Array,
    Image,
    PixelSize,
    Slice,
    all_finite,
    as_tensor,
    pixel_size,
    require_array,
    same_kind,
)
from ctqfm.units import MAX_SIDE, MIN_SIDE, Units
from ctqfm.workers import in_parallel, on_one_thread

MAX_SPACING_MM = 5.5
"""Slices farther apart share too little anatomy, and no noise, to count as neighbours."""

MAX_NEIGHBOURS = 3
"""The most slices on each side that a step may ask for."""


@dataclass(frozen=True)
class Spacing:
    """The step from one slice to the next.

    Attributes:
        mm: along their normal.
        shear: in rows and columns. It is zero unless the gantry was tilted.
    """

    mm: float
    shear: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def of(cls, mm: float | None, shear: tuple[float, float] = (0, 0)) -> "Spacing | None":
        """None if the slices are too far apart. Rounding makes every format agree on the rest."""
        if mm is None or not 0.001 <= mm <= MAX_SPACING_MM:
            return None
        # Adding 0.0 turns -0.0 into 0.0.
        return cls(round(float(mm), 3), (round(shear[0], 2) + 0.0, round(shear[1], 2) + 0.0))

    @classmethod
    def between(cls, step: np.ndarray, down: np.ndarray, across: np.ndarray) -> "Spacing | None":
        """From the vectors in mm to the next slice, row and column, taken along the normal."""
        normal = np.cross(across, down) / np.linalg.norm(np.cross(across, down))
        parts = np.linalg.solve(np.stack([normal, down, across], 1), step)
        mm, rows, columns = (parts * np.sign(parts[0])).tolist()
        return cls.of(mm, (rows, columns))


class Series:
    """Evenly spaced slices of one matrix and orientation, or unrelated ones if `spacing` is None.

    Slices are loaded when they are asked for and only the last few are kept, so memory does not
    grow with their number. One that cannot be read raises `InputError`.
    """

    def __init__(
        self,
        load: Callable[[int], Slice],
        count: int,
        spacing: Spacing | None = None,
        units: Units = "HU",
    ) -> None:
        kept = 2 * MAX_NEIGHBOURS + 2 * torch.get_num_threads() if spacing else 1
        self._load, self._count = lru_cache(kept)(load), count
        self.spacing, self.units = spacing, units

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Slice:
        return self._load(index)

    def __iter__(self) -> Iterator[Slice]:
        return map(self._load, range(self._count))

    def neighbours(self, index: int, most: int) -> dict[int, Slice]:
        """Up to `most` slices on each side, by their offset. A damaged slice ends its side."""
        found: dict[int, Slice] = {}
        for side in (-1, 1) if self.spacing else ():
            for offset in range(side, side * (most + 1), side):
                if not 0 <= index + offset < self._count:
                    break
                try:
                    found[offset] = self[index + offset]
                except InputError:
                    break
        return found

    def aligned(self, image: Tensor, offset: int) -> Tensor:
        """A neighbour's image, moved to undo a tilt. Whole pixels leave its noise as it is."""
        down, right = (round(offset * s) for s in self.spacing.shear) if self.spacing else (0, 0)
        if not (down or right):
            return image
        rows, columns = image.shape
        down, right = max(min(down, rows - 1), 1 - rows), max(min(right, columns - 1), 1 - columns)
        return F.pad(image[None], (right, -right, down, -down), mode="replicate")[0]


def as_series(
    hu: Array,
    pixel_mm: PixelSize,
    spacing: Spacing | None = None,
    padding: Array | None = None,
    seed: Seed | None = 0,
) -> list[Series]:
    """CT of `(..., slices, rows, columns)`, as one series for each index of the leading axes.

    Padding is detected unless a mask is given. With no `seed`, a slice's identity is its pixels.
    """
    require_array(hu)
    shape = tuple(hu.shape)
    if len(shape) < 2 or 0 in shape or not all(MIN_SIDE <= n <= MAX_SIDE for n in shape[-2:]):
        raise InputError(
            f"an image must be (..., rows, columns) with sides of {MIN_SIDE} to {MAX_SIDE} "
            f"pixels, not {shape}"
        )
    if padding is not None:
        require_array(padding, "padding")
        if tuple(padding.shape) != shape:
            raise InputError(f"padding has shape {tuple(padding.shape)}, the image {shape}")
    require_hu(hu)
    size, entropy = pixel_size(pixel_mm), None if seed is None else generator(seed).bytes(16).hex()

    def load(place: tuple[int, ...]) -> Slice:
        place = place[: len(shape) - 2]
        values = as_tensor(hu[place]).contiguous()
        mask = find_padding(values) if padding is None else as_tensor(padding[place]) != 0
        identity = entropy or hashlib.sha256(values.cpu().numpy().data).hexdigest()
        image = Slice(values, size, mask.to(values.device), f"{identity} {place}")
        if not all_finite(image.hu) or (padding is None and not all_finite(values)):
            raise InputError("the image holds NaN or infinite values; give their mask as padding")
        return image

    def stack(leading: tuple[int, ...]) -> Series:
        return Series(lambda index: load((*leading, index)), math.prod(shape[-3:-2]), spacing)

    return [stack(leading) for leading in np.ndindex(shape[:-3])]


def as_slice(hu: Array, pixel_mm: PixelSize, padding: Array | None = None) -> Slice:
    """One checked `(rows, columns)` slice of CT."""
    series = as_series(hu, pixel_mm, padding=padding)
    if hu.ndim != 2:
        raise InputError(f"this takes one (rows, columns) slice, not {tuple(hu.shape)}")
    return series[0][0]


def even_spacing(spacing_mm: float | None) -> Spacing | None:
    """The spacing of a stack with no tilt, from a public function's argument."""
    if spacing_mm is not None:
        require_between("spacing_mm", spacing_mm, 0, open_low=True)
    return Spacing.of(spacing_mm)


def map_series(function: Callable[[Series, int], Tensor], series: list[Series], hu: Image) -> Image:
    """`function(series, index)` for every slice on all the cores, in the shape and type of `hu`."""
    device = hu.device if isinstance(hu, Tensor) else "cpu"
    result = torch.empty(len(series), len(series[0]), *hu.shape[-2:], device=device)
    count = len(series) * len(series[0])

    def fill(place: tuple[int, ...]) -> None:
        with on_one_thread(count > 1):
            result[place] = function(series[place[0]], place[1])

    list(in_parallel(fill, np.ndindex(result.shape[:2])))
    return same_kind(result.view(tuple(hu.shape)), hu)
