"""What k-space tells of itself: its axes, its echo, its fully sampled centre and its noise."""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.errors import InputError
from ctqfm.physics.mri import to_image
from ctqfm.units import MIN_SIDE

# In 25 samples of noise the power stays under 2.5 times its mean. An echo's is hundreds of times.
_LEAST_ECHO = 3.0
_EDGE_SHARE = 1 / 16  # an echo nearer an end than this is that of a transform left unshifted
# A wider centre gives a finer phase, which in a noisy scan is mostly noise.
_WIDEST_CENTRE = 48


def standard_order(values: np.ndarray) -> np.ndarray:
    """Two to four axes as `(slices, coils, rows, columns)`, wherever rows and columns were.

    They are the adjacent axes along which the power has the sharpest peak. If they come first, as
    in MATLAB, coils and then slices follow them.
    """
    if values.ndim == 2:
        return values[None, None]
    power = np.stack([_profiles(part) for part in values])
    splits = np.cumsum(values.shape[1:-1])
    profiles = [power[:, : splits[0]].sum(1), *np.split(power.sum(0), splits)]
    # The ends are left out, because compressed coils have their strongest first.
    peaks = [
        each[len(each) // 8 :].max() / each.mean() if len(each) >= MIN_SIDE and each.any() else 0
        for each in profiles
    ]
    pairs = np.minimum(peaks[:-1], peaks[1:])
    # Noise has no peak at all, so another order must be clearly better than the usual one.
    first = int(pairs.argmax()) if pairs.max() > 2 * max(pairs[-1], 1) or not pairs[-1] else -2
    first = first % values.ndim if pairs.any() else values.ndim - 2
    moved = np.moveaxis(values, (first, first + 1), (-2, -1))
    if values.ndim == 3:
        return moved[None]
    return moved.swapaxes(0, 1) if first == 0 else moved


def _profiles(values: np.ndarray) -> np.ndarray:
    """The power at each index of each axis, end to end."""
    power, axes = np.square(np.abs(values), dtype=float), set(range(values.ndim))
    return np.concatenate([power.sum(tuple(axes - {axis})) for axis in sorted(axes)])


def magnitude(coils: Tensor) -> Tensor:
    """The root sum of squares over the first axis."""
    return (coils.real.square() + coils.imag.square()).sum(0).sqrt()


@dataclass(frozen=True)
class Centre:
    """Where the echo is, and the rectangle around it in which every sample is measured."""

    echo: tuple[int, int]
    rows: slice
    columns: slice

    @classmethod
    def of(cls, kspace: Tensor, mask: Tensor) -> "Centre | None":
        """None if `(coils, rows, columns)` k-space holds nothing but noise."""
        power = magnitude(kspace).square()
        around = F.avg_pool2d(power[None], 5, 1, 2)[0]
        if around.max() < _LEAST_ECHO * power[mask].mean():
            return None
        echo = divmod(int((power * around).argmax()), power.shape[1])
        if any(min(at, n - at) < _EDGE_SHARE * n for at, n in zip(echo, power.shape, strict=True)):
            raise InputError(
                "k-space is not centred: its strongest sample is at the edge, as after an FFT "
                "with no fftshift, or as in an image"
            )
        return cls(echo, *_measured_around(echo, mask.cpu().numpy()))

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start

    def blurred(self, kspace: Tensor, least_radius: int = 1) -> Tensor:
        """The coils' images under a Hann window on the echo that ends with the rectangle."""
        windows = []
        for at, part, size in zip(
            self.echo, (self.rows, self.columns), kspace.shape[-2:], strict=True
        ):
            radius = max(min(at - part.start + 1, part.stop - at), least_radius) + 0.5
            distance = (torch.arange(size, device=kspace.device) - at) / radius
            windows.append((1 + torch.cos(math.pi * distance.clamp(-1, 1))) / 2)
        return to_image(kspace * (windows[0][:, None] * windows[1]))


def _measured_around(echo: tuple[int, int], mask: np.ndarray) -> tuple[slice, slice]:
    """Each side moves out in turn, for as long as it meets no more than a stray zero."""
    bounds = [[at, at + 1] for at in echo]
    for _ in range(_WIDEST_CENTRE):
        for axis, lines in enumerate((mask, mask.T)):
            own, across = bounds[axis], slice(*bounds[1 - axis])
            for end, step in enumerate((-1, 1)):
                line = own[end] + min(step, 0)
                has_room = own[1] - own[0] < min(_WIDEST_CENTRE, max(len(lines) // 2, MIN_SIDE))
                if has_room and 0 <= line < len(lines) and lines[line, across].mean() > 0.9:
                    own[end] += step
    return slice(*bounds[0]), slice(*bounds[1])


def outermost(kspace: Tensor, mask: Tensor, echo: tuple[int, int]) -> Tensor:
    """`(coils, samples)`: the tenth that lies farthest from the echo, which is mostly noise."""
    rows, columns = (
        (torch.arange(size, device=mask.device) - at) / size
        for size, at in zip(mask.shape, echo, strict=True)
    )
    radius = torch.hypot(rows[:, None], columns) * mask
    return kspace.flatten(1)[:, radius.flatten().topk(math.ceil(int(mask.sum()) / 10)).indices]


def has_swapped_quadrants(image: Tensor) -> bool:
    """Whether a blurred magnitude is far brighter where its edges meet than through its middle."""

    def middle(plane: Tensor) -> tuple[Tensor, Tensor]:
        """The mean of the middle rows and columns, and that of where they cross."""
        rows, columns = (slice(15 * n // 32, n - 15 * n // 32) for n in plane.shape)
        return (plane[rows].mean() + plane[:, columns].mean()) / 2, plane[rows, columns].mean()

    (lines, crossing), (edges, corners) = middle(image), middle(torch.fft.fftshift(image))
    # Surface coils dim the middle of a sound image, but not by so much.
    return bool(lines < 0.8 * edges and crossing < 0.4 * corners and corners > 0.1 * image.max())
