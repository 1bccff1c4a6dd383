"""From what a detector recorded to line integrals. Arrays are `(views, columns)`."""

import numpy as np
from scipy.ndimage import binary_opening, uniform_filter1d

from ctqfm.errors import InputError
from ctqfm.physics.shadow import edge_columns

MOST_ATTENUATION = 100.0
_MOST_BAD = 0.25  # of the rays
_WIDEST_DEAD = 8  # columns; a wider constant band is air, or the detector's margin
_MOST_DRIFT = 0.1  # of the beam, between views
_STEADY_FILTER, _CHANGING_FILTER = 15, 5  # in columns; each removes stripes under half as wide
_SOMETIMES = 0.05  # a column that drops out in this share of the views is trusted in none


def are_counts(values: np.ndarray) -> bool:
    """Counts are highest in the air at the detector's ends, and line integrals lowest."""
    finite = np.nan_to_num(values, nan=0, posinf=0, neginf=0)
    profile, width = finite.mean(0), edge_columns(values.shape[1])
    dim, bright = sorted(float(np.median(end)) for end in (profile[:width], profile[-width:]))
    middle = float(np.quantile(profile, 0.25))
    low, high = np.quantile(finite, [0.001, 0.999])
    if low < -0.25 * abs(high) - 0.5:
        raise InputError(
            f"the sinogram runs from {low:.3g} to {high:.3g}, so it holds neither counts nor "
            "-log(I / I0); sums of HU must be converted first"
        )
    if high > MOST_ATTENUATION:
        if bright >= middle and bright > 0.2 * high:
            return True
        raise InputError(
            f"the sinogram reaches {high:.3g}, too much for -log(I / I0), but its ends are too "
            "dark for counts; state 'values: counts' or 'values: line integrals'"
        )
    shows_air = bright > middle and bright > 0.8 * high and dim > 0.02 * high
    is_level = dim > 0.9 * bright or abs(bright - 1) < 0.1
    return bool(shows_air and is_level)


def from_counts(
    counts: np.ndarray, flat: np.ndarray | None, dark: np.ndarray | None
) -> tuple[np.ndarray, int]:
    """-log((counts - dark) / (flat - dark)), and how many rays had to be filled in.

    With no flat, the beam is the air at the detector's brighter end.
    """
    offset = 0 if dark is None else dark
    net, beam = counts - offset, None if flat is None else flat - offset
    bad = ~np.isfinite(net) | _stuck(counts)
    if beam is not None:
        bad |= ~(beam > 0)
    empty = ~bad & (net <= 0)
    if (bad | empty).all():
        raise InputError("the sinogram holds no counts above its dark field")
    # A lone zero beside well-lit rays is a dead cell. Among faint ones, it is a dense object.
    least = float(net[~bad & ~empty].min())
    around = _filled(net, bad | empty)
    isolated = empty & ~binary_opening(empty, np.ones((1, 3)))
    dropped = isolated & ((around > 10 * least) | (least > 0.02 * around.max()))
    never = empty.all(0)
    margins = np.minimum.accumulate(never) | np.minimum.accumulate(never[::-1])[::-1]
    bad |= dropped | (dropped.mean(0) > _SOMETIMES) | _narrow(never) | margins
    net = np.maximum(net, least / 2)
    if beam is None:
        beam = _open_beam(_filled(net, bad))
    with np.errstate(divide="ignore", invalid="ignore"):
        return _mended(np.log(beam / net), bad)


def from_integrals(integrals: np.ndarray) -> tuple[np.ndarray, int]:
    """The same, for line integrals in which zero counts have left NaN or infinity."""
    return _mended(integrals, ~np.isfinite(integrals) | _stuck(integrals))


def without_stripes(integrals: np.ndarray) -> np.ndarray:
    """By algotom's sorting filter (Vo, Atwood and Drakopoulos, Optics Express 26, 2018).

    A wide filter also bends the edges of dense parts, so only its steady share is applied.
    """
    from ctqfm.physics.compiled import own_cache

    with own_cache():
        from algotom.prep.removal import remove_stripe_based_sorting  # a second to import

    steady = np.median(integrals - remove_stripe_based_sorting(integrals, _STEADY_FILTER), 0)
    return remove_stripe_based_sorting(integrals - steady, _CHANGING_FILTER)


def _open_beam(counts: np.ndarray) -> np.ndarray:
    width = 2 * edge_columns(counts.shape[1])
    air = np.maximum(np.median(counts[:, :width], 1), np.median(counts[:, -width:], 1))
    usual = np.median(air)
    # An object wider than the detector leaves no air, and the brightest rays must stand for it.
    brightest = np.quantile(uniform_filter1d(counts, width), 0.99)
    if usual < (1 - _MOST_DRIFT) * brightest:
        return np.array(brightest)
    return np.where(np.abs(air / usual - 1) < _MOST_DRIFT, air, usual)[:, None]


def _stuck(values: np.ndarray) -> np.ndarray:
    """Columns that never change, and nearly always differ from their neighbours, which do."""
    values = np.nan_to_num(values, nan=0, posinf=0, neginf=0)
    constant = _narrow(np.ptp(values, axis=0) == 0) & (len(values) > 2)
    if not constant.any() or constant.all():
        return np.zeros_like(constant)
    jump = np.abs(_filled(values, np.broadcast_to(constant, values.shape)) - values)
    return constant & (np.quantile(jump, 0.1, axis=0) > 0.02 * np.ptp(values[:, ~constant]))


def _narrow(columns: np.ndarray) -> np.ndarray:
    return columns & ~binary_opening(columns, np.ones(_WIDEST_DEAD + 1))


def _mended(integrals: np.ndarray, bad: np.ndarray) -> tuple[np.ndarray, int]:
    if bad.mean() > _MOST_BAD:
        raise InputError(f"{bad.mean():.0%} of the sinogram is NaN, infinite or from dead cells")
    return _filled(integrals, bad).astype(np.float32), int(bad.sum())


def _filled(values: np.ndarray, bad: np.ndarray) -> np.ndarray:
    """Bad rays interpolated along the detector, and wholly bad views from their neighbours."""
    filled = np.where(bad, 0, values)
    lost = bad.all(1)
    for view in np.flatnonzero(bad.any(1) & ~lost):
        good = np.flatnonzero(~bad[view])
        filled[view] = np.interp(np.arange(values.shape[1]), good, values[view, good])
    if lost.any() and not lost.all():
        return _filled(filled.T, np.broadcast_to(lost, values.T.shape)).T
    return filled
