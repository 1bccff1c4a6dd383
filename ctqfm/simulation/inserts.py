"""A water cylinder with round inserts, as a scanner's kernel shows it."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import j1

from ctqfm.simulation.scanners import Kernel
from ctqfm.units import AIR_HU

SIZE, PIXEL_MM = 336, 0.66
_FOCAL_BLUR_MM = 0.3  # the focal spot and the detector blur the object, but not the noise


@dataclass(frozen=True)
class Insert:
    """A disk. `centre_mm` is (right, down) from the middle of the image."""

    diameter_mm: float
    contrast_hu: float
    centre_mm: tuple[float, float] = (0.0, 0.0)

    def distance_mm(self, shape: tuple[int, ...], pixel_mm: float) -> np.ndarray:
        """Of each pixel from the centre."""
        down, right = ((np.arange(size) - (size - 1) / 2) * pixel_mm for size in shape)
        return np.hypot(down[:, None] - self.centre_mm[1], right - self.centre_mm[0])


def on_ring(kinds: list[tuple[float, float]], radius_mm: float, turn: float = 0.0) -> list[Insert]:
    """An insert of each `(diameter_mm, contrast_hu)`, evenly spaced from `turn` radians."""
    angles = turn + 2 * math.pi * np.arange(len(kinds)) / len(kinds)
    return [
        Insert(*kind, (radius_mm * math.cos(angle), radius_mm * math.sin(angle)))
        for kind, angle in zip(kinds, angles, strict=True)
    ]


def on_grid(diameter_mm: float, contrast_hu: float) -> list[Insert]:
    """As many as fit in the middle 160 mm, too far apart to affect each other."""
    step_mm = 4.5 * diameter_mm
    places = step_mm * np.arange(-(80 // step_mm), 80 // step_mm + 1)
    centres = [
        (float(x), float(y)) for x in places for y in places if math.hypot(x, y) < 80 - diameter_mm
    ]
    return [Insert(diameter_mm, contrast_hu, centre) for centre in centres]


def water_phantom(inserts: Iterable[Insert], kernel: Kernel) -> np.ndarray:
    """200 mm of water in air, as noise-free `(SIZE, SIZE)` HU.

    The disks are drawn from their Fourier transforms on a grid twice as fine, so that a sharp
    kernel aliases as it does in a scanner and does not ring.
    """
    down, right = np.fft.fftfreq(2 * SIZE, PIXEL_MM / 2), np.fft.rfftfreq(2 * SIZE, PIXEL_MM / 2)
    per_mm = np.hypot(down[:, None], right) + 1e-9
    transform = np.zeros(per_mm.shape, complex)
    by_size = defaultdict(list)
    for insert in (Insert(200, -AIR_HU), *inserts):
        by_size[insert.diameter_mm / 2].append((insert.contrast_hu, *insert.centre_mm))
    for radius, disks in by_size.items():
        contrast_hu, *centres = np.transpose(disks)
        x, y = np.add(centres, (SIZE - 1) / 2 * PIXEL_MM)
        rows, columns = (
            np.exp(-2j * math.pi * np.outer(f, mm)) for f, mm in ((down, y), (right, x))
        )
        transform += (
            (rows * contrast_hu) @ columns.T * radius * j1(2 * math.pi * radius * per_mm) / per_mm
        )
    transform *= kernel.response(per_mm) * np.exp(-2 * (math.pi * _FOCAL_BLUR_MM * per_mm) ** 2)
    return (AIR_HU + np.fft.irfft2(transform)[::2, ::2] / (PIXEL_MM / 2) ** 2).astype(np.float32)
