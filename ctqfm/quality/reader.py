"""A model of a reader who searches soft tissue for round lesions of a known size and sign."""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy.ndimage import find_objects, maximum_filter
from scipy.spatial import KDTree
from torch import Tensor

from ctqfm.errors import InputError
from ctqfm.filters import radial_frequency
from ctqfm.quality.cylinder import robust_deviation
from ctqfm.quality.lesions import Lesion, around, host_tissue, scatter

FALSE_MARKS_PER_ML = 0.25
"""The share of lesions found is averaged over the thresholds that make up to this many."""

_LEAST_ML = 10.0
_APART_MM = 18.0  # more lesions in a scan would narrow the intervals, and disturb each other
_NEAR_MM = 8.0  # so near to a lesion of any kind, a mark is not false
_SURROUND = 2.5  # the template's background over its centre, in width. Wider takes in anatomy.
# Anatomy that responds by more of the noise's standard deviations is known for a vessel or a duct.
# Were it searched, it would give the same false marks whatever the noise.
_PLAIN_TO_SEE = 3.0


class Reader:
    """Marks the peaks of a 3-D matched filter, strongest first, in the soft tissue of one scan."""

    def __init__(self, hu: np.ndarray, voxel_mm: np.ndarray) -> None:
        host = host_tissue(hu, voxel_mm[1])
        # A sphere near the first or last slice would be cut.
        ends = min(math.floor(2.5 / voxel_mm[0] + 0.5), (len(hu) - 1) // 2)
        host[:ends] = host[len(hu) - ends :] = False
        self.voxel_mm, self._host = voxel_mm, host
        self._require_room()
        margin = round(15 / voxel_mm[1])
        spans = find_objects(host.astype(np.uint8))[0][1:]
        self._box = (
            slice(0, None),
            *(slice(max(s.start - margin, 0), s.stop + margin) for s in spans),
        )
        self._corner = np.array([each.start for each in self._box])
        self._host = host[self._box]

    @property
    def ml(self) -> float:
        """The volume that is searched."""
        return float(np.count_nonzero(self._host) * self.voxel_mm.prod() / 1000)

    def pass_over(self, kind: Lesion, anatomy: Tensor, spread: float) -> None:
        """Stop searching where the anatomy itself looks like this kind of lesion."""
        side = 2 * round(2 / self.voxel_mm[1]) + 1
        alike = self._response(kind, anatomy) > _PLAIN_TO_SEE * spread
        self._host = self._host & ~maximum_filter(alike, side, axes=(1, 2))
        self._require_room()

    def places(self, least: int, rng: np.random.Generator) -> np.ndarray:
        """Centres for lesions, in voxels and in no order."""
        tries = min(round(6 * self.ml) + 20 * least, 2000)
        centres = scatter(np.argwhere(self._host), _APART_MM, self.voxel_mm, rng, tries)
        if len(centres) < least:
            raise InputError(f"the scan's soft tissue has no room for {least} kinds of lesion")
        return rng.permutation(centres) + self._corner

    def at_threshold(self, kind: Lesion, hu: Tensor) -> Lesion:
        """With the contrast at which it responds as strongly as the median false mark."""
        threshold = np.median(self._strongest(self._peaks(self._response(kind, hu))[1]))
        alone, centre = torch.zeros_like(hu), self._corner + np.array(self._host.shape) // 2 + 0.25
        box, added = kind.drawn(centre, hu.shape, self.voxel_mm)
        alone[box] = alone.new_tensor(added)
        times = max(round(threshold / self._response(kind, alone).max()), 1)
        return replace(kind, contrast_hu=times * kind.contrast_hu)

    def spread(self, kind: Lesion, hu: Tensor) -> float:
        """The standard deviation of the responses, by their quartiles, so that vessels add none."""
        return robust_deviation(self._response(kind, hu)[self._host])

    def share_found(
        self,
        kind: Lesion,
        hu: Tensor,
        own: np.ndarray,
        centres: np.ndarray,
        jitter: float,
        rng: np.random.Generator,
    ) -> float:
        """Of the lesions at `own`, which are among `centres`. Each rating errs by `jitter`."""
        response, hits = self._response(kind, hu), []
        reach_mm = max(kind.diameter_mm / 2, 1.5, self.voxel_mm[1])
        for centre in own - self._corner:
            box, (_, down, across) = around(centre, reach_mm, response.shape, self.voxel_mm)
            hits.append(response[box][:, np.hypot(down, across)[0] <= reach_mm].max())
        ratings = np.add(hits, jitter * rng.standard_normal(len(hits)))
        places, false = self._peaks(response)
        lesions = KDTree((centres - self._corner) * self.voxel_mm)
        false = false[lesions.query(places * self.voxel_mm)[0] > _NEAR_MM]
        thresholds = self._strongest(false + jitter * rng.standard_normal(len(false)))
        return float((ratings[:, None] > thresholds).mean())

    def _require_room(self) -> None:
        if self.ml < _LEAST_ML:
            raise InputError(
                f"the scan has {self.ml:.0f} mL of plain soft tissue away from fat, bone and air; "
                f"a search needs {_LEAST_ML:g}"
            )

    def _response(self, kind: Lesion, hu: Tensor) -> np.ndarray:
        """A Gaussian as wide as the sphere, less a wider one in the slice's plane."""
        volume, sigma_mm = hu[self._box].cpu(), kind.diameter_mm / 4
        size = float(self.voxel_mm[1])
        exponent = (
            -2 * (math.pi * radial_frequency(volume.shape[1:], (size, size), volume.device)) ** 2
        )
        centre, surround = (
            (exponent * mm**2).clamp_(min=-30).exp_()
            for mm in (sigma_mm, max(_SURROUND * sigma_mm, 2.0))
        )
        flat = torch.fft.irfft2(torch.fft.rfft2(volume) * (centre - surround), volume.shape[1:])
        depth = torch.arange(len(volume)) * float(self.voxel_mm[0])
        weights = (-0.5 * ((depth[:, None] - depth) / sigma_mm) ** 2).clamp_(min=-30).exp_()
        weights *= math.copysign(1, kind.contrast_hu) / weights.norm(dim=1, keepdim=True)
        return torch.tensordot(weights, flat, 1).numpy()

    def _peaks(self, response: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places and heights of the local maxima in the searched tissue."""
        highest = response.copy()
        for axis in range(3):  # several times as fast as SciPy's maximum filter
            new = np.moveaxis(highest, axis, 0)
            pairs = np.maximum(new[1:], new[:-1])
            new[:-1] = pairs
            np.maximum(new[1:], pairs, out=new[1:])
        flat = np.flatnonzero((response == highest) & self._host)
        return np.transpose(np.unravel_index(flat, response.shape)), response.ravel()[flat]

    def _strongest(self, ratings: np.ndarray) -> np.ndarray:
        """The false marks that count. Where there are too few, any positive response is marked."""
        count = round(FALSE_MARKS_PER_ML * self.ml)
        return np.sort(np.append(ratings, np.zeros(count)))[-count:]
