"""β-Flow for CT from coarse to fine: strong noise hides fine pixels, so it does without them."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from ctqfm.filters import resize
from ctqfm.flow.prior import Denoiser
from ctqfm.physics import Projector
from ctqfm.posterior.measurement import Measurement
from ctqfm.posterior.methods import draw, least_norm_image
from ctqfm.posterior.settings import Tuning


def levels(tuning: Tuning, projector: Projector) -> list[tuple[int, Tuning]]:
    if max(projector.shape) < 256:
        return [(1, tuning)]
    return [
        (2, replace(tuning, sigma_start=0.25, sigma_end=0.03, steps=24)),
        (1, replace(tuning, sigma_start=0.08, steps=16)),
    ]


def draw_through(
    name: str,
    stages: list[tuple[Measurement, Tuning]],
    denoiser: Denoiser,
    rng: np.random.Generator,
) -> Tensor:
    """One sample. Each stage starts from the one before, enlarged."""
    image = least_norm_image(*stages[0])
    for measurement, tuning in stages:
        start = resize(image, measurement.zero_image.shape, "bicubic")
        image = draw(name, tuning, measurement, denoiser, start, rng)
    return image
