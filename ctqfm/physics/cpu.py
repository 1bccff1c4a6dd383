"""Projection on the CPU.

A view that is a quarter turn on from another crosses the turned image exactly as that one crosses
the image. So a scan that repeats under turns is traced once, with the turned images side by side.

Plain threads share out each kernel's output. Unlike Numba's own thread pool this survives a
fork, and the result never depends on the thread count.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.physics.geometry import Geometry
from ctqfm.physics.kernels import MARGIN, project, smear
from ctqfm.physics.rays import column_map, trace

_WORTH_A_THREAD = 4_000_000
_AROUND_LINES = (0, 0, MARGIN, MARGIN)


class CpuKernels:
    """Projection of one `(rows, columns)` float32 tensor."""

    def __init__(
        self, geometry: Geometry, shape: tuple[int, int], pixel_mm: tuple[float, float]
    ) -> None:
        self._geometry, self._shape, self._pixel_mm = geometry, shape, pixel_mm
        self._turns = _turns(geometry, shape[0] == shape[1] and pixel_mm[0] == pixel_mm[1])
        self._views = geometry.views // len(self._turns)

    @cached_property
    def _rays(self) -> np.ndarray:
        return trace(self._geometry, self._shape, self._pixel_mm, self._views)

    def forward(self, image: Tensor) -> Tensor:
        planes = self._turned(image)
        lines = [
            F.pad(each, _AROUND_LINES).contiguous() for each in (planes, planes.transpose(0, 1))
        ]
        sinogram = image.new_zeros(self._views, self._geometry.columns, len(self._turns))
        self._share(project, self._views, sinogram, *lines, self._rays, False)
        return sinogram.permute(2, 0, 1).flatten(0, 1)

    def transpose(self, sinogram: Tensor) -> Tensor:
        by_row, by_column = (
            sinogram.new_zeros(count, length + 2 * MARGIN, len(self._turns))
            for count, length in (self._shape, self._shape[::-1])
        )
        lanes = self._lanes(sinogram).contiguous()
        self._share(project, max(self._shape), lanes, by_row, by_column, self._rays, True)
        return self._sum(by_row[:, MARGIN:-MARGIN] + by_column[:, MARGIN:-MARGIN].transpose(0, 1))

    def smear(self, sinogram: Tensor) -> Tensor:
        planes = sinogram.new_zeros(*self._shape, len(self._turns))
        self._smear(planes, F.pad(self._lanes(sinogram), _AROUND_LINES).contiguous(), False)
        return self._sum(planes)

    def smear_transpose(self, image: Tensor) -> Tensor:
        lanes = image.new_zeros(self._views, self._geometry.columns + 2 * MARGIN, len(self._turns))
        self._smear(self._turned(image), lanes, True)
        return lanes[:, MARGIN:-MARGIN].permute(2, 0, 1).flatten(0, 1)

    def _smear(self, planes: Tensor, lanes: Tensor, backward: bool) -> None:
        angles = self._geometry.angles[: self._views]
        scan = np.cos(angles), np.sin(angles), tuple(column_map(self._geometry)), self._pixel_mm
        self._share(smear, len(lanes if backward else planes), planes, lanes, *scan, backward)

    def _turned(self, image: Tensor) -> Tensor:
        return torch.stack([image.rot90(-turn) for turn in self._turns], -1).contiguous()

    def _lanes(self, sinogram: Tensor) -> Tensor:
        return sinogram.unflatten(0, (-1, self._views)).permute(1, 2, 0)

    def _sum(self, planes: Tensor) -> Tensor:
        image = planes[..., 0].contiguous()
        for lane, turn in enumerate(self._turns[1:], 1):
            image += planes[..., lane].rot90(turn)
        return image

    def _share(self, kernel: Callable[..., None], count: int, *given: object) -> None:
        zero = (np.float32(0),) * len(self._turns)
        arguments = [zero, *(each.numpy() if isinstance(each, Tensor) else each for each in given)]
        work = self._geometry.views * math.prod(self._shape)
        threads = min(torch.get_num_threads(), work // _WORTH_A_THREAD)
        if threads <= 1:
            kernel(0, count, *arguments)
            return
        cuts = np.linspace(0, count, 4 * threads + 1).astype(int).tolist()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda start, stop: kernel(start, stop, *arguments), cuts, cuts[1:]))


def _turns(geometry: Geometry, is_square: bool) -> tuple[int, ...]:
    """The quarter turns at which equal runs of views begin."""
    way = 1 if geometry.angles[-1] >= geometry.angles[0] else -1
    for quarters in ((0, 1, 2, 3), (0, 2), (0, 1)) if is_square else ((0, 2),):
        turns = tuple(way * quarter for quarter in quarters)
        if geometry.views % len(turns) == 0:
            runs = (
                geometry.angles.reshape(len(turns), -1) - np.multiply(turns, math.pi / 2)[:, None]
            )
            if np.abs(runs - runs[0]).max() < 1e-9:
                return turns
    return (0,)
