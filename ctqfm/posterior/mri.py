"""Undersampled MRI."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ctqfm.defaults import MRI_METHODS
from ctqfm.devices import plain_torch
from ctqfm.errors import InputError, require_between
from ctqfm.flow import Model
from ctqfm.physics.coils import MAX_COILS, checked_maps
from ctqfm.physics.kspace import Centre, has_swapped_quadrants, magnitude, standard_order
from ctqfm.physics.mri import to_image, to_kspace
from ctqfm.posterior.conversion import to_tensor
from ctqfm.posterior.mri_fit import check_fit
from ctqfm.posterior.mri_model import CoilModel
from ctqfm.posterior.settings import Method
from ctqfm.posterior.solve import (
    Posterior,
    as_denoiser,
    averaged,
    nearly_real,
    posterior_of,
    sampler_of,
)
from ctqfm.slices import Array, require_array
from ctqfm.units import require_size

_NOTED_OFFSET = 3  # an image's own phase moves the echo by a sample or two


@plain_torch()
def reconstruct_mri(
    kspace: Array,
    mask: Array | None = None,
    method: Method | None = None,
    *,
    maps: Array | None = None,
    calibration: Array | None = None,
    noise_scan: Array | None = None,
    noise_sigma: float | None = None,
    denoise: bool = False,
    ignore_fit: bool = False,
    model: Model | str | Path | None = None,
    seed: int | np.random.Generator = 0,
) -> Posterior:
    """One complex slice from centred `([coils,] rows, columns)` k-space, in its units.

    The samples that are missing are filled in, and the magnitude is the root sum of squares of
    the coils' images. Samples outside `mask` are ignored, and zeros count as not measured.

    Args:
        maps: `([sets,] coils, rows, columns)`. The result is then x in `maps * x`.
        calibration: a separate scan to find the maps from, as k-space of the same shape.
        noise_scan: `(coils, samples)`, which gives the correlation of the coils' noise.
        noise_sigma: of each sample's real part, by default estimated. 0 marks a simulation, whose
            fit is not checked.
        denoise: replace the measured samples too by the estimate, which removes their noise.
        ignore_fit: go on though the data fails the check of fit, or its quadrants look swapped.
    """
    method = method or Method()
    method.require_in(MRI_METHODS)
    require_between("noise_sigma", noise_sigma or 0, 0)
    data, sampled, peak = checked_kspace(kspace, mask)
    given = (
        None if maps is None else checked_maps(_tensor(maps, "maps").to(data.device), data.shape)
    )
    centre = Centre.of(data, sampled) if peak else None
    if centre and noise_sigma != 0 and not ignore_fit:
        _require_unswapped(data, centre)
    if centre is None or method.name == "zero-filled":
        image = peak * _combined(to_image(data), given)
        spread = torch.zeros_like(image.real) if method.samples > 1 else None
        notes = () if centre else ("a slice holds no signal, so it was only transformed",)
        return Posterior(image, spread, notes=notes).like(kspace)

    denoiser = nearly_real(as_denoiser(model or "mr", "prior-mr"))
    coils = CoilModel.of(
        data,
        sampled,
        centre,
        given,
        None if calibration is None else _checked_calibration(calibration, data),
        None if noise_scan is None else _checked_noise(noise_scan, data),
        None if noise_sigma is None else noise_sigma / peak,
    )
    fit = None if noise_sigma == 0 else check_fit(coils, centre, denoiser, given is not None)
    if fit and not ignore_fit:
        fit.require()
    tuning = method.over(coils.tuning(method.name))
    if sampled.all() and not denoise and method.samples == 1:  # nothing is to be filled in
        tuning = replace(tuning, steps=1)
    draw = sampler_of(coils.measurement(), denoiser, method.name, tuning)
    mean, std = averaged(draw, method, seed)
    images = coils.coil_images(mean)
    if not denoise:
        images = to_image(data.where(sampled, to_kspace(images)))
    found = coils.coil_images(torch.ones_like(mean[:1]))
    spread = None if std is None else std.square().sum(0).sqrt()
    result = posterior_of(mean[0], spread, method, 1, "mr" if len(data) == 1 else "mr-coils", model)
    return replace(
        result,
        mean=peak * _combined(images, given, found),
        std=None if std is None else peak * _combined(found, given).abs() * result.std,
        fit=fit,
        notes=(*_findings(centre, coils), *result.notes),
    ).like(kspace)


def _combined(images: Tensor, given: Tensor | None, found: Tensor | None = None) -> Tensor:
    """The coils' images as one: through the user's maps, or as their root sum of squares.

    That takes the first coil's phase, by way of the map that was `found`.
    """
    if given is not None:
        most = float(given.abs().max())
        maps = given / most
        sets = (maps.conj() * images).sum(1) / (magnitude(maps[0]).square().clamp(min=1e-12) * most)
        return torch.polar(magnitude(sets), sets[0].angle())
    if found is None:
        return images[0] if len(images) == 1 else magnitude(images) + 0j
    return torch.polar(magnitude(images), (found.conj() * images).sum(0).angle() + found[0].angle())


def checked_kspace(kspace: Array, mask: Array | None) -> tuple[Tensor, Tensor, float]:
    """The masked `(coils, rows, columns)` data over its peak, its mask, and that peak.

    k-space is often stored near 1e-6 or 1e9, whose powers single precision cannot hold.
    """
    data = _tensor(kspace, "k-space")
    if not data.is_complex() or data.ndim not in (2, 3) or not data.numel():
        raise InputError(
            "k-space must be complex ([coils,] rows, columns), "
            f"not {data.dtype} {tuple(data.shape)}"
        )
    if not torch.view_as_real(data).isfinite().all():
        raise InputError("k-space holds NaN or infinite values")
    data = torch.from_numpy(standard_order(data.cpu().numpy())[0]).to(data.device).contiguous()
    require_size(*data.shape)
    if len(data) > MAX_COILS:
        raise InputError(f"k-space of {tuple(data.shape)} has more than {MAX_COILS} coils")
    sampled = (data != 0).any(0)
    if mask is not None:
        taken = _tensor(mask, "a mask").to(data.device) != 0
        if taken.shape not in (sampled.shape, sampled.shape[1:]):
            raise InputError(
                f"a mask of {tuple(taken.shape)} does not fit k-space of {tuple(data.shape)}"
            )
        if not taken.any() or (sampled.any() and not (sampled & taken).any()):
            raise InputError("the sampling mask is empty: no sample of k-space is measured")
        sampled &= taken
    data = data * sampled
    peak = float(torch.view_as_real(data).abs().max())
    return data / (peak or 1), sampled, peak


def _tensor(values: Array, name: str) -> Tensor:
    require_array(values, name)
    return to_tensor(values).resolve_conj()


def _checked_calibration(calibration: Array, data: Tensor) -> tuple[Tensor, Centre]:
    scan, sampled, peak = checked_kspace(calibration, None)
    centre = Centre.of(scan, sampled) if peak and scan.shape == data.shape else None
    if centre is None:
        raise InputError(
            f"the calibration scan must be k-space of {tuple(data.shape)}, with signal"
        )
    return scan.to(data.device), centre


def _checked_noise(noise_scan: Array, data: Tensor) -> Tensor:
    noise = _tensor(noise_scan, "a noise scan").to(data)
    if (
        noise.ndim != 2
        or not len(data) == len(noise) <= noise.shape[1]
        or not noise.isfinite().all()
    ):
        raise InputError(
            f"the noise scan must be finite, with {len(data)} coils and at least as many samples, "
            f"not {tuple(noise.shape)}"
        )
    return noise


def _require_unswapped(data: Tensor, centre: Centre) -> None:
    if has_swapped_quadrants(magnitude(centre.blurred(data))):
        raise InputError(
            "the object lies in the image's corners, so its quadrants are swapped: k-space must "
            "be fftshift(fft2(ifftshift(image))), and this lacks the ifftshift. Negate every "
            "second row and every second column, or use --ignore-fit to reconstruct it as it is"
        )


def _findings(centre: Centre, coils: CoilModel) -> list[str]:
    offsets = [at - size // 2 for at, size in zip(centre.echo, coils.mask.shape, strict=True)]
    found = {
        "the echo is off centre": max(map(abs, offsets)) > _NOTED_OFFSET,
        "a second set of coil maps was used": len(coils.maps) > 1,
    }
    return [note for note, holds in found.items() if holds]
