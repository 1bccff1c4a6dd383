"""PSNR, SSIM, RMSE and bias. The window alone can move PSNR by 18 dB, so each score names it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter
from skimage.metrics import structural_similarity

from ctqfm.defaults import DEFAULT_WINDOW, SCORE_COLUMNS, WINDOWS_HU
from ctqfm.errors import InputError, UsageError
from ctqfm.hounsfield import require_hu
from ctqfm.slices import Array, as_tensor, require_array
from ctqfm.units import MIN_SIDE, SOFT_TISSUE_HU
from ctqfm.workers import in_parallel


@dataclass(frozen=True)
class Window:
    """HU are clipped to [low, high] and mapped to [0, 1] before they are compared."""

    name: str
    low_hu: float
    high_hu: float

    @classmethod
    def named(cls, name: str) -> "Window":
        """A known window, or one written as `LOW,HIGH` in HU."""
        if name.lower() in WINDOWS_HU:
            return cls(name.lower(), *WINDOWS_HU[name.lower()])
        try:
            low, high = map(float, name.split(","))
        except ValueError:
            low = high = math.nan
        if not -1e6 < low < high < 1e6:
            raise UsageError(
                f"the window must be {', '.join(WINDOWS_HU)} or LOW,HIGH in HU, not {name!r}"
            )
        return cls("custom", low, high)

    def __str__(self) -> str:
        return f"{self.name}: [{self.low_hu:g}, {self.high_hu:g}] HU mapped to [0, 1]"

    @property
    def rmse_range_hu(self) -> tuple[float, float]:
        """ldct-benchmark takes RMSE from air to bone, whatever the window."""
        return (-1024, 1900) if self.name.startswith("ldct-") else (self.low_hu, self.high_hu)

    def apply(self, hu: np.ndarray) -> np.ndarray:
        return ((hu - self.low_hu) / (self.high_hu - self.low_hu)).clip(0, 1)


class FiniteMean:
    """A running mean that leaves out None, NaN and infinity, and is None if nothing else came."""

    def __init__(self, values: Iterable[float | None] = ()) -> None:
        self._total, self._count = 0.0, 0
        for value in values:
            self.add(value)

    def add(self, value: float | None) -> None:
        if value is not None and math.isfinite(value):
            self._total, self._count = self._total + value, self._count + 1

    @property
    def value(self) -> float | None:
        return self._total / self._count if self._count else None


@dataclass(frozen=True)
class Scores:
    """Means over slices.

    Attributes:
        psnr_db: infinite for equal slices, which a mean leaves out unless all are equal.
        rmse_hu: within the window's `rmse_range_hu`.
        bias_hu: test minus reference over the reference's soft tissue, with no window. It is
            NaN where there is no soft tissue.
    """

    window: Window
    psnr_db: float
    ssim: float
    rmse_hu: float
    bias_hu: float

    @classmethod
    def mean(cls, scores: Sequence["Scores"]) -> "Scores":
        columns = [[getattr(each, name) for each in scores] for name in SCORE_COLUMNS]
        means = ((FiniteMean(column).value, column[0]) for column in columns)
        return cls(scores[0].window, *(first if mean is None else mean for mean, first in means))


def soft_tissue(hu: np.ndarray) -> np.ndarray:
    """The pixels of a slice between -200 and 300 HU after a 2-pixel blur."""
    smooth = gaussian_filter(hu, 2)
    return (smooth > SOFT_TISSUE_HU[0]) & (smooth < SOFT_TISSUE_HU[1])


def evaluate(reference: Array, test: Array, window: Window | str = DEFAULT_WINDOW) -> Scores:
    """Score `(..., rows, columns)` in HU against a reference. SSIM is scikit-image's default."""
    window = Window.named(window) if isinstance(window, str) else window
    if not isinstance(window, Window):
        raise UsageError(f"the window must be a name or 'LOW,HIGH', not {window!r}")
    require_array(reference)
    require_array(test)
    shape = tuple(reference.shape)
    if shape != tuple(test.shape) or len(shape) < 2 or 0 in shape or min(shape[-2:]) < MIN_SIDE:
        raise InputError(f"cannot compare images of shapes {shape} and {tuple(test.shape)}")
    require_hu(reference)
    require_hu(test)
    scores = in_parallel(
        lambda i: score_slice(reference[i], test[i], window), np.ndindex(shape[:-2])
    )
    return Scores.mean(list(scores))


def score_slice(reference_hu: Array, test_hu: Array, window: Window) -> Scores:
    reference, test = (as_tensor(hu).cpu().numpy() for hu in (reference_hu, test_hu))
    difference = test - reference
    if not np.isfinite(difference).all():
        raise InputError("the image holds NaN or infinite values")
    first, second = window.apply(reference), window.apply(test)
    rms = math.sqrt(np.square(first - second).mean(dtype=float))
    clipped = [hu.clip(*window.rmse_range_hu) for hu in (reference, test)]
    tissue = soft_tissue(reference)
    return Scores(
        window,
        psnr_db=-20 * math.log10(rms) if rms else math.inf,
        ssim=float(structural_similarity(first, second, data_range=1)),
        rmse_hu=math.sqrt(np.square(clipped[0] - clipped[1]).mean(dtype=float)),
        bias_hu=float(difference[tissue].mean(dtype=float)) if tissue.any() else math.nan,
    )
