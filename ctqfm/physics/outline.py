"""Guess the outline of an object where a missing arc hides it."""

import math

import numpy as np
from scipy.ndimage import uniform_filter1d

from ctqfm.physics.projector import Projector
from ctqfm.physics.shadow import find_shadow

_EDGE = 0.08  # of the darkest ray: where a shadow begins. A patient's table is mostly below it
_ROUNDNESS = 0.05  # the pull towards a circle, which decides what a very short arc leaves open


def outline(sinogram: np.ndarray, projector: Projector) -> tuple[np.ndarray, float] | None:
    """The ellipse that touches the edges of every shadow, or None if the detector cuts them off.

    Returns each pixel's distance from its centre, which is 1 on it, and how far the edges miss it
    as a share of its radius.
    """
    from scipy.optimize import least_squares  # slow to import

    geometry, shaded = projector.geometry, uniform_filter1d(sinogram, 3) > _EDGE * sinogram.max()
    if any(find_shadow(sinogram).passes) or not shaded.any(1).all():
        return None
    edges = np.stack([shaded.argmax(1), geometry.columns - 1 - shaded[:, ::-1].argmax(1)])
    angles, distances = geometry.angles - geometry.fan_angles[edges], geometry.distances_mm[edges]
    sides, radius = np.sign(distances - distances[::-1]), np.ptp(distances, axis=0).mean() / 2
    if not radius:
        return None

    def misses(ellipse: np.ndarray) -> np.ndarray:
        x, y, size, along, across = ellipse
        reach = size * np.sqrt(1 + along * np.cos(2 * angles) + across * np.sin(2 * angles))
        edge = x * np.cos(angles) + y * np.sin(angles) + sides * reach
        return (edge - distances / radius).ravel() / math.sqrt(angles.size)

    def penalised(ellipse: np.ndarray) -> np.ndarray:
        return np.append(misses(ellipse), _ROUNDNESS * ellipse[3:])

    bounds = [-np.inf, -np.inf, 0.1, -0.7, -0.7], [np.inf, np.inf, 10, 0.7, 0.7]
    fitted = least_squares(penalised, [0, 0, 1, 0, 0], bounds=bounds).x
    x, y, size, along, across = fitted
    down, right = (
        (np.arange(count) - (count - 1) / 2) * mm / radius
        for count, mm in zip(projector.shape, projector.pixel_mm, strict=True)
    )
    up, right = -down[:, None] - y, right - x
    squared = (1 - along) * right**2 - 2 * across * right * up + (1 + along) * up**2
    place = np.sqrt(squared / (1 - along**2 - across**2)) / size
    return place.astype(np.float32), float(np.linalg.norm(misses(fitted)))
