"""Continue a sinogram past the detector's ends, for an object that is wider than they are."""

import math

import numpy as np

from ctqfm.physics.geometry import MAX_COLUMNS, Geometry
from ctqfm.physics.shadow import edge_columns, find_shadow

_FADE = 0.15  # of the detector: how far past its end the ellipse's error is carried on
_RAYS = 64  # views, and columns, to which the ellipse is fitted


def extended(sinogram: np.ndarray, geometry: Geometry) -> tuple[np.ndarray, Geometry, slice]:
    """The sinogram and its geometry, at most three times as wide, and its measured columns.

    It is continued as the shadow of the uniform ellipse that fits it best. Air must be at 0.
    """
    columns = geometry.columns
    ends = _open_ends(sinogram, geometry)
    if not any(ends):
        return sinogram, geometry, slice(0, columns)
    most = min(columns, (MAX_COLUMNS - columns) // 2)
    wide = geometry.widened(most, most)
    ellipse = _fitted_ellipse(sinogram, geometry)
    # Past 40°, the corners of a grid that held the object would reach the source.
    shadow = _chords(ellipse, wide) * (np.abs(wide.fan_angles) < math.radians(40))
    wings = []
    for is_open, measured, modelled in (
        (ends[0], sinogram, shadow[:, : most + columns][:, ::-1][:, columns - 1 :]),
        (ends[1], sinogram[:, ::-1], shadow[:, most + columns - 1 :]),
    ):
        edge = measured[:, : min(edge_columns(columns), 3)].mean(1, keepdims=True).clip(0)
        wing = _wing(edge, modelled, _FADE * columns)
        wings.append(wing[:, : np.count_nonzero(wing.any(0)) if is_open else 0])
    before, after = (wing.shape[1] for wing in wings)
    joined = np.concatenate([wings[0][:, ::-1], sinogram, wings[1]], 1, dtype=np.float32)
    return joined, geometry.widened(before, after), slice(before, before + columns)


def _open_ends(sinogram: np.ndarray, geometry: Geometry) -> tuple[bool, bool]:
    """In a full turn with an offset detector, its far end sees what the near one misses."""
    passes, reaches = find_shadow(sinogram).passes, np.abs(geometry.distances_mm[[0, -1]])
    is_full_turn = not len(geometry.trajectory.coverage().missing)
    if is_full_turn and not passes[reaches.argmax()]:
        return False, False
    return passes


def _wing(edge: np.ndarray, modelled: np.ndarray, fade_columns: float) -> np.ndarray:
    """The ellipse's shadow, which starts on the last measured column, made to meet the `edge`."""
    start, beyond = modelled[:, :1], modelled[:, 1:]
    distance = np.arange(1, modelled.shape[1])
    fade = np.sqrt((1 - distance / fade_columns).clip(0))
    wing = beyond * np.minimum(edge / start.clip(1e-30), 1) + (edge - start).clip(0) * fade
    # An object too wide even for the wings must still end within them.
    return wing * np.sqrt(((len(distance) - distance) / fade_columns).clip(0, 1))


def _chords(ellipse: np.ndarray, geometry: Geometry) -> np.ndarray:
    """`ellipse` is its centre's x and y, its mean squared radius, two shares by which that varies
    with direction, and its attenuation."""
    x, y, squared, along, across, density = ellipse
    angle = geometry.angles[:, None] - geometry.fan_angles
    reach = squared * (1 + along * np.cos(2 * angle) + across * np.sin(2 * angle))
    distance = geometry.distances_mm - x * np.cos(angle) - y * np.sin(angle)
    area = squared * math.sqrt(1 - along**2 - across**2)
    return 2 * density * area / reach * np.sqrt((reach - distance**2).clip(0))


def _fitted_ellipse(sinogram: np.ndarray, geometry: Geometry) -> np.ndarray:
    from scipy.optimize import least_squares  # slow to import

    few, views = geometry.sparse(min(geometry.views, _RAYS))
    factor = max(geometry.columns // _RAYS, 1)
    few = few.binned(factor)
    data = sinogram[views, : few.columns * factor].reshape(len(views), -1, factor).mean(-1)
    radius, peak = np.abs(few.distances_mm).max(), float(data.max())
    units = np.array([radius, radius, radius**2, 1, 1, peak / radius])
    bounds = [-2, -2, 0.01, -0.7, -0.7, 0], [2, 2, 9, 0.7, 0.7, np.inf]
    # The robust loss lets holes and dense parts lie off the ellipse's shadow.
    fit = least_squares(
        lambda each: (_chords(each * units, few) - data).ravel() / peak,
        [0, 0, 1.5, 0, 0, 0.4],
        bounds=bounds,
        loss="cauchy",
        f_scale=0.02,
        max_nfev=50,
    )
    return fit.x * units
