"""Random 3-D lesions for a batch of patches. Routine scans hold too few to learn to keep them."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

RINGS = 21
_CELL = 48  # pixels. Each lesion has a square of its own, so that its errors are its own.
_RADIUS_MM = (0.7, 7.0)

# A third of the lesions are of the kind that matters most and is easiest to lose, as in a liver.
_FAINT_SHARE, _FAINT_RADIUS_MM, _FAINT_HU = 0.35, (2.7, 4.5), (25.0, 45.0)
# A wide lesion stands out long before its edge does. To teach sharp edges, over half of the rest
# are wide, with a contrast in units of a pixel's noise.
_EDGED_SHARE, _EDGED_RADIUS_MM, _EDGED_SIGMAS = 0.55, (3.5, 14.0), (0.9, 12.0)
# Calcifications at the limit of visibility, by their contrast over the noise of their mean. One
# must keep all but `_SPECK_LOSS` of that, or a reader finds fewer than in the noisy scan. Peaks of
# noise are then kept alike, so this is not asked where they would be higher than `_SPECK_HU`.
_SPECK_SHARE, _SPECK_RADIUS_MM, _SPECK_HU = 0.3, (0.8, 1.4), 220.0
_SPECK_OVER_NOISE, _SPECK_LOSS = (3.2, 7.0), 1.7
_ADJACENT_SHARE = 0.25  # of the lesions that lie in one slice only
# By radius in mm, the share of its contrast that the network must keep of a lesion of 25 HU or
# more, however deep in noise. It can do so only by leaving coarse noise, so more costs texture.
_ALWAYS_KEPT = ((1.5, 2.0, 3.0, 5.0, 10.0), (0.0, 0.35, 0.75, 0.86, 0.94))
_DEEP_IN_NOISE = 0.11
# By the noise of a 6 mm disk's mean in HU, a factor on that share. Where a faint lesion cannot be
# seen in any case, the coarse noise that would keep it only shows as bright specks.
_WORTH_KEEPING = ((24.0, 32.0, 45.0), (1.0, 0.7, 0.5))
# By radius in mm, the contrast over the noise of its mean at which a lesion begins to stand out.
# Small peaks of noise are many, so a lower figure would have them kept as false specks.
_STANDS_OUT = ((0.7, 1.0, 2.0, 3.0, 6.0), (6.0, 5.2, 3.6, 2.8, 2.4))


@dataclass(frozen=True)
class Lesions:
    """One lesion to each cell of some patches. Images are `(patches, cells, side, side)`.

    Attributes:
        shape: from 0 outside to 1 inside, in the patch's own slice.
        beside: the same in each neighbour, along a last-but-two axis.
        ring: the number of the thin ring along its edge that a pixel lies in, or 0 if its edge
            need not be kept.
        wanted: the share of its contrast that must be kept.
        offset: of the grid of cells, in rows and columns. Were it fixed, the network would learn
            where lesions lie from a patch's borders.
    """

    shape: Tensor
    beside: Tensor
    contrast_hu: Tensor
    ring: Tensor
    wanted: Tensor
    offset: Tensor

    def to(self, device: torch.device) -> "Lesions":
        return Lesions(*(part.to(device) for part in vars(self).values()))

    def drawn(self, size: int) -> tuple[Tensor, Tensor]:
        """In HU: `(patches, 1, size, size)` for the slice, and the like for its neighbours."""
        planes = torch.cat([self.shape[:, :, None], self.beside], 2) * self.contrast_hu[:, :, None]
        across, side = cells_across(size), planes.shape[-1]
        rows = planes.unflatten(1, (across, across)).permute(0, 3, 1, 4, 2, 5)
        joined = rows.reshape(len(planes), -1, across * side, across * side)
        whole = torch.nn.functional.pad(joined, (0, size - across * side) * 2)
        whole = whole.roll(self.offset.tolist(), (2, 3))
        return whole[:, :1], whole[:, 1:]


def cells_across(size: int) -> int:
    return max(size // _CELL, 1)


def in_cells(patches: Tensor, offset: Tensor) -> Tensor:
    """`(patches, 1, size, size)` as `(patches, cells, side, side)`."""
    side = patches.shape[-1] // cells_across(patches.shape[-1])
    return (
        patches[:, 0]
        .roll((-offset).tolist(), (1, 2))
        .unfold(1, side, side)
        .unfold(2, side, side)
        .flatten(1, 2)
    )


def _noise_of_mean(radius_cycles: Tensor) -> Tensor:
    """The noise of a disk's mean over a pixel's, fitted to FBP noise with soft and sharp kernels.

    The disk's radius is in cycles of the noise's mean frequency.
    """
    return (1 + (radius_cycles / 0.31).square()) ** -0.72


def random_lesions(
    clean: Tensor,
    sigma_hu: Tensor,
    pixel_mm: Tensor,
    cycles: Tensor,
    depths_mm: Tensor,
    thickness_mm: Tensor,
    rng: np.random.Generator,
) -> Lesions:
    """Oval and lobed lesions: balls, rods along the body, and ones that lie in a single slice.

    Args:
        clean, sigma_hu: `(patches, 1, size, size)`.
        pixel_mm, cycles: `(patches,)`.
        depths_mm: `(patches, neighbours)`, the distance of each from the patch's slice.
        thickness_mm: `(patches,)`, or 0 where no neighbour is present.
    """
    size = clean.shape[-1]
    offset = torch.from_numpy(rng.integers(size, size=2))
    inward = torch.arange(size).minimum(torch.arange(size).flip(0))
    room = inward[:, None].minimum(inward)[None, None]
    host_hu, noise_hu, room = (in_cells(each, offset) for each in (clean, sigma_hu, room))
    patches, count, side = host_hu.shape[:3]
    pixel_mm, cycles, thickness_mm = (x.view(-1, 1, 1, 1) for x in (pixel_mm, cycles, thickness_mm))

    def uniform(low: float = 0, high: float = 1) -> Tensor:
        return torch.from_numpy(rng.uniform(low, high, (patches, count, 1, 1))).float()

    def spread(low: float, high: float) -> Tensor:
        return uniform(math.log(low), math.log(high)).exp()

    def by_radius(table: tuple[tuple[float, ...], ...]) -> Tensor:
        return torch.from_numpy(np.interp(radius_mm, table[0], table[1])).float()

    middle = (..., slice(side // 2, side // 2 + 1), slice(side // 2, side // 2 + 1))
    host_hu, noise_hu, room = host_hu[middle], noise_hu[middle], room[middle]
    in_tissue = (host_hu - 50).abs() < 200
    faint = (uniform() < _FAINT_SHARE) & in_tissue
    speck = (uniform() < _SPECK_SHARE) & in_tissue & ~faint
    edged = (uniform() < _EDGED_SHARE) & ~faint & ~speck
    radius_mm = torch.where(edged, spread(*_EDGED_RADIUS_MM), spread(*_RADIUS_MM))
    radius_mm = torch.where(speck, spread(*_SPECK_RADIUS_MM), radius_mm)
    radius_mm = torch.where(faint, spread(*_FAINT_RADIUS_MM), radius_mm)
    radius_mm = radius_mm.clamp(min=0.6 * pixel_mm).minimum(0.33 * side * pixel_mm)
    y = torch.arange(side)[:, None] - side * uniform(0.46, 0.54)
    x = torch.arange(side) - side * uniform(0.46, 0.54)
    turn, stretch = uniform(0, math.pi), 1 + uniform() ** 3 / 2
    along = (x * turn.cos() + y * turn.sin()) / stretch
    across = (y * turn.cos() - x * turn.sin()) * stretch
    lobes = uniform(-0.3, 0.15).relu() * torch.sin(uniform(3, 6).floor() * along.atan2(across))
    distance, radius = torch.hypot(along, across), radius_mm / pixel_mm * (1 + lobes)
    blur = (0.17 / cycles * uniform(0, 1.1)).clamp(0.25, 1.5)
    present = (host_hu > -960) & (room > radius_mm / pixel_mm + 2)
    outline = torch.special.ndtr((radius - distance) / blur) * present
    # At each pixel, the lesion spans `height_mm` on either side of its middle.
    kind, slab_mm = uniform(), thickness_mm.clamp(min=0.3)
    height_mm = radius_mm * (1 - (distance / (radius + blur)).square()).clamp(min=0.02).sqrt()
    height_mm = height_mm * torch.where((kind < 0.15 + 0.3 * edged) | (thickness_mm == 0), 100, 1)
    depths = torch.nn.functional.pad(depths_mm, (1, 0))[:, None, :, None, None]
    off_centre = torch.where(faint | speck, 0, uniform(-1, 1) ** 3 * (radius_mm + slab_mm / 2))
    depths, height, half = (
        depths - off_centre[:, :, None],
        height_mm[:, :, None],
        slab_mm[:, None] / 2,
    )
    inside = ((depths + half).minimum(height) - (depths - half).maximum(-height)).relu() / (
        2 * half
    )
    alone = ((kind > 0.6) & ~faint)[:, :, None]
    # Some of those lie in an adjacent slice, and must not show in the patch's own.
    planes = inside.shape[2]
    adjacent = torch.where(uniform() < 0.5, 1, (planes + 1) // 2) * (thickness_mm > 0)
    home = adjacent * (uniform() < _ADJACENT_SHARE)
    inside = torch.where(alone, torch.arange(planes)[:, None, None] == home[:, :, None], inside)
    shapes = inside * outline[:, :, None]

    mean_noise_hu = noise_hu * _noise_of_mean(radius_mm / pixel_mm * cycles)
    standing_out = spread(1, 2.5) * torch.where(uniform() < 0.35, spread(1, 10), 1)
    size_hu = standing_out * by_radius(_STANDS_OUT) * mean_noise_hu
    size_hu = torch.where(edged, noise_hu * spread(*_EDGED_SIGMAS), size_hu)
    size_hu = torch.where(faint, spread(*_FAINT_HU), size_hu)
    sign = torch.where((uniform() < 0.45) | (host_hu < -500), 1, -1)
    contrast_hu = (sign * size_hu).clamp(-900, 1500)
    # Where the slice cuts only its cap, a lesion is smaller and fainter than its radius says.
    filled = shapes[:, :, 0].sum((2, 3), keepdim=True) / outline.sum((2, 3), keepdim=True).clamp(
        min=1
    )
    over_noise = spread(*_SPECK_OVER_NOISE)
    speck_hu = over_noise * mean_noise_hu
    contrast_hu = torch.where(speck & (filled > 0), speck_hu / filled.clamp(min=0.2), contrast_hu)
    plainness = filled.sqrt() * contrast_hu.abs() / (by_radius(_STANDS_OUT) * mean_noise_hu)
    always = by_radius(_ALWAYS_KEPT) * torch.where(size_hu >= _FAINT_HU[0], 1, 0.8)
    # Far below standing out, no help comes from the network's noticing it, so more is asked.
    always = always * (1 + _DEEP_IN_NOISE * (1 - plainness).clamp(0, 0.5))
    coarse_noise_hu = noise_hu * _noise_of_mean(3 / pixel_mm * cycles)
    always = always * torch.from_numpy(np.interp(coarse_noise_hu, *_WORTH_KEEPING)).float()
    wanted = (0.3 + 0.75 * (plainness - 0.9)).maximum(always).clamp(max=0.98) * (filled > 0.45)
    wanted = torch.where(speck, (1 - _SPECK_LOSS / over_noise) * (speck_hu < _SPECK_HU), wanted)
    wanted *= filled > 0
    ring = (3 * torch.asinh((distance - radius) / 1.5) + 15).clamp(min=1).long()
    ring *= (ring < RINGS) & (plainness > 1) & ~speck
    return Lesions(shapes[:, :, 0], shapes[:, :, 1:], contrast_hu, ring, wanted, offset)
