"""Quick, coarse reconstructions with no prior, by which geometries are compared with the data.

The sinogram is blurred until its views determine the image. What a non-negative image then cannot
explain is the fault of the geometry or of the data, and not of too few views.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from ctqfm.physics import Geometry, Projector
from ctqfm.physics.shadow import find_shadow
from ctqfm.posterior.fit import relative_rms

_BLUR = 1.0  # in coarse columns; less would show the grid's own error
_LEAST_SIDE = 16
_HELD_BACK = 6  # one view in so many
_ITERATIONS = 24
_WIDER = 1.5  # the grid's reach over the shadow's, where the views do not enclose the object


class Outcome(NamedTuple):
    """Of one trial. Misfits are shares of the data's root mean square.

    Attributes:
        image: attenuation per column of the original sinogram, at the axis.
        unexplained: the misfit of the views that were used.
        roughness: the same, weighted towards edges, which drift and beam hardening move least.
        misfit: that of the views that were held back.
    """

    image: Tensor
    unexplained: float
    roughness: float
    misfit: float


class Trials:
    """A sinogram with air at 0, its shadow reduced to at most `side` columns.

    Attributes:
        factor: the original columns in one of these.
        held_back: which of `views`, the indices of the views that are looked at, are never used.
    """

    def __init__(
        self, sinogram: np.ndarray, geometry: Geometry, side: int, *, holds_back: bool = False
    ) -> None:
        self.shadow = find_shadow(sinogram)
        side = max(min(side, geometry.views), _LEAST_SIDE)
        width = self.shadow.stop - self.shadow.start
        self.factor = math.ceil(width / side)
        self._start = max(self.shadow.start - 3 * self.factor, 0)
        self._stop = min(self.shadow.stop + 3 * self.factor, geometry.columns)
        self.views = geometry.sparse(min(geometry.views, 2 * side))[1]
        self.data = self.reduced(sinogram)
        count = len(self.views) if holds_back and len(self.views) > 2 else 0
        self.held_back = torch.zeros(len(self.views), dtype=torch.bool)
        self.held_back[min(_HELD_BACK, count) // 2 : count : _HELD_BACK] = True

    def reduced(self, sinogram: np.ndarray) -> Tensor:
        part = sinogram[self.views, self._start : self._stop]
        blurred = gaussian_filter1d(part, _BLUR * self.factor, mode="nearest")
        return F.avg_pool1d(torch.from_numpy(blurred), self.factor)

    def encloses(self, geometry: Geometry) -> bool:
        """Whether the views see all of the object, from all sides."""
        return not (geometry.is_short or any(self.shadow.passes))

    def is_sure(self, geometry: Geometry) -> bool:
        """Whether the views also determine the image, so that a small misfit means something."""
        return self.encloses(geometry) and geometry.views >= _LEAST_SIDE

    def run(self, geometry: Geometry, patience: int = 1) -> Outcome:
        """Least squares over images that are nowhere negative, by FISTA with a ramp filter.

        `patience` multiplies its iterations.
        """
        projector, used = self._projector(geometry), ~self.held_back[:, None]
        columns = self.data.shape[1]
        ramp = torch.fft.rfftfreq(2 * columns).clamp(min=0.5 / columns)

        def filtered(data: Tensor) -> Tensor:
            mirrored = torch.fft.rfft(torch.cat([data, data.flip(1)], 1))
            return torch.fft.irfft(mirrored * ramp)[:, :columns] * used

        y, x = (torch.arange(side) - (side - 1) / 2 for side in projector.shape)
        inside = torch.hypot(y[:, None], x) < projector.shape[0] / 2
        probe = torch.rand(projector.shape, generator=torch.Generator().manual_seed(0))
        for _ in range(5):
            probe = probe / probe.norm().clamp(min=1e-12)
            probe = projector.transpose(filtered(projector.forward(probe))) * inside
        step = inside * (0.8 / max(float(probe.norm()), 1e-9))
        image = ahead = torch.zeros(projector.shape)
        for count in range(_ITERATIONS * patience * (1 if self.encloses(geometry) else 2)):
            update = projector.transpose(filtered(self.data - projector.forward(ahead)))
            image, previous = (ahead + step * update).clamp(min=0), image
            ahead = image + count / (count + 3) * (image - previous)
        residual = self.data - projector.forward(image)
        energies = [float((each * filtered(each)).sum()) for each in (residual, self.data)]
        return Outcome(
            image / self.factor,
            relative_rms(residual * used, self.data * used),
            math.sqrt(energies[0] / energies[1]) if energies[1] else 0.0,
            relative_rms(residual[self.held_back], self.data[self.held_back]),
        )

    def _projector(self, geometry: Geometry) -> Projector:
        """Onto a grid whose pixels are one coarse column wide."""
        part = geometry.taking(self.views).widened(-self._start, self._stop - geometry.columns)
        coarse = part.binned(self.factor)
        coarse = coarse.in_units_of(coarse.ray_mm)
        reach = np.abs(coarse.distances_mm).max() * (1 if self.encloses(geometry) else _WIDER)
        reach = min(reach + 1, 2 * coarse.columns, 0.69 * coarse.trajectory.source_mm)
        return Projector(coarse, (max(int(2 * reach), 2),) * 2, 1.0)
