"""Scores against a reference. The window alone can move PSNR by 18 dB, so each score names it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter
from skimage.metrics import structural_similarity

from ctqfm.defaults import DEFAULT_WINDOW, PEAK_WINDOW, SCORE_COLUMNS, WINDOWS_HU
from ctqfm.errors import InputError, UsageError
from ctqfm.hounsfield import require_hu
from ctqfm.quality.fidelity import relative_detectability, visual_information_fidelity
from ctqfm.quality.intervals import Interval
from ctqfm.slices import Array, PixelSize, as_tensor, pixel_size, require_array
from ctqfm.units import MIN_SIDE, SOFT_TISSUE_HU
from ctqfm.workers import in_parallel

_AIR_TO_BONE_HU = (-1024.0, 1900.0)  # where ldct-benchmark takes RMSE and VIF, whatever the window


@dataclass(frozen=True)
class Window:
    """HU are clipped to [low, high] and mapped to [0, 1] before they are compared.

    The window `peak` is for any units. It divides by the reference's peak, and clips nothing.
    """

    name: str
    low_hu: float
    high_hu: float

    @classmethod
    def named(cls, name: str) -> "Window":
        """A known window, or one written as `LOW,HIGH` in HU."""
        if name.lower() in WINDOWS_HU:
            return cls(name.lower(), *WINDOWS_HU[name.lower()])
        if name.lower() == PEAK_WINDOW:
            return cls(PEAK_WINDOW, 0.0, math.inf)
        try:
            low, high = map(float, name.split(","))
        except ValueError:
            low = high = math.nan
        if not -1e6 < low < high < 1e6:
            raise UsageError(
                f"the window must be {', '.join(WINDOWS_HU)}, peak or LOW,HIGH, not {name!r}"
            )
        return cls("custom", low, high)

    def fitted(self, reference: Iterable[Array]) -> "Window":
        """With the peak of the reference's slices filled in, if it is the window `peak`."""
        if self.name != PEAK_WINDOW:
            return self
        peak = max(float(as_tensor(image).nan_to_num().abs().max()) for image in reference)
        return replace(self, high_hu=peak or 1.0)

    def __str__(self) -> str:
        if self.name == PEAK_WINDOW:
            return f"{self.name}: 0 and the reference's largest value mapped to 0 and 1"
        return f"{self.name}: [{self.low_hu:g}, {self.high_hu:g}] HU mapped to [0, 1]"

    @property
    def rmse_range_hu(self) -> tuple[float, float]:
        if self.name == PEAK_WINDOW:
            return -math.inf, math.inf
        return _AIR_TO_BONE_HU if self.name.startswith("ldct-") else (self.low_hu, self.high_hu)

    def apply(self, hu: np.ndarray) -> np.ndarray:
        scaled = (hu - self.low_hu) / (self.high_hu - self.low_hu)
        return scaled if self.name == PEAK_WINDOW else scaled.clip(0, 1)


class FiniteMean:
    """A running mean that leaves out None, NaN and infinity, and is None if nothing else came."""

    def __init__(self, values: Iterable[float | None] = ()) -> None:
        self._mean, self._squares, self._count = 0.0, 0.0, 0
        for value in values:
            self.add(value)

    def add(self, value: float | None) -> None:
        if value is not None and math.isfinite(value):
            self._count, step = self._count + 1, value - self._mean
            self._mean += step / self._count
            self._squares += step * (value - self._mean)

    @property
    def value(self) -> float | None:
        return self._mean if self._count else None

    @property
    def ends(self) -> tuple[float, float] | None:
        """Of its 95% interval, for independent values. It takes two."""
        if self._count < 2:
            return None
        error = math.sqrt(self._squares / (self._count - 1) / self._count)
        return Interval.around(self._mean, error, self._count)[1:]


@dataclass(frozen=True)
class Scores:
    """Means over slices.

    Attributes:
        psnr_db: infinite for equal slices, which a mean leaves out unless all are equal.
        rmse_hu: within the window's `rmse_range_hu`.
        bias_hu: test minus reference over the reference's soft tissue, with no window. It is
            NaN where there is no soft tissue. In other units than HU, it is over all pixels.
        vif: visual information fidelity, which is 1 for equal images and NaN under 41 pixels.
        detectability: d' of a faint lesion over that in the reference, for a test that was made
            from it. It is NaN without HU, a pixel size and soft tissue.
        intervals: by a score's name, the 95% interval of its mean, if there are several slices.
    """

    window: Window
    psnr_db: float
    ssim: float
    rmse_hu: float
    bias_hu: float
    vif: float = math.nan
    detectability: float = math.nan
    intervals: Mapping[str, tuple[float, float]] = field(default_factory=dict, hash=False)

    @classmethod
    def mean(cls, scores: Sequence["Scores"]) -> "Scores":
        means = {name: FiniteMean(getattr(each, name) for each in scores) for name in SCORE_COLUMNS}
        values: dict[str, Any] = {k: v.value for k, v in means.items() if v.value is not None}
        ends = {name: mean.ends for name, mean in means.items() if mean.ends}
        return replace(scores[0], **values, intervals=ends)


def soft_tissue(hu: np.ndarray) -> np.ndarray:
    """The pixels of a slice between -200 and 300 HU after a 2-pixel blur."""
    smooth = gaussian_filter(hu, 2)
    return (smooth > SOFT_TISSUE_HU[0]) & (smooth < SOFT_TISSUE_HU[1])


def evaluate(
    reference: Array,
    test: Array,
    window: Window | str = DEFAULT_WINDOW,
    *,
    pixel_mm: PixelSize | None = None,
) -> Scores:
    """Score `(..., rows, columns)` against a reference. SSIM is scikit-image's default.

    The images are in HU, unless the window is `peak`. `pixel_mm` is needed only for detectability.
    """
    window = Window.named(window) if isinstance(window, str) else window
    if not isinstance(window, Window):
        raise UsageError(f"the window must be a name or 'LOW,HIGH', not {window!r}")
    require_array(reference)
    require_array(test)
    shape = tuple(reference.shape)
    if shape != tuple(test.shape) or len(shape) < 2 or 0 in shape or min(shape[-2:]) < MIN_SIDE:
        raise InputError(f"cannot compare images of shapes {shape} and {tuple(test.shape)}")
    if is_hu := window.name != PEAK_WINDOW:
        try:
            require_hu(reference)
            require_hu(test)
        except InputError as error:
            raise InputError(f"{error}; for images that are not CT, use the window peak") from error
    places, size = list(np.ndindex(shape[:-2])), None if pixel_mm is None else pixel_size(pixel_mm)
    fitted = window.fitted(reference[i] for i in places)
    scores = in_parallel(lambda i: score_slice(reference[i], test[i], fitted, is_hu, size), places)
    return Scores.mean(list(scores))


def score_slice(
    reference_hu: Array,
    test_hu: Array,
    window: Window,
    is_hu: bool = True,
    pixel_mm: tuple[float, float] | None = None,
) -> Scores:
    """In other units than HU, VIF is of 255 grey levels across the window."""
    reference, test = (as_tensor(hu).cpu().numpy() for hu in (reference_hu, test_hu))
    difference = test - reference
    if not np.isfinite(difference).all():
        raise InputError("the image holds NaN or infinite values")
    first, second = window.apply(reference), window.apply(test)
    rms = math.sqrt(np.square(first - second).mean(dtype=float))
    clipped = [hu.clip(*window.rmse_range_hu) for hu in (reference, test)]
    tissue = soft_tissue(reference) if is_hu else np.ones(reference.shape, bool)
    seen = (
        [hu.clip(*_AIR_TO_BONE_HU) for hu in (reference, test)]
        if is_hu
        else [255 * first, 255 * second]
    )
    if window.name.startswith("ldct-"):
        seen.reverse()  # ldct-benchmark hands its images to VIF in this order
    size = math.sqrt(math.prod(pixel_mm)) if is_hu and pixel_mm else None
    return Scores(
        window,
        psnr_db=-20 * math.log10(rms) if rms else math.inf,
        ssim=float(structural_similarity(first, second, data_range=1)),
        rmse_hu=math.sqrt(np.square(clipped[0] - clipped[1]).mean(dtype=float)),
        bias_hu=float(difference[tissue].mean(dtype=float)) if tissue.any() else math.nan,
        vif=visual_information_fidelity(*seen),
        detectability=relative_detectability(reference, test, size) if size else math.nan,
    )
