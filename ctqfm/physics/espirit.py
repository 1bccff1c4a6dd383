"""Coil maps by ESPIRiT (Uecker and others, 2014), with a second set where the object folds over."""

import math
from itertools import product

import torch
from torch import Tensor

from ctqfm.errors import InputError
from ctqfm.physics.kspace import magnitude

LEAST_WIDTH = 8
_KERNEL = 6
_LEAST_SINGULAR = 0.02  # of the largest. Lower fits noise, and higher blunts the maps
# Maps are smooth, so eigenvectors are found on a grid of this side and interpolated.
_GRID = 48
# The second set fades in between these eigenvalues. Where it is not needed it costs sharpness.
_SECOND_SET = (0.9, 0.95)


def espirit(centre: Tensor, shape: tuple[int, ...], noise_sigma: float = 0) -> Tensor:
    """`(sets, coils, *shape)` maps from a fully sampled `(coils, rows, columns)` part of k-space.

    The first set has unit norm everywhere: maps cropped to the object would erase dark anatomy.
    The second is there only if some pixel needs it. Each pixel's phase is arbitrary.
    """
    if min(centre.shape[1:]) < LEAST_WIDTH:
        raise InputError(
            "only {} x {} samples at the centre of k-space are all measured; ".format(
                *centre.shape[1:]
            )
            + f"one coil needs none, and several need {LEAST_WIDTH} x {LEAST_WIDTH} or their maps"
        )
    values, vectors = torch.linalg.eigh(_pixel_operators(centre, noise_sigma))
    low, high = _SECOND_SET
    second = ((values[..., -2] - low) / (high - low)).clamp(0, 1)
    sets = vectors.permute(3, 2, 0, 1).flip(0)[: 1 + bool(second.any())]
    return _interpolated(sets.contiguous(), second, shape)


def _pixel_operators(centre: Tensor, noise_sigma: float) -> Tensor:
    """`(grid, grid, coils, coils)`. Sensitivities are its eigenvectors of eigenvalue 1."""
    coils = len(centre)
    high, wide = (min(size // 2, _KERNEL) for size in centre.shape[1:])
    patches = centre.unfold(1, high, 1).unfold(2, wide, 1).permute(0, 3, 4, 1, 2)
    patches = patches.reshape(coils * high * wide, -1)
    powers, kernels = torch.linalg.eigh(patches @ patches.mH)
    # The largest eigenvalue that noise alone gives a matrix of this shape.
    of_noise = 2 * noise_sigma**2 * sum(map(math.sqrt, patches.shape)) ** 2
    least = max(float(powers[-1]) * _LEAST_SINGULAR**2, min(of_noise, float(powers[-1]) / 4))
    kernels = kernels[:, powers > least]
    projector = (kernels @ kernels.mH).view(coils, high, wide, coils, high, wide)
    by_lag = centre.new_zeros(coils, coils, 2 * high - 1, 2 * wide - 1)
    for row, column in product(range(high), range(wide)):
        top, left = high - 1 - row, wide - 1 - column
        part = projector[..., row, column].permute(0, 3, 1, 2)
        by_lag[..., top : top + high, left : left + wide] += part
    angles = 2 * math.pi * (torch.arange(_GRID)[:, None] / _GRID - 0.5)
    down, across = (
        torch.exp(1j * angles * torch.arange(1 - n, n)).to(centre) for n in (high, wide)
    )
    return (down @ by_lag @ across.T).permute(2, 3, 0, 1) / (high * wide)


def _interpolated(sets: Tensor, second: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Eigenvectors have no common phase, so it is the projectors on them that are interpolated.

    Each pixel's nearest vector is projected on those of the four grid points around it.
    """
    rows, columns = (
        ((torch.arange(size, device=sets.device) - size // 2) / size + 0.5) * _GRID
        for size in shape
    )

    def at(grid: Tensor, row: Tensor, column: Tensor) -> Tensor:
        return grid[..., column.long() % _GRID].index_select(-2, row.long() % _GRID)

    nearest = at(sets, rows.round(), columns.round())
    maps, fade = torch.zeros_like(nearest), torch.zeros_like(nearest.real[0, 0])
    for down, right in product((0, 1), repeat=2):
        row, column = rows.floor() + down, columns.floor() + right
        share = (1 - (rows - row).abs())[:, None] * (1 - (columns - column).abs())
        its_fade = at(second, row, column)
        fade += share * its_fade
        for index, vector in enumerate(at(sets, row, column)):
            overlaps = share * (vector.conj() * nearest).sum(1, keepdim=True)
            # Where both eigenvalues are near 1 the two vectors mix, and only their plane is smooth.
            overlaps[0] *= its_fade if index else 1
            maps.addcmul_(vector, overlaps)
    maps[0] /= magnitude(maps[0]).clamp(min=1e-12)
    if len(maps) > 1:
        maps[1] -= maps[0] * (maps[0].conj() * maps[1]).sum(0)
        maps[1] *= fade / magnitude(maps[1]).clamp(min=1e-12)
    return maps
