"""Find a phantom's round inserts, and the slices that each runs through."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.optimize import least_squares
from scipy.special import ndtr

from ctqfm.quality.cylinder import Section, quiet_deviation, robust_deviation
from ctqfm.quality.resolution import REACH_MM

DIAMETERS_MM = (7.0, 60.0)
LEAST_CONTRAST_HU = 15.0
SECTORS = 8
_THRESHOLDS_HU = 8 * 2.0 ** np.arange(8)
_SLAB = 5  # slices that are averaged to find faint rods
_MOST_SCATTER_MM = 0.18  # where noise moves an edge by more, an artefact could pass for a rod
_MOST_FITTED = 12  # slices. More would only slow the fit.


class Pixels(NamedTuple):
    """Those in and around a rod, in all its slices. `sector` counts eighths of a turn."""

    hu: np.ndarray
    past_edge_mm: np.ndarray
    angle: np.ndarray
    sector: np.ndarray


@dataclass(frozen=True)
class Rod:
    """Places are (down, right) in mm from the first pixel's centre.

    Attributes:
        centre_mm: in the middle of its `slices`.
        drift_mm: from one slice to the next, if the phantom lies askew.
        reach_mm: how far on each side of its edge nothing else lies.
    """

    slices: tuple[int, ...]
    centre_mm: tuple[float, float]
    radius_mm: float
    drift_mm: tuple[float, float] = (0.0, 0.0)
    reach_mm: float = 3.5

    def pixels(self, hu: np.ndarray, pixel_mm: float) -> Pixels:
        values, offsets, _ = self._near(hu, pixel_mm, self.slices)
        sector = (np.angle(offsets) / (2 * math.pi) % 1 * SECTORS).astype(int) % SECTORS
        return Pixels(values, np.abs(offsets) - self.radius_mm, np.angle(offsets), sector)

    def fitted(self, hu: np.ndarray, pixel_mm: float) -> "Rod":
        """With the place, lean and radius at which a blurred disk fits best."""
        some = self.slices[:: math.ceil(len(self.slices) / _MOST_FITTED)]
        values, offsets, steps = self._near(hu, pixel_mm, some)
        near = np.abs(offsets) > self.radius_mm - self.reach_mm
        values, offsets, steps = values[near], offsets[near], steps[near]
        steps = steps / max(np.abs(steps).max(), 1)

        def misfit(shape: np.ndarray) -> np.ndarray:
            moved = offsets - complex(*shape[:2]) - steps * complex(*shape[2:4])
            inside = ndtr((self.radius_mm + shape[4] - np.abs(moved)) / shape[5])
            inside -= inside.mean()
            return values - values.mean() - inside * (inside @ values) / (inside @ inside + 1e-9)

        bounds = ([-3] * 5 + [pixel_mm / 5], [3] * 5 + [max(3, pixel_mm)])
        best = least_squares(misfit, [0] * 5 + [pixel_mm], bounds=bounds, xtol=1e-3, ftol=1e-6).x
        half = max(max(abs(index - np.mean(self.slices)) for index in some), 1)
        return replace(
            self,
            centre_mm=tuple((self.centre_mm + best[:2]).tolist()),
            drift_mm=tuple((self.drift_mm + best[2:4] / half * (len(some) > 1)).tolist()),
            radius_mm=self.radius_mm + float(best[4]),
        )

    def _near(
        self, hu: np.ndarray, pixel_mm: float, slices: tuple[int, ...]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pixels' HU, their place from the centre as down + i right, and their slice's."""
        reach, middle, parts = self.radius_mm + self.reach_mm, np.mean(self.slices), []
        for index in slices:
            centre = np.add(self.centre_mm, np.multiply(self.drift_mm, index - middle))
            low = np.maximum((centre - reach) // pixel_mm, 0).astype(int)
            high = np.maximum((centre + reach) // pixel_mm + 2, 0).astype(int)
            image = hu[index, low[0] : high[0], low[1] : high[1]]
            down, right = (np.indices(image.shape).T + low).T * pixel_mm - centre[:, None, None]
            near = np.hypot(down, right) < reach
            parts.append((image[near], (down + 1j * right)[near], [index - middle] * near.sum()))
        values, offsets, steps = map(np.concatenate, zip(*parts, strict=True))
        return values.astype(float), offsets, steps


def find_rods(hu: np.ndarray, pixel_mm: float, sections: list[Section]) -> list[Rod]:
    """From the least dense to the densest."""
    by_index = {section.index: section for section in sections}
    rods: list[Rod] = []
    for blob in _merged(_blobs_in_all(sections)):
        if any(_overlap(blob, rod) for rod in rods):
            continue
        slices = _plateau(blob, by_index)
        # In one slice alone, it is where two modules meet.
        if len(slices) >= (2 if len(sections) > 3 else 1):
            rod = replace(blob, slices=slices).fitted(hu, pixel_mm).fitted(hu, pixel_mm)
            if _is_a_rod(rod, hu, pixel_mm) and not any(_overlap(rod, other) for other in rods):
                rods.append(rod)
    rods = [replace(rod, reach_mm=_room(rod, rods, by_index[rod.slices[0]])) for rod in rods]
    return sorted(rods, key=lambda rod: levels(rod.pixels(hu, pixel_mm), rod)[0])


def levels(pixels: Pixels, rod: Rod) -> tuple[float, float]:
    """The mean HU within 60% of the radius, and in the outer half of the reach around the rod."""
    inner = pixels.past_edge_mm < -0.4 * rod.radius_mm
    outer = pixels.past_edge_mm > rod.reach_mm / 2
    return float(pixels.hu[inner].mean()), float(pixels.hu[outer].mean())


def _blobs_in_all(sections: list[Section]) -> Iterator[Rod]:
    for section in sections:
        yield from _blobs([section], section.excess)
    for start in range(0, max(len(sections) - _SLAB + 2, 1), 2):
        slab = sections[start : start + _SLAB]
        yield from _blobs(slab, np.mean([each.excess for each in slab], 0))


def _blobs(slab: list[Section], excess: np.ndarray) -> Iterator[Rod]:
    """Regions that are about round at any of a ladder of thresholds."""
    section = slab[len(slab) // 2]
    smooth = ndimage.gaussian_filter(excess, 1.2 / section.grid_mm)
    least_hu = 2 * min(robust_deviation(core := smooth[section.disk(0.7)]), quiet_deviation(core))
    least, most = (math.pi * (mm / 2 / section.grid_mm) ** 2 for mm in DIAMETERS_MM)
    for signed in (smooth, -smooth):
        for threshold in _THRESHOLDS_HU[(least_hu < _THRESHOLDS_HU)]:
            if np.count_nonzero(above := signed > threshold) < least / 2:
                break
            labels = ndimage.label(above)[0]
            areas, boxes = np.bincount(labels[above]), ndimage.find_objects(labels)
            for label in np.flatnonzero((areas > least / 2) & (areas < 1.5 * most)):
                box = boxes[label - 1]
                region = labels[box] == label
                # The threshold nearest to half of its contrast gives its size.
                if not 0.3 < threshold / np.percentile(signed[box][region], 75) < 0.75:
                    continue
                places = np.argwhere(region) + np.array([box[0].start, box[1].start])
                centre, radius = places.mean(0), math.sqrt(len(places) / math.pi)
                if (np.linalg.norm(places - centre, axis=1) < radius + 0.3).mean() > 0.88:
                    where = tuple(section.in_mm(centre).tolist())
                    yield Rod((section.index,), where, radius * section.grid_mm)


def _merged(blobs: Iterator[Rod]) -> list[Rod]:
    """One for each place and stretch of slices, the most often seen first."""
    groups: list[list[Rod]] = []
    for blob in sorted(blobs, key=lambda each: each.slices):
        for group in groups:
            last = group[-1]
            near = math.dist(blob.centre_mm, last.centre_mm) < 0.5 * last.radius_mm
            alike = 0.7 < blob.radius_mm / last.radius_mm < 1.4
            if near and alike and blob.slices[0] - last.slices[0] <= 2:
                group.append(blob)
                break
        else:
            groups.append([blob])
    return [
        Rod(
            tuple(sorted({blob.slices[0] for blob in group})),
            tuple(np.median([blob.centre_mm for blob in group], 0).tolist()),
            float(np.median([blob.radius_mm for blob in group])),
        )
        for group in sorted(groups, key=len, reverse=True)
    ]


def _plateau(blob: Rod, sections: dict[int, Section]) -> tuple[int, ...]:
    """The slices in which it has its full contrast, as those at its ends do not."""
    indices = [i for i in range(blob.slices[0] - 2, blob.slices[-1] + 3) if i in sections]
    first = sections[indices[0]]
    core = replace(first, centre_mm=np.array(blob.centre_mm), radius_mm=blob.radius_mm).disk(0.6)
    contrast = np.array([sections[index].excess[core].mean() for index in indices])
    level = np.array([sections[index].level_hu for index in indices])
    middle = sections[blob.slices[len(blob.slices) // 2]]
    means = ndimage.uniform_filter(middle.excess, max(round(math.sqrt(core.sum())), 1))
    # It may have been seen in a slab that reaches past its end.
    seen = np.isin(indices, blob.slices) & (np.abs(contrast) > np.abs(contrast).max() / 3)
    seen = seen if seen.any() else np.isin(indices, blob.slices)
    usual = np.quantile(contrast[seen], 0.5, method="nearest")
    if abs(usual) < LEAST_CONTRAST_HU:
        return ()
    allowed = min(3 * robust_deviation(means[middle.disk(0.7)]), 0.4 * abs(usual))
    full = np.abs(contrast - usual) <= max(allowed, 0.015 * abs(usual))
    full &= np.abs(level - np.quantile(level[full], 0.5, method="nearest")) < 5
    return tuple(np.compress(full, indices).tolist())


def _is_a_rod(rod: Rod, hu: np.ndarray, pixel_mm: float) -> bool:
    """Whether it has the size and contrast, and its edge lies on the circle all the way round."""
    if not DIAMETERS_MM[0] <= 2 * rod.radius_mm <= DIAMETERS_MM[1]:
        return False
    pixels = rod.pixels(hu, pixel_mm)
    values = pixels.hu
    inside, outside = levels(pixels, rod)
    edge = np.abs(pixels.past_edge_mm) < 2.5
    noise_hu = robust_deviation(values[pixels.past_edge_mm > rod.reach_mm / 2])
    scatter_mm = 5 * noise_hu / max(abs(inside - outside), 1) * math.sqrt(2 / edge.sum())
    if abs(inside - outside) < LEAST_CONTRAST_HU or scatter_mm > _MOST_SCATTER_MM:
        return False
    # Shading between dense objects can be round too, but it has no edge.
    within, beyond = (values[edge & (side * pixels.past_edge_mm > 0.8)].mean() for side in (-1, 1))
    if not 0.6 < (within - beyond) / (inside - outside) < 1.5:
        return False
    # How far an ellipse, a triangle and a square would move the edge.
    misfit = values[edge] - np.polyval(
        np.polyfit(pixels.past_edge_mm[edge], values[edge], 5), pixels.past_edge_mm[edge]
    )
    turns = np.exp(1j * np.outer([2, 3, 4], pixels.angle[edge]))
    moved_mm = 10 * np.abs(turns @ misfit) / edge.sum() / abs(inside - outside)
    return bool(moved_mm.max() < 0.04 * rod.radius_mm + 4 * scatter_mm)


def _overlap(first: Rod, second: Rod) -> bool:
    apart_mm = math.dist(first.centre_mm, second.centre_mm)
    return apart_mm < max(first.radius_mm, second.radius_mm) and _share_slices(first, second)


def _share_slices(first: Rod, second: Rod) -> bool:
    return first.slices[0] <= second.slices[-1] and second.slices[0] <= first.slices[-1]


def _room(rod: Rod, rods: list[Rod], section: Section) -> float:
    """Short of the next rod and of the cylinder's wall, whose edges are blurred too."""
    gaps = [section.radius_mm - math.dist(rod.centre_mm, section.centre_mm)] + [
        math.dist(rod.centre_mm, other.centre_mm) - other.radius_mm
        for other in rods
        if other is not rod and _share_slices(rod, other)
    ]
    return min(REACH_MM, rod.radius_mm, max(min(gaps) - rod.radius_mm - 2, rod.reach_mm))
