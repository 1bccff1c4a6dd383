"""Where a missing arc leaves an object's shape open, a guess at its outline and its density.

The prior sees only a small patch at a time, so by itself it lets the object smear along the rays.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ctqfm.filters import resize
from ctqfm.flow.prior import Denoiser
from ctqfm.physics.outline import outline
from ctqfm.posterior.ct_problem import CtProblem
from ctqfm.posterior.fit import relative_rms
from ctqfm.posterior.measurement import Measurement

_MOST_MISS = 0.02  # of the outline, over its radius
_MOST_UNEXPLAINED = 0.04  # of the data, by an image within the limits
_SOLID = 0.9  # the quantile of the rays' mean densities that is taken as that of the material
_SIDE, _ROUNDS = 64, 20  # of the trial that tests the limits


@dataclass(frozen=True)
class Limits:
    """Bounds on an image, in its problem's units.

    Attributes:
        inside: 1 within the outline, falling to 0 beyond it.
        most: the greatest density, which may be infinite.
        start: a coarse image within these limits that fits the data.
    """

    inside: Tensor
    most: float
    start: Tensor

    def over(self, density: float) -> "Limits":
        return Limits(self.inside, self.most / density, self.start / density)

    def imposed_on(self, denoiser: Denoiser, shape: Sequence[int]) -> Denoiser:
        inside = resize(self.inside, shape, "area")
        return lambda noisy, sigma: (inside * denoiser(noisy, sigma)).clamp(max=self.most)


def find_limits(problem: CtProblem) -> Limits | None:
    """The tightest limits that the data allows, if any."""
    found = outline(problem.data.cpu().numpy(), problem.projector)
    if found is None or found[1] > _MOST_MISS:
        return None
    place, margin = torch.from_numpy(found[0]).to(problem.data.device), 0.01 + 2 * found[1]
    inside = ((1 + margin - place) / margin).clamp(0, 1)
    chords = problem.projector.forward((place < 1).float())
    if not chords.any():
        return None
    means = (problem.data / chords)[chords > 0.3 * chords.max()]
    density = float(means.kthvalue(math.ceil(_SOLID * len(means))).values)
    coarse = problem.measurement(max(max(inside.shape) // _SIDE, 1))
    small = resize(inside, coarse.zero_image.shape, "area")
    for most in (density, math.inf) if density > 0 else ():
        start = _fitted(coarse, small, density, most)
        if relative_rms(coarse.residual(start), coarse.data) < _MOST_UNEXPLAINED:
            return Limits(inside, most, start)
    return None


def _fitted(measurement: Measurement, inside: Tensor, density: float, most: float) -> Tensor:
    image = density * inside
    for _ in range(_ROUNDS):
        update = measurement.gain(measurement.residual(image), 0.1, 3)
        image = (inside * (image + update)).clamp(0, most)
    return image
