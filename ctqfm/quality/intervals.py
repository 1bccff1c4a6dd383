"""Figures with their 95% intervals."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit


class Interval(NamedTuple):
    """A value and the ends of its 95% interval, which are NaN if one sample cannot tell them."""

    value: float
    low: float = math.nan
    high: float = math.nan

    @classmethod
    def around(cls, value: float, standard_error: float, samples: int) -> "Interval":
        """By Student's t."""
        half = float(stdtrit(samples - 1, 0.975)) * standard_error if samples > 1 else math.nan
        return cls(float(value), float(value - half), float(value + half))

    @classmethod
    def of_mean(cls, samples: Iterable[float]) -> "Interval":
        """For independent samples."""
        values = np.fromiter(samples, float)
        spread = values.std(ddof=1) if len(values) > 1 else math.nan
        return cls.around(values.mean(), spread / math.sqrt(len(values)), len(values))

    @classmethod
    def jackknifed(cls, figure: Callable[[int | None], float], groups: int) -> "Interval":
        """For any smooth `figure`, which is given the group of samples to leave out, or None."""
        others = [figure(group) for group in range(groups)] if groups > 1 else [math.nan]
        return cls.around(figure(None), float(np.std(others)) * math.sqrt(groups - 1), groups)

    def __format__(self, spec: str) -> str:
        if math.isnan(self.low):
            return format(self.value, spec)
        return "{:{spec}} ({:{spec}} to {:{spec}})".format(*self, spec=spec)
