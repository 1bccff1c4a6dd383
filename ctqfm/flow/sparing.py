"""The band that denoising leaves alone, because it carries faint lesions and every mean."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from ctqfm.filters import radial_frequency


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
    change: Tensor, pixel_mm: tuple[float, float], spared_per_mm: float | Tensor
) -> Tensor:
    """Filter by 1 - exp(-(f / spared)^3). A steeper edge would ring inside a 10 mm lesion."""
    shape = change.shape[-2:]
    gain = _gain if isinstance(spared_per_mm, Tensor) else _kept_gain
    spectrum = torch.fft.rfft2(change) * gain(shape, pixel_mm, spared_per_mm, change.device)
    return torch.fft.irfft2(spectrum, shape)


def _gain(
    shape: torch.Size,
    pixel_mm: tuple[float, float],
    spared_per_mm: float | Tensor,
    device: torch.device,
) -> Tensor:
    ratio = radial_frequency(shape, pixel_mm, device) / spared_per_mm
    # The clamp keeps denormal numbers, which are slow, out of the exponential.
    return 1 - ratio.clamp_(max=3).pow_(3).neg_().exp_()


_kept_gain = lru_cache(maxsize=4)(_gain)
