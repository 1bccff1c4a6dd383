"""How denoising adapts to the noise's level and grain, and to the spacing of the slices.

A table is a row of arguments and a row of values, and is linear in between.
"""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

_SOFT_PER_MM = 0.25  # grain that is finer than this shows less, and counts for less

# By the spacing in mm. Farther apart, the neighbours' mean would dim a 6 mm lesion.
_THINNESS = ((1.25, 2.5), (1.0, 0.0))

# These are by the noise in HU, as a soft kernel would give it.
# The usual share of heavy noise would be more than a routine scan has, and would show as specks.
_POWER = ((60.0, 80.0, 100.0), (1.0, 1.5, 2.2))
# Told the truth, the network would keep the highest peaks of such noise as calcifications.
_CAUTION = ((60.0, 100.0), (1.0, 1.25))
# A wider band keeps faint lesions, until the noise hides them anyway and the band only adds specks.
_SPARED_PER_MM = ((41.0, 48.0, 64.0, 75.0, 80.0, 95.0), (0.0, 0.095, 0.095, 0.125, 0.125, 0.0))
_THIN_SPARED_PER_MM = ((60.0, 75.0, 80.0, 95.0), (0.0, 0.11, 0.11, 0.0))

# The tilt over the share that is left. More makes the grain finer, and lowers PSNR.
_TILT = 0.36
# In units of the noise's mean frequency, where the gain starts to fall, passes 1, and levels off.
_TILT_FROM, _TILT_PIVOT, _TILT_TO = 0.9, 1.35, 1.9


@dataclass(frozen=True)
class Adjustment:
    """The settings for one slice.

    Attributes:
        left: the share of the noise that is left.
        caution: the factor by which the noise is overstated to the network.
        spared_per_mm: the least band that is left alone.
        thinness: as in `Remainder`.
        tilt: the fall of `gain` from coarse noise to fine.
        per_mm: the noise's mean frequency.
    """

    left: float
    caution: float
    spared_per_mm: float
    thinness: float
    tilt: float
    per_mm: float

    @classmethod
    def of(
        cls, strength: float, sigma_hu: float, per_mm: float, spacing_mm: float | None
    ) -> "Adjustment":
        """`spacing_mm` is None for a slice without neighbours."""
        level_hu = sigma_hu * min(_SOFT_PER_MM / per_mm, 1)
        power, caution, thick, thin = (
            float(np.interp(level_hu, *table))
            for table in (_POWER, _CAUTION, _SPARED_PER_MM, _THIN_SPARED_PER_MM)
        )
        thinness = float(np.interp(spacing_mm, *_THINNESS)) if spacing_mm else 0.0
        left = (1 - strength) ** power
        return cls(
            left,
            caution,
            thick + thinness * (thin - thick),
            thinness,
            # In a thin run the network keeps less coarse noise, so there is less to offset.
            _TILT * min(left, 1 - left) * (1 - thinness),
            per_mm,
        )

    def gain(self, per_mm: Tensor) -> Tensor:
        """A factor on what is removed, at each of these frequencies.

        To keep faint lesions the network keeps the coarsest noise. Removing a little more of the
        middle frequencies, and less of the highest, brings the grain back toward the scanner's.
        """
        slope = self.tilt / (_TILT_TO - _TILT_FROM)
        relative = (per_mm / self.per_mm).clamp_(_TILT_FROM, _TILT_TO)
        return relative.mul_(-slope).add_(1 + slope * _TILT_PIVOT)
