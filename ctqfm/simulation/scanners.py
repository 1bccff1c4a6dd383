"""Noise from scanners that are made up at random, for training and for tests."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ctqfm.filters import resize
from ctqfm.noise import NoiseEstimate, Spectrum, tissue_rms
from ctqfm.noise.beam import Beam, shrink, variance_shape
from ctqfm.simulation.texture import normal, streaked_noise
from ctqfm.slices import Slice


@dataclass(frozen=True)
class Kernel:
    """A reconstruction kernel: NPS(f) = (f + floor) ((1 + boost u^2) exp(-u^order))^2.

    Here u = f / cutoff. Helical interpolation and aliasing leave the floor.
    """

    cutoff_per_mm: float
    order: float = 2.0
    boost: float = 0.0
    floor_per_mm: float = 0.03

    def response(self, per_mm: np.ndarray) -> np.ndarray:
        u = per_mm / self.cutoff_per_mm
        return (1 + self.boost * u**2) * np.exp(-(u**self.order))

    @property
    def spectrum(self) -> Spectrum:
        per_mm = np.linspace(0, 4 * self.cutoff_per_mm, 256)
        return Spectrum(per_mm, (per_mm + self.floor_per_mm) * self.response(per_mm) ** 2)


SOFT_KERNEL = Kernel(0.44)  # its noise peaks near 0.2/mm
SHARP_KERNEL = Kernel(0.85, order=3.0, boost=0.6)  # near 0.6/mm


def scanner_noise(
    image: Slice, kernel: Kernel, rng: np.random.Generator, beam: Beam | None = None
) -> tuple[Tensor, NoiseEstimate]:
    """A field of noise whose `sigma_hu` is 1, and the truth about it."""
    beam = beam or Beam()
    draw = partial(normal, rng=rng, device=image.hu.device)
    field = streaked_noise(image.hu, image.pixel_mm, kernel.spectrum, draw, beam)
    return _spread(field, image, beam, kernel.spectrum)


def random_scanner_noise(image: Slice, rng: np.random.Generator) -> tuple[Tensor, NoiseEstimate]:
    """`scanner_noise` for a random kernel and beam, now and then as a reformat would show it."""
    beam = Beam(rng.uniform(0.75, 1.2), rng.uniform(0.1, 0.9), rng.uniform(0, 1))
    sharpness = rng.uniform()
    kernel = Kernel(
        cutoff_per_mm=0.3 * 3.6**sharpness,
        order=rng.uniform(1.5, 2.5 + 1.5 * sharpness),
        boost=rng.uniform(0, 1.5) * sharpness * (rng.uniform() < 0.6),
        floor_per_mm=rng.uniform(0, 0.1) if rng.uniform() < 0.85 else rng.uniform(0.1, 1),
    )
    if rng.uniform() < 0.9:
        return scanner_noise(image, kernel, rng, beam)
    field = reformat_noise(image, kernel, rng.uniform(0.6, 4), rng)
    return _spread(field, image, beam, kernel.spectrum)


def reformat_noise(
    image: Slice, kernel: Kernel, thickness_mm: float, rng: np.random.Generator
) -> Tensor:
    """Unit noise in a coronal plane: the slice profile down it, the kernel across it."""
    (rows, columns), device = image.hu.shape, image.hu.device
    down = torch.fft.fftfreq(rows, image.pixel_mm[0], device=device)[:, None]
    across = torch.fft.rfftfreq(columns, image.pixel_mm[1], device=device)
    through = torch.linspace(0, 0.5 / image.pixel_mm[1], 32, device=device)[:, None]
    power = kernel.spectrum.at(torch.hypot(through, across)).mean(0)
    gain = power.sqrt() * torch.exp(-3.56 * (down * thickness_mm) ** 2)
    white = torch.fft.rfft2(normal((rows, columns), rng, device))
    field = torch.fft.irfft2(white * gain, (rows, columns))
    return field / field.std()


def _spread(
    field: Tensor, image: Slice, beam: Beam, spectrum: Spectrum
) -> tuple[Tensor, NoiseEstimate]:
    relative = resize(variance_shape(*shrink(image.hu, image.pixel_mm), beam).sqrt(), field.shape)
    relative /= tissue_rms(relative, image.hu)
    return (field * relative).masked_fill(image.padding, 0), NoiseEstimate(
        1.0, relative, relative.shape, spectrum
    )
