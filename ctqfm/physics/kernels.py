"""Joseph's projector and FBP's back-projection, each with its exact transpose, in Numba.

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
def _crossed(origin: float, slope: float, lines: int, width: int) -> tuple[int, int]:
    """The first line on which a ray is within a pixel of the image, and the one after the last."""
    safe_slope = slope if abs(slope) > 1e-9 else 1e-9
    enters, leaves = (-1 - origin) / safe_slope, (width - origin) / safe_slope
    first = math.ceil(min(max(min(enters, leaves), 0.0), lines))
    return first, math.floor(max(min(max(enters, leaves), lines - 1.0), -1.0)) + 1


@kernel
def project(
    start: int,
    stop: int,
    zero: Vector,
    sinogram: np.ndarray,
    by_row: np.ndarray,
    by_column: np.ndarray,
    rays: np.ndarray,
    backward: bool,
) -> None:
    """Add up each ray of these views, or with `backward` spread every ray over these lines."""
    detectors, one = sinogram.shape[1], np.float32(1)
    sums = np.zeros(_SUMS * len(zero), np.float32)
    for view in range(len(rays)) if backward else range(start, stop):
        for detector in range(detectors):
            ray, lines = view * detectors + detector, by_row
            if not rays[view, detector, 0]:
                lines = by_column
            origin, slope = rays[view, detector, 1], rays[view, detector, 2]
            first, last = _crossed(origin, slope, len(lines), lines.shape[1] - 2 * MARGIN)
            origin, length = origin + np.float32(MARGIN), rays[view, detector, 3]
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
def _arc_over_tangent(tangent: np.float32) -> np.float32:
    """atan(t) / t to within 2e-6 up to 60°, in a form that the compiler can vectorise."""
    one = np.float32(1)
    shrink = one / (one + np.sqrt(one + tangent * tangent))  # to the tangent of half the angle
    square = (tangent * shrink) ** 2
    above = np.float32(945) + square * (np.float32(735) + square * np.float32(64))
    below = np.float32(945) + square * (np.float32(1050) + square * np.float32(225))
    return (shrink + shrink) * above / below


@kernel
def smear(
    start: int,
    stop: int,
    zero: Vector,
    image: np.ndarray,
    sinogram: np.ndarray,
    cos: np.ndarray,
    sin: np.ndarray,
    column_map: tuple[float, float, float, float, bool],
    pixel_mm: tuple[float, float],
    backward: bool,
) -> None:
    """Add every view to these rows, or with `backward` every pixel to these views."""
    (rows, columns), (dy, dx), one = image.shape[:2], pixel_mm, np.float32(1)
    middle, per_mm, offset_mm, per_source_mm, curved = column_map
    centre, end = np.float32(middle + MARGIN), np.float32(sinogram.shape[1] - 2)
    x, to_tangent = -(columns - 1) / 2 * dx, np.float32(per_source_mm / per_mm)
    # Splitting the arithmetic from the look-ups lets the compiler vectorise it.
    lefts = np.empty(columns, np.uint32)
    lows, highs = np.empty(columns, np.float32), np.empty(columns, np.float32)
    for row in range(rows) if backward else range(start, stop):
        y = ((rows - 1) / 2 - row) * dy
        for view in range(start, stop) if backward else range(len(sinogram)):
            across = np.float32((x * cos[view] + y * sin[view] + offset_mm) * per_mm)
            across_step = np.float32(dx * cos[view] * per_mm)
            depth = np.float32(1 + (y * cos[view] - x * sin[view]) * per_source_mm)
            depth_step = np.float32(-dx * sin[view] * per_source_mm)
            for column in range(columns):
                scale = one / (depth + depth_step * np.float32(column))
                position = (across + across_step * np.float32(column)) * scale
                if curved:
                    position *= _arc_over_tangent(position * to_tangent)
                position = min(max(centre + position, np.float32(0)), end)
                lefts[column] = np.int32(position)
                highs[column] = (position - np.float32(np.int32(position))) * scale * scale
                lows[column] = scale * scale - highs[column]
            for column in range(columns):
                index, pixel = view * sinogram.shape[1] + lefts[column], row * columns + column
                if backward:
                    value = gathered(zero, image, pixel, one)
                    scatter(value, sinogram, index, lows[column])
                    scatter(value, sinogram, index + 1, highs[column])
                else:
                    value = gathered(zero, sinogram, index, lows[column])
                    scatter(gathered(value, sinogram, index + 1, highs[column]), image, pixel, one)
