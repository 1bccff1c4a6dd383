"""Measures that need no clean image, and noise that ctqfm's own simulator did not make."""

import numpy as np
from scipy.ndimage import gaussian_filter, minimum_filter, uniform_filter

PATCH, PATCHES = 24, 10


def lesion_places(hu, pixel_mm, rng, most=12):
    """Each pixel's mm from the nearest of some centres, 25 mm apart in tissue of 0 to 200 HU."""
    smooth = gaussian_filter(hu, 2)
    room = minimum_filter((smooth > 0) & (smooth < 200), round(15 / pixel_mm))
    rows, columns = np.indices(smooth.shape)
    nearest_mm = np.full(smooth.shape, np.inf)
    for _ in range(most):
        if room.any():
            row, column = rng.choice(np.argwhere(room)) + rng.uniform(-0.5, 0.5, 2)
            nearest_mm = np.minimum(nearest_mm, np.hypot(rows - row, columns - column) * pixel_mm)
            room &= nearest_mm > 25
    return nearest_mm


def texture_change(before, after, guide):
    """The share of the noise that was removed, and the fall of its spectrum's mean frequency.

    Both are measured in the flattest soft tissue of `guide`, so what anatomy is there counts as
    noise that was left.
    """
    boxes = _flattest(guide)
    old, new = (
        _level_and_frequency(np.stack([hu[box] for box in boxes])) for hu in (before, after)
    )
    return 1 - np.divide(new, old)


def flat_noise(guides):
    """A function from a stack to its noise in the flattest soft tissue of `guides`."""
    boxes = [(index, *box) for index, guide in enumerate(guides) for box in _flattest(guide)]
    return lambda hu: _level_and_frequency(np.stack([hu[box] for box in boxes]))[0]


def _flattest(guide):
    smooth = gaussian_filter(guide, 2.5)
    spread = uniform_filter(smooth**2, PATCH) - uniform_filter(smooth, PATCH) ** 2
    spread[(smooth < -150) | (smooth > 200)] = np.inf
    spread = np.pad(spread[PATCH:-PATCH, PATCH:-PATCH], PATCH, constant_values=np.inf)
    boxes, apart = [], PATCH * 3 // 4
    for _ in range(PATCHES):
        row, column = np.unravel_index(spread.argmin(), spread.shape)
        boxes.append(
            np.s_[row - PATCH // 2 : row + PATCH // 2, column - PATCH // 2 : column + PATCH // 2]
        )
        spread[row - apart : row + apart, column - apart : column + apart] = np.inf
    return boxes


def _level_and_frequency(patches):
    patches = patches - patches.mean((1, 2), keepdims=True)
    power = np.square(np.abs(np.fft.fft2(patches))).mean(0)
    ring = np.rint(np.hypot(*np.meshgrid(*[np.fft.fftfreq(PATCH, 1 / PATCH)] * 2)))
    rings = np.arange(1, PATCH // 2 + 1)
    return patches.std(), np.average(rings, weights=[power[ring == each].mean() for each in rings])


def coloured_noise(shape, pixel_mm, cutoff_per_mm, correlation, rng):
    """Unit noise for a run: a ramp under a Hann window, with adjacent slices correlated."""
    count, rows, columns = shape
    per_mm = np.hypot(np.fft.fftfreq(rows, pixel_mm)[:, None], np.fft.rfftfreq(columns, pixel_mm))
    gain = np.sqrt(per_mm) * np.cos(np.pi / 2 * np.minimum(per_mm / cutoff_per_mm, 1)) ** 2
    fields = np.fft.irfft2(np.fft.rfft2(rng.normal(size=shape)) * gain, (rows, columns))
    lags = np.subtract.outer(np.arange(count), np.arange(count))
    mixing = np.linalg.cholesky(correlation ** (lags**2.0) + 1e-6 * np.eye(count))
    return np.tensordot(mixing, fields / fields.std(), 1).astype(np.float32)
