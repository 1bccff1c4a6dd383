"""Random lesions for a batch of patches. Routine scans hold too few to learn to keep them."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

RINGS = 21
_SLICE_PIXELS = 140_000
_RADIUS_MM = (1.2, 13.0)
_FAINT, _PLAIN = 1.5, 6.5
_SPECK_RADIUS_MM = 2.3


@dataclass(frozen=True)
class Lesions:
    """Each is `(patches, lesions, rows, columns)`, or broadcasts to it.

    Attributes:
        shape: from 0 outside to 1 inside.
        ring: the number of the thin ring along its edge that a pixel lies in, or 0 far outside.
        faintness: 1 for a lesion at the limit of visibility, falling to 0 for a plain one.
    """

    shape: Tensor
    contrast_hu: Tensor
    ring: Tensor
    faintness: Tensor

    @property
    def hu(self) -> Tensor:
        return (self.shape * self.contrast_hu).sum(1, keepdim=True)

    def to(self, device: torch.device) -> "Lesions":
        return Lesions(*(part.to(device) for part in vars(self).values()))


def random_lesions(
    clean: Tensor,
    sigma_hu: Tensor,
    pixel_mm: Tensor,
    cycles: Tensor,
    each_slice: int,
    rng: np.random.Generator,
) -> Lesions:
    """Oval and lobed lesions for `(patches, 1, size, size)`, as dense as `each_slice` in a slice.

    Their contrast follows the noise at low frequencies, and their blur the noise's grain. One
    that is both tiny and not plain looks like a peak of noise. It gets no ring and no faintness,
    since a network that kept it would leave such peaks standing as false specks.
    """
    patches, size = len(clean), clean.shape[-1]
    count = max(round(each_slice * size**2 / _SLICE_PIXELS), 1)
    pixel_mm, cycles = pixel_mm.view(-1, 1, 1, 1), cycles.view(-1, 1, 1, 1)

    def uniform(low: float = 0, high: float = 1) -> Tensor:
        return torch.from_numpy(rng.uniform(low, high, (patches, count, 1, 1))).float()

    row, column = uniform(7, size - 7), uniform(7, size - 7)
    y, x = torch.arange(size)[:, None] - row, torch.arange(size) - column
    turn, stretch = uniform(0, math.pi), 1 + uniform() ** 2 / 2
    along = (x * turn.cos() + y * turn.sin()) / stretch
    across = (y * turn.cos() - x * turn.sin()) * stretch
    lobes = uniform(-0.2, 0.15).relu() * torch.sin(uniform(3, 6).floor() * along.atan2(across))
    radius_mm = uniform(*map(math.log, _RADIUS_MM)).exp()
    past_edge = torch.hypot(along, across) - radius_mm / pixel_mm * (1 + lobes)
    blur = (0.17 / cycles * uniform(0.3, 1.1)).clamp(0.25, 1.5)

    host_hu = clean[torch.arange(patches).view(-1, 1, 1, 1), 0, row.long(), column.long()]
    visibility = (uniform(math.log(0.7), math.log(3)) + (uniform() < 0.4) * uniform(0, 3)).exp()
    sign = torch.where((uniform() < 0.45) | (host_hu < -500), 1, -1)
    contrast_hu = (sign * visibility * sigma_hu * 0.24 * pixel_mm / cycles).clamp(-900, 1500)
    present = host_hu > -960
    guarded = present & ((radius_mm > _SPECK_RADIUS_MM) | (visibility > _PLAIN))
    ring = (3 * torch.asinh(past_edge / 1.5) + 15).clamp(min=1).long()
    return Lesions(
        torch.special.ndtr(-past_edge / blur) * present,
        contrast_hu,
        ring * ((ring < RINGS) & guarded),
        (_FAINT / visibility).clamp(max=1).square() * guarded,
    )
