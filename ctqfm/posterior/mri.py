"""Undersampled MRI."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ctqfm.defaults import MRI_METHODS
from ctqfm.devices import plain_torch
from ctqfm.errors import InputError, require_between
from ctqfm.flow import Model
from ctqfm.flow.prior import magnitude_scale
from ctqfm.physics.coils import compress_coils, phased_maps
from ctqfm.physics.mri import mri_operator, to_image
from ctqfm.posterior import tuned
from ctqfm.posterior.conversion import to_tensor
from ctqfm.posterior.measurement import Measurement
from ctqfm.posterior.settings import Method
from ctqfm.posterior.solve import Posterior, as_denoiser, sample_posterior
from ctqfm.slices import Array, require_array
from ctqfm.units import MIN_SIDE

_LEAST_NOISE = 1e-3  # of the scale


@plain_torch()
def reconstruct_mri(
    kspace: Array,
    mask: Array | None = None,
    method: Method | None = None,
    *,
    noise_sigma: float | None = None,
    model: Model | str | Path | None = None,
    seed: int | np.random.Generator = 0,
) -> Posterior:
    """One complex slice from centred `([coils,] rows, columns)` k-space, in its units.

    Samples outside `mask` are ignored, and zeros count as not measured. The coil maps, the scale
    and, unless it is given, the noise of each sample's real part are taken from the data.
    `zero-filled` gives several coils' root sum of squares. `std` is calibrated.
    """
    method = method or Method()
    method.require_in(MRI_METHODS)
    require_array(kspace, "k-space")
    data, sampled = checked_kspace(to_tensor(kspace), mask)
    # k-space is often stored near 1e-6 or 1e9, whose powers single precision cannot hold.
    peak = float(data.abs().max())
    data = data / peak
    coil_images = to_image(data)
    combined = torch.linalg.vector_norm(coil_images, dim=0)
    if method.name == "zero-filled":
        return Posterior(peak * (coil_images[0] if len(data) == 1 else combined + 0j)).like(kspace)
    denoiser = as_denoiser(model or "mr", "prior-mr")
    data, scale = compress_coils(data), magnitude_scale(combined) or float(combined.max())
    require_between("noise_sigma", noise_sigma or 0, 0)
    sigma = _noise(data, sampled) if noise_sigma is None else noise_sigma / peak
    maps = phased_maps(data, sampled)
    measurement = Measurement.of(
        mri_operator(sampled, maps), data, max(sigma, _LEAST_NOISE * scale), scale
    )
    tuning = method.over(tuned.for_mri(method.name))
    result = sample_posterior(measurement, denoiser, method, tuning, seed, scale * peak, "mr")
    return Posterior(result.mean * torch.exp(1j * maps[0].angle()), result.std).like(kspace)


def checked_kspace(kspace: Tensor, mask: Array | None) -> tuple[Tensor, Tensor]:
    """The masked `(coils, rows, columns)` data, and its mask."""
    if not kspace.is_complex() or kspace.ndim not in (2, 3) or min(kspace.shape[-2:]) < MIN_SIDE:
        raise InputError(
            "k-space must be complex ([coils,] rows, columns), "
            f"not {kspace.dtype} {tuple(kspace.shape)}"
        )
    if not kspace.isfinite().all():
        raise InputError("k-space holds NaN or infinite values")
    data = kspace.reshape(-1, *kspace.shape[-2:])
    sampled = (data != 0).any(0)
    if mask is not None:
        require_array(mask, "a mask")
        if tuple(mask.shape) not in (sampled.shape, sampled.shape[1:]):
            raise InputError(
                f"a mask of {tuple(mask.shape)} does not fit k-space of {tuple(kspace.shape)}"
            )
        sampled &= to_tensor(mask).to(data.device) != 0
    if not sampled.any():
        raise InputError("the sampling mask is empty: no sample of k-space is measured")
    strongest = np.unravel_index(int(data.abs().amax(0).argmax()), sampled.shape)
    if any(
        abs(index - size // 2) > size / 4
        for index, size in zip(strongest, sampled.shape, strict=True)
    ):
        raise InputError("k-space is not centred: its strongest sample is far from the middle")
    return data * sampled, sampled


def _noise(data: Tensor, sampled: Tensor) -> float:
    """From the median modulus of the outermost tenth of the samples, where signal is weakest."""
    rows, columns = (torch.linspace(-1, 1, size, device=data.device) for size in sampled.shape)
    radius = torch.hypot(rows[:, None], columns)[sampled]
    outer = radius.topk(math.ceil(len(radius) / 10)).indices
    return float(data[:, sampled][:, outer].abs().median()) / math.sqrt(2 * math.log(2))
