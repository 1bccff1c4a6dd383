"""The texture of noise."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

# Helical interpolation, aliasing and leakage between a patch's rings all fill in the ramp's foot.
_RAMP_FLOOR_PER_MM = 0.1
_MIDDLE_RINGS = slice(4, 8)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A radially averaged noise power spectrum, up to one factor, linear between its samples."""

    per_mm: np.ndarray
    power: np.ndarray

    def at(self, per_mm: Tensor) -> Tensor:
        """The power at any radial frequencies. Past the last sample it stays level."""
        steps, top = 1024, float(self.per_mm[-1])
        table = np.interp(np.linspace(0, top, steps + 1), self.per_mm, self.power)
        return per_mm.new_tensor(table)[(per_mm * (steps / top)).clamp(max=steps).round().long()]

    def mean_frequency(self, pixel_mm: tuple[float, float]) -> float:
        """The power-weighted mean up to the Nyquist frequency, in cycles per mm."""
        per_mm = np.linspace(0, 0.5 / min(pixel_mm), 256)
        power = np.interp(per_mm, self.per_mm, self.power)
        return float(per_mm @ power / power.sum())


def without_anatomy(seen: np.ndarray, per_mm: np.ndarray, low_excess: float = 1.0) -> np.ndarray:
    """Split the rings of flat patches into noise and a falling power law, and return the noise.

    Anatomy hides the noise at low frequencies. There, FBP noise is a ramp times a kernel that is
    close to Gaussian, so it is continued down from the middle rings. In the two lowest rings it may
    come out up to `low_excess` times what is seen, for patches that were chosen as weak there.
    """
    ramp = per_mm + _RAMP_FLOOR_PER_MM
    anatomy = (per_mm / per_mm[1]) ** -3
    # From the middle rings' values to their least-squares line in the squared frequency.
    offset = per_mm**2 - np.mean(per_mm[_MIDDLE_RINGS] ** 2)
    middle = offset[_MIDDLE_RINGS]
    fit = 1 / len(middle) + np.outer(offset, middle) / (middle @ middle or 1)
    noise = seen
    for _ in range(4):
        logarithm = fit @ np.log(np.maximum(noise / ramp, 1e-12)[_MIDDLE_RINGS])
        model = ramp * np.exp(logarithm.clip(max=50))
        noise = np.maximum(seen - max(seen[1] - model[1], 0) * anatomy, 0)
    below = slice(_MIDDLE_RINGS.start)
    noise[below] = np.minimum(model, seen * np.where(np.arange(len(seen)) < 2, low_excess, 1))[
        below
    ]
    return noise
