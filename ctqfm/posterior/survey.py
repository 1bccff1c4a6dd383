"""Settle what a sinogram's geometry leaves open, and check that the two agree."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ctqfm.errors import InputError
from ctqfm.physics import Geometry
from ctqfm.physics.shadow import air_level, ray_noise
from ctqfm.posterior.axis import find_axis, rough_axis
from ctqfm.posterior.fit import Fit, relative_rms
from ctqfm.posterior.trial import Outcome, Trials

_SIDE, _FINE_SIDE = 48, 128
# Real scans with the right geometry leave 0.2 to 1% unexplained, and up to 4% with much scatter.
# Past the first of these, other geometries are tried. Past the second, none need do better.
_SUSPECT, _HOPELESS = 0.006, 0.12
# Another geometry must leave this share of what was unexplained, and this of the held-back misfit.
_MUCH_BETTER, _BETTER = 0.5, 0.7
_FEWEST_VIEWS = 4  # with fewer, any geometry fits


class Survey(NamedTuple):
    """The geometry with its axis stated, its fit, and what was found, as lines for people."""

    geometry: Geometry
    fit: Fit
    notes: tuple[str, ...]


def survey(sinogram: np.ndarray, geometry: Geometry, *, arc_is_known: bool = True) -> Survey:
    """For `(views, columns)` line integrals. An unknown arc is half a turn or a whole one."""
    data, notes = sinogram - air_level(sinogram), []
    if not arc_is_known:
        geometry = _with_arc(data, geometry)
        notes.append(f"no angles are stated; the views fit an arc of {geometry.arc_degrees:.5g}°")
    settled, is_enough = geometry, geometry.views >= _FEWEST_VIEWS and geometry.columns >= 8
    if is_enough and not geometry.states_axis and (axis := find_axis(data, geometry)) is not None:
        settled = replace(geometry, axis_column=axis)
        shift = axis - geometry.axis
        side = "right" if shift > 0 else "left"
        notes.append(f"the axis is on column {axis:g}, {abs(shift):.2f} {side} of the middle")
    trials = Trials(data, settled, _SIDE, holds_back=True)
    # A short arc converges slowly, which must not be taken for a fault.
    outcome = trials.run(settled, patience=1 if trials.encloses(settled) else 6)
    suspect = _SUSPECT * (1 if trials.is_sure(settled) else 2)
    noise = ray_noise(data) * np.random.default_rng(0).standard_normal(data.shape, np.float32)
    noise_share = relative_rms(trials.reduced(noise), trials.data)
    problem = None
    if is_enough and outcome.unexplained > max(suspect, 3 * noise_share) and _shows_object(data):
        problem = _problem(sinogram, geometry, settled.axis, outcome)
    held_back = f"{int(trials.held_back.sum())} of {geometry.views} views"
    return Survey(settled, Fit(outcome.misfit, noise_share, held_back, problem), tuple(notes))


def _shows_object(data: np.ndarray) -> bool:
    """A row of the detector above the object shows only drift, which no geometry explains."""
    return float(data.max()) > 10 * float(np.median(ray_noise(data)))


def _with_arc(data: np.ndarray, geometry: Geometry) -> Geometry:
    """The last view may be one step short of the arc's end, or on it."""
    arcs = [replace(geometry, arc_degrees=arc) for arc in (180, 360)]
    short = min(arcs, key=lambda each: _tried(data, each).unexplained)
    if geometry.views < _FEWEST_VIEWS:
        return short
    whole = replace(short, arc_degrees=math.degrees(short.arc) * (1 + 1 / (geometry.views - 1)))

    def roughness(each: Geometry) -> float:
        if not each.states_axis:
            each = replace(each, axis_column=find_axis(data, each))
        return Trials(data, each, _FINE_SIDE).run(each).roughness

    return whole if roughness(whole) < 0.95 * roughness(short) else short


def _tried(data: np.ndarray, geometry: Geometry, axis: float | None = None) -> Outcome:
    """With the axis stated, or roughly found. Where that is slow or unsure, `axis` stands in."""
    trials = Trials(data, geometry, _SIDE, holds_back=True)
    if not geometry.states_axis:
        is_found = axis is None or trials.encloses(geometry)
        geometry = replace(geometry, axis_column=rough_axis(data, geometry) if is_found else axis)
    return trials.run(geometry)


def _problem(sinogram: np.ndarray, geometry: Geometry, axis: float, outcome: Outcome) -> str | None:
    """The common mistake that explains the data far better, if one does."""
    least, problem = _MUCH_BETTER * outcome.unexplained, None
    for cause, values, other in _mistakes(sinogram, geometry):
        try:
            tried = _tried(values - air_level(values), other.fitted(0), axis)
        except InputError:
            continue
        if tried.unexplained < least and tried.misfit < _BETTER * outcome.misfit:
            least, problem = tried.unexplained, cause
    if problem is None and outcome.unexplained > _HOPELESS:
        return "no image gives these views; check the angles, the axis, view_axis and the values"
    return problem


def _mistakes(sinogram: np.ndarray, given: Geometry) -> Iterator[tuple[str, np.ndarray, Geometry]]:
    """Each with the data and the geometry that would put it right."""
    degrees = np.degrees(given.angles)

    def turned(factor: float) -> Geometry:
        return replace(given, angles_degrees=tuple(factor * degrees))

    if sinogram.min() > 0:
        cause = "the values look like I / I0 (state 'values: counts')"
        yield cause, np.log(sinogram.max() / sinogram), given
    if given.states_axis:
        free = replace(given, axis_column=None, axis_offset_mm=None)
        found = find_axis(sinogram - air_level(sinogram), free) or free.axis
        cause = f"the axis looks to be on column {found:g} (leave out axis_column)"
        yield cause, sinogram, replace(free, axis_column=found)
    if np.ptp(degrees) <= 4 * math.pi:
        yield "the angles look like radians, not degrees", sinogram, turned(180 / math.pi)
    arc = np.ptp(degrees) * given.views / (given.views - 1)
    for other in (90, 120, 180, 270, 360, 720):
        if arc and abs(other / arc - 1) > 0.05:
            cause = f"the views look to span about {other}°, not {arc:.4g}° (state arc_degrees)"
            yield cause, sinogram, turned(other / arc)
    if given.angles_degrees is None and given.columns <= 4 * given.views:
        swapped = replace(given, views=given.columns, columns=given.views, axis_column=None)
        yield "it looks transposed (state 'view_axis: 1')", sinogram.T.copy(), swapped
    for cause, other_beam in _other_beams(given):
        yield cause, sinogram, other_beam


def _other_beams(given: Geometry) -> Iterator[tuple[str, Geometry]]:
    if given.is_fan:
        cause = "the scan looks to turn the other way (negate its angles or arc_degrees, or state "
        yield (
            f"{cause}reversed_columns)",
            replace(given, angles_degrees=tuple(-np.degrees(given.angles))),
        )
        shape = "flat" if given.curved else "curved"
        yield f"the detector looks {shape} (see 'curved')", replace(given, curved=not given.curved)
        parallel = replace(given, beam="parallel", curved=False)
        yield "the beam looks parallel (state 'beam: parallel')", parallel
    cause = "the beam looks like another fan (check beam, source_mm, detector_mm and column_mm)"
    for half_fan in (7, 14, 21, 28, 36):
        distance = given.columns * given.pitch_mm / 2 / math.tan(math.radians(half_fan))
        fan = replace(given, beam="fan", source_mm=distance, detector_mm=distance)
        for way in (1,) if given.is_fan else (1, -1):
            yield cause, replace(fan, angles_degrees=tuple(way * np.degrees(given.angles)))
