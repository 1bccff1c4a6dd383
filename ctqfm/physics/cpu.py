"""The CPU kernels: Joseph's projector, its exact transpose, and FBP's back-projection.

The kernels are serial and release the GIL, and plain threads share out their output. Unlike
Numba's own thread pool this survives a fork, and the result never depends on the thread count.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.physics.geometry import Geometry

_kernel = numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
_MARGIN = 2  # zeros around each line, so that the inner loops need no bounds check
_WORTH_A_THREAD = 4_000_000


class CpuKernels:
    """Projection of one `(rows, columns)` float32 tensor on the CPU."""

    def __init__(
        self, geometry: Geometry, shape: tuple[int, int], pixel_mm: tuple[float, float]
    ) -> None:
        self._geometry, self._shape, self._pixel_mm = geometry, shape, pixel_mm
        self._rays = (geometry.vectors(pixel_mm), geometry.is_fan, *pixel_mm)

    def forward(self, image: Tensor) -> Tensor:
        lines = [
            F.pad(plane, (_MARGIN, _MARGIN)).contiguous().numpy() for plane in (image, image.T)
        ]
        sinogram = torch.empty(self._geometry.views, self._geometry.columns, dtype=torch.float32)
        self._share(_forward, len(sinogram), sinogram.numpy(), *lines, *self._rays)
        return sinogram

    def transpose(self, sinogram: Tensor) -> Tensor:
        rows, columns = self._shape
        by_row = np.zeros((rows, columns + 2 * _MARGIN), np.float32)
        by_column = np.zeros((columns, rows + 2 * _MARGIN), np.float32)
        values = sinogram.contiguous().numpy()
        self._share(_transpose, max(rows, columns), values, by_row, by_column, *self._rays)
        return torch.from_numpy(by_row[:, _MARGIN:-_MARGIN] + by_column[:, _MARGIN:-_MARGIN].T)

    def smear(self, sinogram: Tensor) -> Tensor:
        geometry = self._geometry
        image = torch.zeros(self._shape, dtype=torch.float32)
        self._share(
            _smear,
            len(image),
            image.numpy(),
            F.pad(sinogram, (_MARGIN, _MARGIN)).contiguous().numpy(),
            np.cos(geometry.angles),
            np.sin(geometry.angles),
            geometry.is_fan / geometry.source_mm,
            geometry.pitch_mm / geometry.magnification,
            *self._pixel_mm,
        )
        return image

    def _share(self, kernel: Callable[..., None], count: int, *arguments: object) -> None:
        work = self._geometry.views * math.prod(self._shape)
        threads = min(torch.get_num_threads(), work // _WORTH_A_THREAD)
        if threads <= 1:
            kernel(0, count, *arguments)
            return
        cuts = np.linspace(0, count, 4 * threads + 1).astype(int).tolist()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda start, stop: kernel(start, stop, *arguments), cuts, cuts[1:]))


@_kernel
def _trace(
    view: np.ndarray, fan: bool, offset: float, rows: int, columns: int, dy: float, dx: float
) -> tuple[bool, int, int, np.float32, np.float32, np.float32]:
    """A ray crosses padded line i, for first <= i < last, at `origin + slope * i`.

    Lines are rows for a steep ray and columns otherwise. `length` is the mm between two lines.
    """
    x, y = view[2] + offset * view[4], view[3] + offset * view[5]
    along_x, along_y = (view[0] - x, view[1] - y) if fan else (view[0], view[1])
    row, column = (rows - 1) / 2 - y, (columns - 1) / 2 + x
    steep = abs(along_y) >= abs(along_x)
    if steep:
        slope, lines, width = -along_x / along_y, rows, columns
        origin, length = column - slope * row, math.hypot(dy, slope * dx)
    else:
        slope, lines, width = -along_y / along_x, columns, rows
        origin, length = row - slope * column, math.hypot(dx, slope * dy)
    safe_slope = slope if abs(slope) > 1e-9 else 1e-9
    enters, leaves = (-1 - origin) / safe_slope, (width - origin) / safe_slope
    first = math.ceil(min(max(min(enters, leaves), 0.0), lines))
    last = math.floor(max(min(max(enters, leaves), lines - 1.0), -1.0)) + 1
    return steep, first, last, np.float32(origin + _MARGIN), np.float32(slope), np.float32(length)


@_kernel
def _forward(
    start: int,
    stop: int,
    sinogram: np.ndarray,
    by_row: np.ndarray,
    by_column: np.ndarray,
    views: np.ndarray,
    fan: bool,
    dy: float,
    dx: float,
) -> None:
    detectors = sinogram.shape[1]
    for view in range(start, stop):
        for detector in range(detectors):
            steep, first, last, origin, slope, length = _trace(
                views[view],
                fan,
                detector - (detectors - 1) / 2,
                len(by_row),
                len(by_column),
                dy,
                dx,
            )
            lines = by_row if steep else by_column
            total = np.float32(0)
            for line in range(np.uint32(first), np.uint32(last)):
                position = origin + slope * np.float32(line)
                left = np.uint32(position)
                low, high = lines[line, left], lines[line, left + np.uint32(1)]
                total += low + (position - np.float32(left)) * (high - low)
            sinogram[view, detector] = total * length


@_kernel
def _transpose(
    start: int,
    stop: int,
    sinogram: np.ndarray,
    by_row: np.ndarray,
    by_column: np.ndarray,
    views: np.ndarray,
    fan: bool,
    dy: float,
    dx: float,
) -> None:
    detectors = sinogram.shape[1]
    for view in range(len(views)):
        for detector in range(detectors):
            steep, first, last, origin, slope, length = _trace(
                views[view],
                fan,
                detector - (detectors - 1) / 2,
                len(by_row),
                len(by_column),
                dy,
                dx,
            )
            lines = by_row if steep else by_column
            value = sinogram[view, detector] * length
            for line in range(np.uint32(max(first, start)), np.uint32(min(last, stop))):
                position = origin + slope * np.float32(line)
                left = np.uint32(position)
                share = (position - np.float32(left)) * value
                lines[line, left] += value - share
                lines[line, left + np.uint32(1)] += share


@_kernel
def _smear(
    start: int,
    stop: int,
    image: np.ndarray,
    sinogram: np.ndarray,
    cos: np.ndarray,
    sin: np.ndarray,
    per_source_mm: float,
    pitch_mm: float,
    dy: float,
    dx: float,
) -> None:
    rows, columns = image.shape
    centre, end = np.float32((sinogram.shape[1] - 1) / 2), np.float32(sinogram.shape[1] - 2)
    x = -(columns - 1) / 2 * dx
    # Splitting the arithmetic from the look-ups lets the compiler vectorise it.
    lefts = np.empty(columns, np.uint32)
    lows, highs = np.empty(columns, np.float32), np.empty(columns, np.float32)
    for row in range(start, stop):
        y = ((rows - 1) / 2 - row) * dy
        for view in range(len(sinogram)):
            across = np.float32((x * cos[view] + y * sin[view]) / pitch_mm)
            across_step = np.float32(dx * cos[view] / pitch_mm)
            depth = np.float32(1 + (y * cos[view] - x * sin[view]) * per_source_mm)
            depth_step = np.float32(-dx * sin[view] * per_source_mm)
            for column in range(columns):
                scale = np.float32(1) / (depth + depth_step * np.float32(column))
                position = centre + (across + across_step * np.float32(column)) * scale
                position = min(max(position, np.float32(0)), end)
                lefts[column] = np.int32(position)
                highs[column] = (position - np.float32(np.int32(position))) * scale * scale
                lows[column] = scale * scale - highs[column]
            for column in range(columns):
                left = lefts[column]
                image[row, column] += (
                    lows[column] * sinogram[view, left]
                    + highs[column] * sinogram[view, left + np.uint32(1)]
                )
