"""The check of fit for k-space: a short solve without some lines, which it must then predict."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ctqfm.flow.prior import Denoiser
from ctqfm.physics.kspace import Centre
from ctqfm.posterior.fit import Fit, relative_rms
from ctqfm.posterior.mri_model import CoilModel
from ctqfm.posterior.solve import sampler_of

_EVERY = 8  # one in so many is held back
_STEPS = 4  # more predict a few points better, and each adds 4% to the time of a reconstruction
# Beyond their noise, sound scans leave about 0.1 of the samples that were used unexplained.
_MOST_UNEXPLAINED = 0.25
# Of held-back lines they can leave as much as zeros would, and more if coils or signal are few.
_MOST_MISFIT, _MOST_NOISE = 1.05, 0.75


def check_fit(model: CoilModel, centre: Centre, denoiser: Denoiser, own_maps: bool) -> Fit | None:
    """None if nothing was measured outside the centre, from which maps and phase were taken."""
    held, what = _held_back(model.mask, centre)
    if not held.any():
        return None
    used, unused = model.measurement(model.mask & ~held), model.measurement(held)
    tuning = replace(model.tuning("beta-flow"), steps=_STEPS)
    image = sampler_of(used, denoiser, "beta-flow", tuning)(np.random.default_rng(0))

    def shares(residual: Tensor, data: Tensor, mask: Tensor) -> tuple[float, float]:
        noise = model.noise_sigma * math.sqrt(2 * len(data) * int(mask.sum()))
        return relative_rms(residual, data), min(noise / (float(data.norm()) or 1), 1)

    misfit, noise = shares(unused.residual(image), unused.data, held)
    left, its_noise = shares(used.residual(image), used.data, model.mask & ~held)
    coils, problem = len(model.kspace), None
    is_predictable = coils >= max(4, 2 * model.acceleration) and noise < _MOST_NOISE
    if left**2 - its_noise**2 > _MOST_UNEXPLAINED**2 or (is_predictable and misfit > _MOST_MISFIT):
        problem = (
            "the coil maps are not those of this slice, or differ from it in the order of their "
            "axes or coils, or by a flip or a conjugate"
            if own_maps
            else "the coils do not show one object: slices or echoes may have been taken for "
            "coils, or the lines are out of order or differ from the centre in scale"
        )
    return Fit(misfit, noise, what, problem)


def _held_back(mask: Tensor, centre: Centre) -> tuple[Tensor, str]:
    """Some of the samples outside the centre: whole lines, if it was lines that were measured."""
    for axis, part in ((0, centre.columns), (1, centre.rows)):
        lines, extent = mask.any(axis, keepdim=True), mask.any(1 - axis, keepdim=True)
        if (
            lines & extent
        ).sum() < 1.01 * mask.sum() and extent.float().mean() >= lines.float().mean():
            outside = lines.flatten().clone()
            outside[part] = False
            chosen = _every_few(outside)
            return mask & chosen.view(lines.shape), f"{chosen.sum()} of {lines.sum()} lines"
    outside = mask.clone()
    outside[centre.rows, centre.columns] = False
    chosen = _every_few(outside.flatten())
    return chosen.view(mask.shape), f"{chosen.sum()} of {mask.sum()} samples"


def _every_few(candidates: Tensor) -> Tensor:
    first = min(_EVERY, int(candidates.sum())) // 2
    return candidates & (torch.remainder(candidates.cumsum(0) - 1, _EVERY) == first)
