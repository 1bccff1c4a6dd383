"""Posterior sampling for any linear ODL operator."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import odl
import torch
from torch import Tensor

from ctqfm.defaults import SAMPLERS
from ctqfm.devices import plain_torch
from ctqfm.errors import InputError, require_between
from ctqfm.filters import gaussian
from ctqfm.flow.model import Kind, Model, load_model
from ctqfm.flow.prior import Denoiser, prior_denoiser
from ctqfm.posterior import tuned
from ctqfm.posterior.fit import Fit
from ctqfm.posterior.measurement import Measurement
from ctqfm.posterior.methods import draw, least_norm_image
from ctqfm.posterior.settings import Method, Tuning
from ctqfm.posterior.spread import NOT_CALIBRATED, calibrated_std
from ctqfm.seeds import generator
from ctqfm.workers import in_parallel

Prior = Denoiser | Model | str | Path
_SHIPPED: dict[object, Kind] = {"ct": "prior-ct", "mr": "prior-mr"}
_GREY = 0.6  # the shipped priors give nothing below 0
_BY_CHANCE = 1.5  # local power up to this many times the noise's is noise; less leaves specks


@dataclass(frozen=True)
class Posterior:
    """The mean of the samples, and their standard deviation if there are several.

    Attributes:
        calibrated: whether `std` was scaled to match the error, or is the samples' own.
        fit: how well measured data fits its geometry, if that was checked.
        notes: what was found or assumed on the way.
    """

    mean: Any
    std: Any = None
    calibrated: bool = False
    fit: Fit | None = None
    notes: tuple[str, ...] = ()

    @property
    def images(self) -> list[Any]:
        """The mean, and then the standard deviation if there is one."""
        return [each for each in (self.mean, self.std) if each is not None]

    def like(self, data: object) -> "Posterior":
        """As arrays, unless `data` is a tensor."""
        if isinstance(data, Tensor):
            return self
        mean, std = (x if x is None else x.cpu().numpy() for x in (self.mean, self.std))
        return replace(self, mean=mean, std=std)


@plain_torch()
def reconstruct(
    operator: odl.Operator,
    data: Any,
    noise_sigma: Any,
    prior: Prior,
    method: Method | None = None,
    *,
    scale: float = 1.0,
    seed: int | np.random.Generator = 0,
) -> Posterior:
    """Sample the 2-D image x given `data = operator(x) + noise`. `std` is not calibrated.

    Args:
        noise_sigma: the noise's standard deviation, one number or one for each datum.
        prior: "ct" or "mr" for a shipped one, a model or its file, or a `Denoiser`.
        scale: the value of x that the prior calls 1: water for CT, the 99th percentile for MR.
    """
    method = method or Method()
    method.require_in(SAMPLERS)
    require_between("scale", scale, 0, open_low=True)
    measurement = Measurement.of(operator, data, noise_sigma, scale)
    tuning = method.over(tuned.for_any_operator(method.name))
    denoiser = as_denoiser(prior)
    if measurement.zero_image.is_complex():
        denoiser = nearly_real(denoiser)
    mean, std = averaged(sampler_of(measurement, denoiser, method.name, tuning), method, seed)
    return posterior_of(mean, std, method, scale).like(data)


def as_denoiser(prior: Prior, kind: Kind | None = None) -> Denoiser:
    if callable(prior):
        return prior
    model = load_model(load_model(None, _SHIPPED[prior]) if prior in _SHIPPED else prior, kind)
    if model.kind not in _SHIPPED.values():
        raise InputError(f"a {model.kind} model is not a prior")
    return prior_denoiser(model)


def sampler_of(
    measurement: Measurement, denoiser: Denoiser, name: str, tuning: Tuning
) -> Callable[[np.random.Generator], Tensor]:
    """A function that draws one sample. All start from the same image."""
    return partial(draw, name, tuning, measurement, denoiser, least_norm_image(measurement, tuning))


def averaged(
    draw_one: Callable[[np.random.Generator], Tensor],
    method: Method,
    seed: int | np.random.Generator,
) -> tuple[Tensor, Tensor | None]:
    """The mean of the method's samples, and their own standard deviation if there are several."""
    samples = in_parallel(draw_one, generator(seed).spawn(method.samples))
    mean = next(samples)
    squares = torch.zeros_like(mean.real)
    for count, image in enumerate(samples, 2):
        squares += (image - mean).abs().square() * (1 - 1 / count)
        mean = mean + (image - mean) / count
    if not mean.isfinite().all():
        raise InputError("the result holds NaN or infinite values")
    return mean, (squares / (method.samples - 1)).sqrt() if method.samples > 1 else None


def posterior_of(
    mean: Tensor,
    std: Tensor | None,
    method: Method,
    scale: float,
    calibrate_for: str | None = None,
    model: Model | str | Path | None = None,
) -> Posterior:
    """What `averaged` gave, times `scale`.

    The spread is calibrated for a key of `spread.FACTORS` only as that was fitted: with the default
    method and settings, and the shipped prior, which `model` None stands for.
    """
    if std is None:
        return Posterior(scale * mean)
    if calibrate_for and method == Method(samples=method.samples):
        kind = _SHIPPED[calibrate_for.partition("-")[0]]
        if load_model(model, kind).digest == load_model(None, kind).digest:
            std = calibrated_std(mean, std, method.samples, calibrate_for)
            return Posterior(scale * mean, scale * std, calibrated=True)
    return Posterior(scale * mean, scale * std, notes=(NOT_CALIBRATED,))


def nearly_real(denoiser: Denoiser) -> Denoiser:
    """A prior of magnitudes on complex images, which may have a plane for each set of coil maps.

    The real part is taken for a magnitude. The imaginary part is cleaned as a pattern on grey. A
    second plane has no smooth phase, so it is Gaussian with its own local variance.
    """

    def on_complex(noisy: Tensor, sigma: float) -> Tensor:
        if noisy.ndim == 2:
            imaginary = torch.zeros_like(noisy.imag)
            # A part that is nowhere stronger than its noise is not worth the network's time.
            if gaussian(noisy.imag.detach().square(), (4.0, 4.0)).max() > _BY_CHANCE * sigma**2:
                imaginary = denoiser(noisy.imag + _GREY, sigma) - _GREY
            return torch.complex(denoiser(noisy.real, sigma), imaginary)
        power = gaussian(noisy[1:].detach().abs().square() / 2, (2.0, 2.0))
        share = (1 - _BY_CHANCE * sigma**2 / power.clamp(min=1e-20)).clamp(min=0)
        return torch.cat([on_complex(noisy[0], sigma)[None], share * noisy[1:]])

    return on_complex
