"""Parallel rays through a small image, by the Fourier slice theorem.

The noise map needs only smooth projections. As matrix products these run on any device, and
spare `denoise` and `estimate` the start-up of the exact projector's compiler.
"""

import math
from functools import lru_cache

import torch
from torch import Tensor

_VIEWS, _COLUMNS = 48, 64


class CoarseRays:
    """The detector is a little wider than the image's diagonal, so that nothing wraps around."""

    def __init__(
        self, shape: tuple[int, ...], pixel_mm: tuple[float, float], device: torch.device
    ) -> None:
        y, x = (_centred(size, device) * pixel for size, pixel in zip(shape, pixel_mm, strict=True))
        pitch_mm = 1.05 * math.hypot(shape[0] * pixel_mm[0], shape[1] * pixel_mm[1]) / _COLUMNS
        self.offsets_mm = (torch.arange(_COLUMNS, device=device) - _COLUMNS // 2) * pitch_mm
        per_mm = torch.fft.rfftfreq(_COLUMNS, pitch_mm, device=device)
        angles = torch.arange(_VIEWS, device=device)[:, None] * (math.pi / _VIEWS)
        self._down, self._across = (
            _waves(mm[:, None] * (part * per_mm).flatten())
            for mm, part in ((y, angles.sin()), (x, angles.cos()))
        )
        # The taper keeps edges from ringing, and the phase puts the middle column at the centre.
        taper = torch.cos(math.pi * per_mm * pitch_mm) * _waves(per_mm * self.offsets_mm[0])
        self._forward = taper * math.prod(pixel_mm) / pitch_mm
        self._backward = taper * (1 + (per_mm > 0)) / _COLUMNS

    def forward(self, image: Tensor) -> Tensor:
        """`(views, columns)` line integrals."""
        rows = image @ torch.view_as_real(self._across).flatten(1)
        spectra = (torch.view_as_complex(rows.unflatten(1, (-1, 2))) * self._down).sum(0)
        return torch.fft.irfft(spectra.view(_VIEWS, -1) * self._forward, _COLUMNS)

    def smear(self, sinogram: Tensor) -> Tensor:
        """At each pixel, the sum of the views' values there."""
        spectra = (torch.fft.rfft(sinogram) * self._backward).flatten()
        rows = torch.view_as_real(self._down.conj() * spectra).flatten(1)
        return rows @ torch.view_as_real(self._across).flatten(1).T


coarse_rays = lru_cache(maxsize=8)(CoarseRays)


def _centred(size: int, device: torch.device) -> Tensor:
    return torch.arange(size, device=device) - (size - 1) / 2


def _waves(cycles: Tensor) -> Tensor:
    return torch.polar(torch.ones_like(cycles), -2 * math.pi * cycles)
