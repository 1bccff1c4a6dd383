"""Joseph's projector, its exact transpose, and FBP's back-projection, in Numba.

Each is serial, releases the GIL, and makes the part of its output from `start` to `stop`. Every
image and sinogram ends in an axis of lanes, as many as the tuple `zero` has.
"""

import math

import numpy as np

from ctqfm.physics.compiled import gathered, kernel, scatter

MARGIN = 2  # zeros around each line, so that the inner loops need no bounds check
_SUMS = 4  # taking turns, so that one addition need not wait for the last
Vector = tuple[np.float32, ...]


@kernel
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
    return steep, first, last, np.float32(origin + MARGIN), np.float32(slope), np.float32(length)


@kernel
def project(
    start: int,
    stop: int,
    zero: Vector,
    sinogram: np.ndarray,
    by_row: np.ndarray,
    by_column: np.ndarray,
    views: np.ndarray,
    fan: bool,
    pixel_mm: tuple[float, float],
    backward: bool,
) -> None:
    """Add up each ray of these views, or with `backward` spread every ray over these lines."""
    detectors, one = sinogram.shape[1], np.float32(1)
    sums = np.zeros(_SUMS * len(zero), np.float32)
    for view in range(len(views)) if backward else range(start, stop):
        for detector in range(detectors):
            offset, ray = detector - (detectors - 1) / 2, view * detectors + detector
            steep, first, last, origin, slope, length = _trace(
                views[view], fan, offset, len(by_row), len(by_column), pixel_mm[0], pixel_mm[1]
            )
            lines = by_row if steep else by_column
            if backward:
                first, last = max(first, start), min(last, stop)
            carried = gathered(zero, sinogram, ray, length)
            for line in range(first, last):
                position = origin + slope * np.float32(line)
                left = np.int32(position)
                index, share = line * lines.shape[1] + left, position - np.float32(left)
                if backward:
                    scatter(carried, lines, index, one - share)
                    scatter(carried, lines, index + 1, share)
                else:
                    low = gathered(zero, lines, index, one - share)
                    scatter(gathered(low, lines, index + 1, share), sums, line & (_SUMS - 1), one)
            if not backward:
                for part in range(_SUMS):
                    scatter(gathered(zero, sums, part, one), sinogram, ray, length)
                sums[:] = 0


@kernel
def smear(
    start: int,
    stop: int,
    zero: Vector,
    image: np.ndarray,
    sinogram: np.ndarray,
    cos: np.ndarray,
    sin: np.ndarray,
    per_source_mm: float,
    pitch_mm: float,
    dy: float,
    dx: float,
) -> None:
    rows, columns = image.shape[:2]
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
                index = view * sinogram.shape[1] + lefts[column]
                value = gathered(zero, sinogram, index, lows[column])
                value = gathered(value, sinogram, index + 1, highs[column])
                scatter(value, image, row * columns + column, np.float32(1))
