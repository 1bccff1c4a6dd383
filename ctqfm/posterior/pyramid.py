"""β-Flow for CT, from a coarse grid to the fine one.

Strong noise hides fine pixels, so most steps can do without them. On a coarse grid a step costs a
quarter as much, and the network sees twice as far.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ctqfm.filters import resize
from ctqfm.flow.prior import Denoiser
from ctqfm.physics import Projector
from ctqfm.posterior import tuned
from ctqfm.posterior.limits import Limits
from ctqfm.posterior.measurement import Measurement
from ctqfm.posterior.methods import draw, least_norm_image
from ctqfm.posterior.settings import Method, Tuning

# The first grid has at least this many pixels across for each view, and in all. A coarser one
# would leave the prior nothing to decide. A missing arc leaves it much even on a tiny one.
_SIDE_A_VIEW, _LEAST_SIDE, _SHORT_ARC_SIDE = 4, 96, 48
# Each grid's first and last noise level, in its own pixels, and its steps. More steps gain under
# 0.1 dB. Past `_LARGE` pixels across, few views add nothing and a grid need only be sharpened.
_FIRST, _BETWEEN, _LAST = (0.25, 0.04, 24), (0.15, 0.04, 40), (0.08, 0.02, 16)
_LARGE, _SHARPENING = 768, (0.06, 0.03, 8)
_SHORT_ARC = (0.15, 0.05, 100), (0.15, 0.05, 80), (0.08, 0.04, 16)
_LIMITED_GRIDS = 2  # later grids are free to put right what the limits guessed wrongly


class Stage(NamedTuple):
    measurement: Measurement
    tuning: Tuning


def schedule(method: Method, projector: Projector) -> dict[int, Tuning]:
    """Each grid's settings by how many times coarser it is. Other methods keep to the fine grid.

    A given `sigma_start` is the first grid's, `sigma_end` the last's, and `steps` are shared out.
    """
    base, side = tuned.for_ct(method.name, projector), max(projector.shape)
    is_short = projector.geometry.is_short
    least = max(_SIDE_A_VIEW * projector.geometry.views, _LEAST_SIDE)
    halvings = int(math.log2(max(side / (_SHORT_ARC_SIDE if is_short else least), 1)))
    if method.name != "beta-flow" or not halvings:
        return {1: method.over(base)}
    tunings = {}
    for place, coarser in enumerate(2**power for power in range(halvings, -1, -1)):
        usual = _SHORT_ARC[min(place, 2)] if is_short else _BETWEEN if place else _FIRST
        if place and side / coarser > _LARGE:
            usual = _SHARPENING
        elif coarser == 1 or (place and side / coarser > _LARGE / 2):
            usual = _LAST
        start, end, steps = usual
        tuning = replace(base, sigma_start=start, sigma_end=end, steps=steps, iterations=2)
        if is_short and place < _LIMITED_GRIDS:
            # This fills the missing arc sooner. On a fine grid it would draw noise as ripples.
            tuning = replace(tuning, beta=-0.8, kappa=10, iterations=4)
        tunings[coarser] = tuning
    return _with_given(method, tunings)


def _with_given(method: Method, tunings: dict[int, Tuning]) -> dict[int, Tuning]:
    ends = np.cumsum([0, *(each.steps for each in tunings.values())])
    shares = np.diff(ends * (method.steps or ends[-1]) // ends[-1]).tolist()
    used = [(*each, steps) for each, steps in zip(tunings.items(), shares, strict=True) if steps]
    given = {}
    for coarser, tuning, steps in used:
        start = (method.sigma_start if coarser == used[0][0] else None) or tuning.sigma_start
        end = (method.sigma_end if coarser == 1 else None) or min(tuning.sigma_end, start)
        own = replace(method, steps=steps, sigma_start=max(start, end), sigma_end=end)
        given[coarser] = own.over(tuning)
    return given


def draw_through(
    name: str,
    stages: list[Stage],
    limits: Limits | None,
    denoiser: Denoiser,
    rng: np.random.Generator,
) -> Tensor:
    """One sample. Each stage starts from the one before, enlarged."""
    image = limits.start if limits else least_norm_image(*stages[0])
    for place, (measurement, tuning) in enumerate(stages):
        start = resize(image, measurement.zero_image.shape, "bicubic")
        prior = denoiser
        if limits and place < min(_LIMITED_GRIDS, len(stages) - 1):
            prior = limits.imposed_on(denoiser, start.shape)
        image = draw(name, tuning, measurement, prior, start, rng)
    return image
