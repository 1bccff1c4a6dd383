"""Mixing the coils so that their noise is white, and putting the image's phase into their maps."""

import torch
from torch import Tensor

from ctqfm.errors import InputError
from ctqfm.physics.espirit import espirit
from ctqfm.physics.kspace import Centre, magnitude

MAX_COILS = 256
MAX_VIRTUAL_COILS = 12
# Added to the noise's covariance, as a share of a typical coil's variance. It bounds the gain of
# a dead coil, and of a simulation with no noise.
_SHRINKAGE = 0.05


def coil_mixing(centre: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """The `(virtual coils, coils)` matrix that whitens `(coils, samples)` of noise, and back.

    Of many coils it keeps the principal components that are strongest in `centre`.
    """
    noise = noise / (float(noise.abs().max()) or 1)
    covariance = (noise @ noise.mH).cpu().to(torch.complex128)
    variances = covariance.diagonal().real
    typical = float(variances[variances > 0].median().nan_to_num(1))
    root = torch.linalg.cholesky(covariance / typical + _SHRINKAGE * torch.eye(len(noise)))
    mixing, unmixing = root.inverse().to(centre), root.to(centre)
    if len(centre) <= MAX_VIRTUAL_COILS:
        return mixing, unmixing
    samples = mixing @ centre.flatten(1)
    strongest = torch.linalg.eigh(samples @ samples.mH).eigenvectors[:, -MAX_VIRTUAL_COILS:]
    return strongest.mH @ mixing, unmixing @ strongest


def mixed(mixing: Tensor, coils: Tensor) -> Tensor:
    """`mixing` applied to `(..., coils, rows, columns)`."""
    return (mixing @ coils.flatten(-2)).unflatten(-1, coils.shape[-2:])


def coil_maps(kspace: Tensor, centre: Centre, noise_sigma: float = 0) -> Tensor:
    """`(sets, coils, rows, columns)` from the centre of `(coils, rows, columns)` k-space."""
    if len(kspace) == 1:
        return torch.ones_like(kspace)[None]
    return espirit(kspace[:, centre.rows, centre.columns], kspace.shape[1:], noise_sigma)


def checked_maps(maps: Tensor, shape: torch.Size) -> Tensor:
    """A user's maps as `(sets, coils, rows, columns)`, for k-space of `shape`."""
    if maps.shape == (*shape[1:], shape[0]) != shape:
        maps = maps.movedim(-1, 0)
    sets = maps.reshape(1, 1, *maps.shape) if maps.ndim == 2 else maps
    sets = sets[None] if sets.ndim == 3 else sets
    if sets.shape[1:] != shape or len(sets) not in (1, 2):
        raise InputError(
            f"maps of {tuple(maps.shape)} do not fit k-space of {tuple(shape)}: "
            "they must be ([sets,] coils, rows, columns), with one set or two"
        )
    if not (sets.isfinite().all() and sets[0].any()):
        raise InputError("the maps are all zero, or hold NaN or infinite values")
    return sets.to(torch.complex64)


def phased(maps: Tensor, blurred: Tensor) -> Tensor:
    """Maps of the same span, whose first set points along the coils' `blurred` images.

    The image of that set is then nearly real and positive, and that of the second nearly zero.
    """
    parts = (maps.conj() * blurred).sum(1)
    parts[0] += 1e-12
    parts = parts / magnitude(parts)
    if len(maps) == 1:
        return maps * parts
    first, second = parts
    return torch.stack(
        [first * maps[0] + second * maps[1], first.conj() * maps[1] - second.conj() * maps[0]]
    )
