"""The band that denoising leaves alone, because it carries faint lesions and every mean."""

import torch
from torch import Tensor

from ctqfm.filters import radial_frequency

TRAINED_PER_MM = 0.14
"""The band's edge for a network that was trained to keep lesions."""

UNTRAINED_PER_MM = 0.16
"""Any other network needs this much to keep four fifths of a faint 6 mm lesion."""


def without_low_frequencies(
    change: Tensor, pixel_mm: tuple[float, float], spared_per_mm: float | Tensor
) -> Tensor:
    """Filter by 1 - exp(-(f / spared)^3). A steeper edge would ring inside a 10 mm lesion."""
    shape = change.shape[-2:]
    ratio = radial_frequency(shape, pixel_mm, change.device) / spared_per_mm
    # The clamp keeps denormal numbers, which are slow, out of the exponential.
    gain = 1 - ratio.clamp_(max=3).pow_(3).neg_().exp_()
    return torch.fft.irfft2(torch.fft.rfft2(change) * gain, shape)
