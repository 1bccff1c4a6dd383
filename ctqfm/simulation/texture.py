"""Fields of CT noise with a chosen spectrum, streaked as a slice's own attenuation would."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ctqfm.filters import gaussian, radial_frequency, resize
from ctqfm.noise import Spectrum
from ctqfm.noise.beam import Beam, shrink, variance_shape
from ctqfm.physics import Geometry, Projector, to_attenuation

_RINGS = 48


def normal(shape: tuple[int, ...], rng: np.random.Generator, device: torch.device) -> Tensor:
    """Standard normal values. They are drawn on the host, so a seed means the same everywhere."""
    return torch.from_numpy(rng.standard_normal(shape, np.float32)).to(device)


def streaked_noise(
    hu: Tensor,
    pixel_mm: tuple[float, float],
    spectrum: Spectrum,
    draw: Callable[[tuple[int, int]], Tensor],
    beam: Beam,
    geometry: Geometry | None = None,
) -> Tensor:
    """Noise of unit variance everywhere, with the streaks of photon noise after FBP.

    Each ray gets the variance of its log count, 1 / count. FBP is linear, so only the noise is
    reconstructed. The default geometry is a parallel beam a little finer than the pixels.
    `draw` gives standard normal values in a sinogram's shape.
    """
    projector = Projector(geometry or _fine_geometry(hu.shape, pixel_mm), hu.shape, pixel_mm)
    small, small_mm = shrink(hu, pixel_mm, 128)
    scan = projector.geometry
    integrals = Projector(scan, small.shape, small_mm).forward(to_attenuation(small).clamp(min=0))
    variance = beam.ray_variance(integrals, hu.new_tensor(scan.offsets_mm / scan.magnification))
    field = projector.fbp(variance.sqrt() * draw(projector.sinogram_shape))
    coarse, coarse_mm = shrink(hu, pixel_mm)
    field /= resize(variance_shape(coarse, coarse_mm, beam).sqrt(), hu.shape)
    body = resize(gaussian((coarse > -900) + 0.01, (1.5, 1.5)), hu.shape)
    field = _recolour(field / field.std(), body, pixel_mm, spectrum)
    # What remains of the level's slow changes comes from the geometry, not from the patient.
    local, _ = shrink(field.square(), pixel_mm, 16)
    blur = max(1.5, 16 * 24 / min(hu.shape))
    return field / resize(gaussian(local, (blur, blur)), hu.shape).sqrt()


def _fine_geometry(shape: torch.Size, pixel_mm: tuple[float, float]) -> Geometry:
    diagonal = math.hypot(shape[0] * pixel_mm[0], shape[1] * pixel_mm[1]) / min(pixel_mm)
    columns = min(math.ceil(diagonal / 0.75), 8192)
    return Geometry(beam="parallel", views=min(max(max(shape) // 2, 180), 720), columns=columns)


def _recolour(
    field: Tensor, weight: Tensor, pixel_mm: tuple[float, float], spectrum: Spectrum
) -> Tensor:
    """Change the radial spectrum as it is under `weight`, leaving the streaks' directions alone."""
    per_mm = radial_frequency(field.shape, pixel_mm, field.device)
    transform = torch.fft.rfft2(field * weight)
    rings = min(_RINGS, min(field.shape) // 4)
    ring = (per_mm * (rings / per_mm.max())).long().clamp(max=rings - 1).flatten()
    count, centre, power = (
        torch.bincount(ring, values.flatten()).cpu().numpy()
        for values in (torch.ones_like(per_mm), per_mm, transform.real**2 + transform.imag**2)
    )
    filled = count > 0
    own = Spectrum(centre[filled] / count[filled], power[filled] / count[filled])
    gain = (spectrum.at(per_mm) / own.at(per_mm)).sqrt()
    gain[0, 0] = 0
    field = torch.fft.irfft2(torch.fft.rfft2(field) * gain, field.shape)
    return field / field.std()
