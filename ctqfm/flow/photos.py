"""QFM for white and photon noise in photographs and micrographs."""

import math
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.defaults import NOISE_KINDS
from ctqfm.devices import plain_torch
from ctqfm.errors import InputError, UsageError, require_between
from ctqfm.flow.model import Model, load_model
from ctqfm.flow.prediction import unit_noise
from ctqfm.flow.prior import GAIN_AND_OFFSET, WHITE_TEXTURE, to_network_units
from ctqfm.flow.schedule import check_schedule, euler, times
from ctqfm.noise.poisson import fit_photon_noise
from ctqfm.noise.white import estimate_where_flat
from ctqfm.slices import Image, all_finite, as_tensor, same_kind
from ctqfm.units import MAX_PHOTO_SIDE, MIN_SIDE

OPPONENT = F.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]))
"""Brightness and two colour differences. It is orthonormal, so white noise stays white."""

_TILE, _MARGIN = 1024, 64
_MOST_NOISE = 1.5  # of the span that is mapped to [0, 1]


def check_photo_settings(noise: str, strength: float, sigma: float | None, schedule: str) -> None:
    if noise not in NOISE_KINDS[1:]:
        raise UsageError(f"noise must be {' or '.join(NOISE_KINDS[1:])}, not {noise!r}")
    if noise == "poisson" and sigma is not None:
        raise UsageError("sigma goes with gaussian noise; for poisson the gain is fitted")
    require_between("strength", strength, 0, 1)
    require_between("sigma", sigma or 0, 0)
    check_schedule(schedule)


@plain_torch()
def denoise_photo(
    image: Image,
    noise: str = "gaussian",
    *,
    strength: float = 1.0,
    sigma: float | None = None,
    schedule: str = "adaptive",
    model: Model | str | Path | None = None,
) -> Image:
    """Denoise one `(rows, columns[, channels])` image in any units, as float32.

    Args:
        noise: `gaussian`, or `poisson` for a variance that grows with the signal.
        sigma: the Gaussian noise in the image's units, in place of the paper's estimate.
    """
    check_photo_settings(noise, strength, sigma, schedule)
    loaded, values = load_model(model, "qfm-photo"), as_tensor(image)
    sides = values.shape[:2]
    if values.ndim not in (2, 3) or min(sides) < MIN_SIDE or max(sides) > MAX_PHOTO_SIDE:
        raise InputError(
            f"a photo must be (rows, columns[, channels]) with sides of {MIN_SIDE} to "
            f"{MAX_PHOTO_SIDE} pixels, not {tuple(values.shape)}"
        )
    if not (values.numel() and all_finite(values)):
        raise InputError("the image is empty, or holds NaN or infinite values")
    planes = torch.atleast_3d(values).movedim(2, 0)
    if noise == "gaussian":
        result = _white(planes, sigma, strength, schedule, loaded)
    else:
        result = _photons(planes, strength, schedule, loaded)
    return same_kind(result.movedim(0, 2).reshape(values.shape), image)


def _photons(planes: Tensor, strength: float, schedule: str, model: Model) -> Tensor:
    """Each channel has its own gain. One whose noise does not grow with its level is white."""
    fits = [fit for plane in planes if (fit := fit_photon_noise(plane))]
    if not fits:
        return _white(planes, None, strength, schedule, model)
    if len(fits) < len(planes):
        return torch.cat([_photons(plane[None], strength, schedule, model) for plane in planes])
    even = torch.stack([fit.stabilise(plane) for fit, plane in zip(fits, planes, strict=True)])
    clean = _white(even, 1.0, 1.0, schedule, model)
    restored = torch.stack([fit.restore(plane) for fit, plane in zip(fits, clean, strict=True)])
    return planes.lerp(restored, strength)


def _white(
    planes: Tensor, sigma: float | None, strength: float, schedule: str, model: Model
) -> Tensor:
    """Colours are turned to `OPPONENT` where all three have noise, and else stand alone."""
    is_colour = len(planes) == 3 and all(plane.min() < plane.max() for plane in planes)
    turn = OPPONENT.to(planes.device)
    turned = torch.tensordot(turn, planes, 1) if is_colour else planes
    changes = [
        _follow(plane, each, strength, schedule, model)
        for plane, each in zip(turned, _sigmas(planes, turned, sigma), strict=True)
    ]
    change = torch.stack(changes)
    return planes + (torch.tensordot(turn.T, change, 1) if is_colour else change)


def _sigmas(planes: Tensor, turned: Tensor, given: float | None) -> list[float]:
    """Pixels at a plane's lowest or highest level may have lost their noise to clipping."""
    if given is not None:
        return [given] * len(planes)
    clipped = torch.stack([(plane == plane.min()) | (plane == plane.max()) for plane in planes])
    clipped = clipped.any(0).expand_as(planes) if turned is not planes else clipped
    return [estimate_where_flat(*each) for each in zip(turned, clipped, strict=True)]


def _follow(plane: Tensor, sigma: float, strength: float, schedule: str, model: Model) -> Tensor:
    """The change that the flow makes to one plane, which is first brought to about [0, 1]."""
    change = torch.zeros_like(plane)
    if sigma == 0 or plane.min() == plane.max():
        return change
    low, span = plane_range(plane)
    span = max(span, sigma / _MOST_NOISE)
    gain, sigma_max = GAIN_AND_OFFSET[model.kind][0], model.design.sigma_max_hu
    path = times(schedule, gain * sigma / span / sigma_max, strength)
    network, texture = model.network(plane.device), plane.new_tensor(WHITE_TEXTURE)[:, None]

    def velocity(x: Tensor, t: float) -> Tensor:
        return unit_noise(network, x, torch.full_like(x, t * sigma_max), *texture) * sigma_max

    for top in range(0, len(plane), _TILE):
        for left in range(0, plane.shape[1], _TILE):
            y, x = max(top - _MARGIN, 0), max(left - _MARGIN, 0)
            tile = plane[None, None, y : top + _TILE + _MARGIN, x : left + _TILE + _MARGIN]
            start = to_network_units((tile - low) / span, model.kind)
            flowed = (euler(velocity, start, path) - start)[0, 0, top - y :, left - x :]
            change[top : top + _TILE, left : left + _TILE] = flowed[:_TILE, :_TILE] * span / gain
    return change


def plane_range(plane: Tensor) -> tuple[float, float]:
    """The lowest level and the span of a plane's block means, which noise hardly moves."""
    side = min(16, math.ceil(min(plane.shape) / 4))
    low, high = F.avg_pool2d(plane[None], side).aminmax()
    return float(low), float(high - low)
