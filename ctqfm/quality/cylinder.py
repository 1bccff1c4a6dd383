"""Find the slices of a scan that cut through a cylinder of one material."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import ndimage

from ctqfm.errors import NotApplicable

LEAST_DIAMETER_MM = 60.0
_GRID_MM = 1.0  # finding needs no finer a grid. Measuring uses the scan's own.
_SOLID_HU = -500.0
_RAYS = 72
# A couch, a holder or the field of view may hide the rest of the outline. Heads reach about half.
_ROUND_SHARE, _ROUND_MM = 0.7, 1.2
# Inserts, ramps and their streaks may take the rest of the section.
_PLAIN_SHARE, _PLAIN_HU = 0.55, 12.0


@dataclass(frozen=True, eq=False)
class Section:
    """One slice of the cylinder, on a coarse grid. Places are (down, right) in mm from pixel 0.

    Attributes:
        level_hu: of the material that fills most of it.
        excess: the coarse image less that material's smooth trend, and 0 outside the cylinder.
        centre_mm: of the largest circle that lies in both the cylinder and the image.
    """

    index: int
    level_hu: float
    excess: np.ndarray
    centre_mm: np.ndarray
    radius_mm: float
    grid_mm: float
    origin_mm: float

    def in_mm(self, place: np.ndarray) -> np.ndarray:
        return self.origin_mm + self.grid_mm * place

    def disk(self, share: float) -> np.ndarray:
        """The coarse pixels within this share of the radius."""
        down, right = (self.in_mm(np.arange(size)) for size in self.excess.shape)
        distance = np.hypot(down[:, None] - self.centre_mm[0], right - self.centre_mm[1])
        return distance < share * self.radius_mm


def find_sections(hu: np.ndarray, pixel_mm: float) -> list[Section]:
    """Of `(slices, rows, columns)`. It raises `NotApplicable` if there are none."""
    factor = min(max(round(_GRID_MM / pixel_mm), 1), min(hu.shape[1:]) // 8)
    rows, columns = (size // factor for size in hu.shape[1:])
    grid_mm, sections, round_ones = factor * pixel_mm, [], 0
    for index, image in enumerate(hu):
        parts = (
            image[a::factor, b::factor][:rows, :columns] for a, b in np.ndindex(factor, factor)
        )
        coarse = sum(parts, np.zeros((rows, columns), np.float32)) / factor**2
        solid = ndimage.binary_fill_holes(ndimage.uniform_filter(coarse, 3) > _SOLID_HU)
        depth = ndimage.distance_transform_edt(np.pad(solid, 1))[1:-1, 1:-1]
        centre = np.argwhere(depth >= depth.max() - 0.5)
        centre, radius = centre[len(centre) // 2], float(depth.max())
        if 2 * radius * grid_mm < LEAST_DIAMETER_MM or not _is_round(solid, centre, grid_mm):
            continue
        round_ones += 1
        if plain := _without_trend(coarse, centre, radius, grid_mm):
            origin_mm = (factor - 1) / 2 * pixel_mm
            excess = np.where(depth * grid_mm > 3, plain[1], 0).astype(np.float32)
            place = (origin_mm + grid_mm * centre, radius * grid_mm, grid_mm, origin_mm)
            sections.append(Section(index, plain[0], excess, *place))
    # A head or a limb can be round in a slice, but not as wide in the next.
    radii = np.sort([section.radius_mm for section in sections])
    if len(radii) == 1 >= len(hu) - 1 or (np.diff(radii) < grid_mm / 2).any():
        return sections
    if round_ones:
        raise NotApplicable("it is no phantom: no slices show a straight cylinder of one material")
    raise NotApplicable(
        f"it is no phantom: no slice shows a round, solid body of {LEAST_DIAMETER_MM:g} mm or more"
    )


def robust_deviation(values: np.ndarray) -> float:
    """The standard deviation of normal values, of which a few may be anything."""
    low, high = np.percentile(values, [25, 75])
    return float(high - low) / 1.349


def quiet_deviation(values: np.ndarray) -> float:
    """The standard deviation of normal values around 0, of which half may be anything."""
    return float(np.percentile(np.abs(values), 25)) / 0.3186


def quadratic_terms(down: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The six terms of a second-order surface, along a new last axis."""
    return np.stack([down**0, down, right, down**2, down * right, right**2], -1)


def _is_round(solid: np.ndarray, centre: np.ndarray, grid_mm: float) -> bool:
    """Whether one circle passes through most of the outline that the image shows."""
    directions = np.exp(2j * np.pi * np.arange(_RAYS) / _RAYS)
    rays = complex(*centre) + directions[:, None] * np.arange(0, np.hypot(*solid.shape), 0.5)
    along = ndimage.map_coordinates(np.float32(solid), [rays.real, rays.imag], order=1, cval=-1)
    ends = np.arange(_RAYS), (along < 0.5).argmax(1)
    points = rays[ends][along[ends] >= 0]
    if len(points) < _RAYS // 6:
        return True  # it fills the image
    some = points[np.linspace(0, len(points) - 1, 12).astype(int)]
    triples = np.array(list(combinations(some, 3)))
    terms = np.stack([2 * triples.real, 2 * triples.imag, np.ones(triples.shape)], -1)
    down, right, _ = (np.linalg.pinv(terms) @ np.abs(triples)[..., None] ** 2).T[0]
    centres = (down + 1j * right)[:, None]
    off_mm = grid_mm * np.abs(np.abs(points - centres) - np.abs(triples[:, :1] - centres))
    return bool((off_mm < max(_ROUND_MM, 0.8 * grid_mm)).mean(1).max() >= _ROUND_SHARE)


def _without_trend(
    coarse: np.ndarray, centre: np.ndarray, radius: float, grid_mm: float
) -> tuple[float, np.ndarray] | None:
    """The main material's level, and the image less its cupping. None if there is no such."""
    down, right = (np.indices(coarse.shape) - centre[:, None, None]) / radius
    core = (np.hypot(down, right) < 0.72) & (np.indices(coarse.shape) % 2 == 0).all(0)
    smooth, wider = (ndimage.gaussian_filter(coarse, mm / grid_mm)[core] for mm in (1.5, 2.2))
    # The difference of the two blurs holds about half of the first's noise, and no broad shapes.
    allowed = _PLAIN_HU + 4 * robust_deviation(smooth - wider)
    terms, trend = quadratic_terms(down[core], right[core]), np.median(smooth)
    for slack in (3, 1.5, 1):
        plain = np.abs(smooth - trend) < slack * allowed
        if plain.mean() < _PLAIN_SHARE:
            return None
        surface = np.linalg.lstsq(terms[plain], smooth[plain])[0]
        trend = terms @ surface
    # Where rods crowd it, faint ones and the edges of others are still among the plain.
    for _ in range(3):
        plain = np.abs(smooth - trend) <= _PLAIN_HU / 2 + 1.5 * quiet_deviation(smooth - trend)
        surface = np.linalg.lstsq(terms[plain], smooth[plain])[0]
        trend = terms @ surface
    level = float(smooth[plain].mean())
    return (level, coarse - quadratic_terms(down, right) @ surface) if level > _SOLID_HU else None
