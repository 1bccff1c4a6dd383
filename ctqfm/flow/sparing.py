"""The band that denoising leaves alone, because it carries faint lesions and every mean."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from ctqfm.filters import radial_frequency

_frequencies = lru_cache(maxsize=4)(radial_frequency)


def spared_per_mm(notes: Mapping[str, Any]) -> float:
    """The band's edge, by what a model's notes say of its training.

    One that was trained on squared error alone needs 0.16 to keep four fifths of a faint 6 mm
    lesion, and one with 0.2.0's penalty 0.14. The wider the band, the blotchier the result.
    Later networks keep such lesions themselves, so their band only holds each region's mean.
    """
    if not notes.get("keeps_lesions"):
        return 0.16
    return 0.14 if notes.get("version") == "0.2.0" else 0.04


def without_low_frequencies(
    change: Tensor,
    pixel_mm: tuple[float, float],
    spared_per_mm: float | Tensor,
    also: Callable[[Tensor], Tensor] | None = None,
) -> Tensor:
    """Filter by 1 - exp(-(f / spared)^3). A steeper edge would ring inside a 10 mm lesion.

    `also` gives a further gain for frequencies in cycles a mm, to apply in the same transform.
    """
    shape = change.shape[-2:]
    per_mm = _frequencies(shape, pixel_mm, change.device)
    # The clamp keeps denormal numbers, which are slow, out of the exponential.
    gain = 1 - (per_mm / spared_per_mm).clamp_(max=3).pow_(3).neg_().exp_()
    if also:
        gain *= also(per_mm)
    return torch.fft.irfft2(torch.fft.rfft2(change) * gain, shape)
