"""Spheres to insert in a patient's scan, and the tissue in which they can be looked for."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt, gaussian_filter
from scipy.special import ndtr

from ctqfm.errors import require_between

Box = tuple[slice, slice, slice]

_HOST_HU = (10.0, 200.0)  # muscle and organs, with or without contrast
_HOST_BLUR_MM = 2.5  # enough that 80 HU of noise does not decide what is host
_MARGIN_MM = 7.0  # nearer to fat, bone or air, their edge outweighs a faint lesion
_EDGE_MM = 0.35  # the standard deviation of a scanner's blur


@dataclass(frozen=True)
class Lesion:
    """A sphere that is `contrast_hu` denser than the tissue around it."""

    diameter_mm: float
    contrast_hu: float

    def __post_init__(self) -> None:
        require_between("a lesion's diameter in mm", self.diameter_mm, 1, 12)
        require_between("the size of a lesion's contrast", abs(self.contrast_hu), 1, 5000)

    def __str__(self) -> str:
        return f"{self.diameter_mm:g} mm, {self.contrast_hu:+.0f} HU"

    def drawn(
        self, centre: np.ndarray, shape: tuple[int, ...], voxel_mm: np.ndarray
    ) -> tuple[Box, np.ndarray]:
        """A box of the volume around `centre`, which is in voxels, and the HU to add to it.

        A slice shows the mean over its own thickness, so a thick one shows a small sphere dimly.
        """
        box, (depth, down, across) = around(centre, self.diameter_mm / 2 + 1, shape, voxel_mm)
        within = voxel_mm[0] * ((np.arange(15) + 0.5) / 15 - 0.5)[:, None, None, None]
        distance = np.sqrt((depth + within) ** 2 + down**2 + across**2)
        return box, self.contrast_hu * ndtr((self.diameter_mm / 2 - distance) / _EDGE_MM).mean(0)


def around(
    centre: np.ndarray, radius_mm: float, shape: tuple[int, ...], voxel_mm: np.ndarray
) -> tuple[Box, list[np.ndarray]]:
    """The voxels that reach within `radius_mm` along each axis, and their mm from `centre`."""
    depth, down, across = (
        slice(max(round(c - radius_mm / mm), 0), min(round(c + radius_mm / mm) + 1, size))
        for c, mm, size in zip(centre, voxel_mm, shape, strict=True)
    )
    grid = zip(np.ogrid[depth, down, across], centre, voxel_mm, strict=True)
    return (depth, down, across), [(index - c) * mm for index, c, mm in grid]


def host_tissue(hu: np.ndarray, pixel_mm: float) -> np.ndarray:
    """Soft tissue of `(slices, rows, columns)` that is well away from fat, bone and air."""
    step = max(math.floor(_HOST_BLUR_MM / 2 / pixel_mm), 1)
    smooth = gaussian_filter(hu, _HOST_BLUR_MM / pixel_mm, axes=(1, 2))[:, ::step, ::step]
    tissue = np.pad((smooth > _HOST_HU[0]) & (smooth < _HOST_HU[1]), ((0, 0), (1, 1), (1, 1)))
    room = np.stack([distance_transform_edt(each, step * pixel_mm) for each in tissue])
    host = (room[:, 1:-1, 1:-1] > _MARGIN_MM).repeat(step, 1).repeat(step, 2)
    return host[:, : hu.shape[1], : hu.shape[2]]


def scatter(
    places: np.ndarray, apart_mm: float, voxel_mm: np.ndarray, rng: np.random.Generator, tries: int
) -> np.ndarray:
    """Up to `tries` centres in voxels, off the grid and `apart_mm` apart, from `(count, 3)`."""
    drawn = places[rng.integers(len(places), size=tries)] + rng.uniform(-0.5, 0.5, (tries, 3))
    kept = drawn[:1]
    for centre in drawn[1:]:
        if np.linalg.norm((kept - centre) * voxel_mm, axis=1).min() > apart_mm:
            kept = np.vstack([kept, centre])
    return kept
