"""Sparse-view and limited-angle CT."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ctqfm.defaults import CT_METHODS
from ctqfm.devices import plain_torch
from ctqfm.errors import InputError
from ctqfm.flow import Model
from ctqfm.physics import Projector, to_hu
from ctqfm.physics.operators import ray_transform
from ctqfm.physics.scan import check_noise
from ctqfm.posterior import tuned
from ctqfm.posterior.measurement import Measurement
from ctqfm.posterior.settings import Method
from ctqfm.posterior.solve import Posterior, as_denoiser, sample_posterior
from ctqfm.posterior.tv import total_variation
from ctqfm.slices import Array, all_finite, as_tensor
from ctqfm.units import WATER_PER_MM

# No scanner's rays are exactly the projector's, so no ray is trusted beyond this.
_LEAST_NOISE = 2e-3
_MOST_ATTENUATION = 100.0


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
) -> Posterior:
    """One slice in HU from `(views, columns)` line integrals, -log(I / I0).

    Given `photons` a ray, each ray is weighted by its count. Otherwise the noise is Gaussian with
    `noise_sigma`, which by default is estimated from the sinogram. `std` is calibrated.
    """
    method = method or Method()
    method.require_in(CT_METHODS)
    data = as_tensor(sinogram)
    check_sinogram(data, projector)
    sigma = _noise(data, photons, noise_sigma).clamp(min=_LEAST_NOISE)
    if method.name == "fbp":
        return Posterior(to_hu(projector.fbp(data))).like(sinogram)
    measurement = Measurement.of(ray_transform(projector), data, sigma, WATER_PER_MM)
    tuning = method.over(tuned.for_ct(method.name, projector))
    if method.name == "tv":
        start = measurement.gain(measurement.data, 1.0, 10)
        image = total_variation(measurement, start, tuning.weight, tuning.steps)
        return Posterior(to_hu(WATER_PER_MM * image)).like(sinogram)
    denoiser = as_denoiser(model or "ct", "prior-ct")
    result = sample_posterior(measurement, denoiser, method, tuning, seed, 1000, "ct")
    return Posterior(result.mean - 1000, result.std).like(sinogram)


def check_sinogram(data: Tensor, projector: Projector) -> None:
    shape, (views, columns) = tuple(data.shape), projector.sinogram_shape
    if shape != (views, columns):
        hint = "; it looks transposed" if shape == (columns, views) else ""
        raise InputError(
            f"the sinogram is {shape}, "
            f"and the geometry has {views} views of {columns} columns{hint}"
        )
    if not all_finite(data):
        raise InputError("the sinogram holds NaN or infinite values")
    if data.max() > _MOST_ATTENUATION or data.mean() < -0.1:
        raise InputError(
            f"the sinogram runs from {data.min():.3g} to {data.max():.3g}, "
            "so it is not -log(I / I0); counts and sums of HU must be converted first"
        )


def _noise(data: Tensor, photons: float | None, noise_sigma: float | None) -> Tensor:
    check_noise(photons, noise_sigma)
    if photons is not None:
        return (photons * torch.exp(-data)).clamp(min=1).rsqrt()
    if noise_sigma is not None:
        return data.new_tensor(noise_sigma)
    # The median fourth difference along the detector, over the rays that meet the object.
    inner = data[:, 2:-2]
    roughness = data.diff(4).abs()[inner >= inner.mean()]
    return roughness.median().nan_to_num() / (0.6745 * math.sqrt(70))
