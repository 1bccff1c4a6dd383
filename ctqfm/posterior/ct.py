"""Sparse-view and limited-angle CT."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ctqfm.defaults import CT_METHODS
from ctqfm.devices import plain_torch
from ctqfm.errors import InputError
from ctqfm.flow import Model
from ctqfm.physics import Projector, to_hu
from ctqfm.physics.counts import MOST_ATTENUATION
from ctqfm.physics.scan import check_noise
from ctqfm.physics.shadow import air_level
from ctqfm.physics.truncation import extended
from ctqfm.posterior import tuned
from ctqfm.posterior.ct_problem import CtProblem
from ctqfm.posterior.limits import find_limits
from ctqfm.posterior.pyramid import Stage, draw_through, schedule
from ctqfm.posterior.settings import Method
from ctqfm.posterior.solve import Posterior, as_denoiser, averaged, posterior_of
from ctqfm.posterior.survey import survey
from ctqfm.posterior.tv import total_variation
from ctqfm.slices import Array, all_finite, as_tensor
from ctqfm.units import WATER_PER_MM


@plain_torch()
def reconstruct_ct(
    sinogram: Array,
    projector: Projector,
    method: Method | None = None,
    *,
    photons: float | None = None,
    noise_sigma: float | None = None,
    model: Model | str | Path | None = None,
    seed: int | np.random.Generator = 0,
    ignore_fit: bool = False,
) -> Posterior:
    """One slice in HU from `(views, columns)` line integrals, -log(I / I0).

    Given `photons` a ray, each ray is weighted by its count. Otherwise the noise is Gaussian with
    `noise_sigma`, or is estimated from the sinogram. The axis is found unless the geometry states
    it. Data that plainly contradicts the geometry raises `InputError`, unless `ignore_fit`.
    """
    method = method or Method()
    method.require_in(CT_METHODS)
    data = as_tensor(sinogram)
    _check_sinogram(data, projector)
    sigma = stated_noise(data, photons, noise_sigma)
    geometry, fit, notes = survey(data.cpu().numpy(), projector.geometry)
    if not ignore_fit:
        fit.require()
    result = solve_ct(data, sigma, projector.with_geometry(geometry), method, model, seed)
    return replace(in_hu(result), fit=fit, notes=notes + result.notes).like(sinogram)


def solve_ct(
    data: Tensor,
    sigma: Tensor | None,
    projector: Projector,
    method: Method,
    model: Model | str | Path | None = None,
    seed: int | np.random.Generator = 0,
    *,
    is_simulated: bool = False,
) -> Posterior:
    """Attenuation per mm, with the geometry taken on trust.

    A scan that `is_simulated` is of a known image in HU, so nothing need be found from the data.
    """
    if method.name == "fbp":
        return Posterior(projector.fbp(data) if is_simulated else _fbp(data, projector))
    if is_simulated and sigma is not None:
        problem = CtProblem.of(data, sigma, projector, WATER_PER_MM, projector)
    else:
        problem = CtProblem.measured(data, sigma, projector)
    if method.name == "tv":
        tuning = method.over(tuned.for_ct("tv", problem.projector))
        measurement = problem.measurement()
        start = measurement.gain(measurement.data, 1.0, 10)
        image = total_variation(measurement, start, tuning.weight, tuning.steps)
        return Posterior(problem.attenuation(image))
    limits, notes = None, []
    is_short = method.name == "beta-flow" and projector.geometry.is_short
    if is_short and (limits := find_limits(problem)):
        notes.append("where the missing arc hides it, the outline is guessed to be an ellipse")
        if not is_simulated and math.isfinite(limits.most):
            # So short an arc smears the coarse image from which the density was taken.
            problem, limits = problem.denser(limits.most), limits.over(limits.most)
    plan = schedule(method, problem.projector)
    stages = [Stage(problem.measurement(coarser), tuning) for coarser, tuning in plan.items()]
    denoiser = as_denoiser(model or "ct", "prior-ct")
    draw = partial(draw_through, method.name, stages, limits, denoiser)
    result = posterior_of(*averaged(draw, method, seed), method, 1.0, "ct", model)
    return replace(_mapped(result, problem.attenuation), notes=(*notes, *result.notes))


def in_hu(per_mm: Posterior) -> Posterior:
    return replace(scaled(per_mm, 1000 / WATER_PER_MM), mean=to_hu(per_mm.mean))


def scaled(result: Posterior, factor: float) -> Posterior:
    return _mapped(result, lambda image: image * factor)


def _mapped(result: Posterior, linear: Callable[[Tensor], Tensor]) -> Posterior:
    std = None if result.std is None else linear(result.std)
    return replace(result, mean=linear(result.mean), std=std)


def stated_noise(data: Tensor, photons: float | None, noise_sigma: float | None) -> Tensor | None:
    """Each ray's standard deviation, if either is given."""
    check_noise(photons, noise_sigma)
    if photons is not None:
        return (photons * torch.exp(-data)).clamp(min=1).rsqrt()
    return None if noise_sigma is None else data.new_tensor(noise_sigma)


def _fbp(data: Tensor, projector: Projector) -> Tensor:
    values = data.cpu().numpy()
    values, geometry, _ = extended(values - air_level(values), projector.geometry)
    return projector.with_geometry(geometry).fbp(torch.from_numpy(values).to(data.device))


def _check_sinogram(data: Tensor, projector: Projector) -> None:
    shape, (views, columns) = tuple(data.shape), projector.sinogram_shape
    if shape != (views, columns):
        hint = "; it looks transposed" if shape == (columns, views) else ""
        raise InputError(
            f"the sinogram is {shape}, "
            f"and the geometry has {views} views of {columns} columns{hint}"
        )
    if not all_finite(data):
        raise InputError("the sinogram holds NaN or infinite values")
    if data.max() > MOST_ATTENUATION or data.mean() < -0.1:
        raise InputError(
            f"the sinogram runs from {data.min():.3g} to {data.max():.3g}, "
            "so it is not -log(I / I0); counts and sums of HU must be converted first"
        )
