"""The Poisson-aware estimator: the level, map and spectrum of one CT slice's noise.

Photon statistics give the map's shape. The flattest patches give the spectrum. The upper half of
that spectrum, where anatomy is weakest, gives the level, and corrects the shape where the slice
is not a whole axial one.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.errors import InputError
from ctqfm.filters import gaussian, resize
from ctqfm.noise.beam import Beam, shrink, variance_shape
from ctqfm.noise.patches import Patches, measure_patches
from ctqfm.noise.spectrum import Spectrum, without_anatomy
from ctqfm.slices import Array, Image, PixelSize, Slice, each_slice
from ctqfm.units import SOFT_TISSUE_HU

_OBJECT_HU = -950.0
_ENOUGH_PATCHES = 16
_FLATTEST_SHARE = 0.15
_LOW, _REST = slice(2), slice(2, None)  # rings: anatomy is judged in the first, noise in the rest
_MOST_ANATOMY_HU = 15.0
_CORRECTION_MM = 25.0
_TRUST_IN_SHAPE = 0.03  # the density of flat patches at which they and the physics count equally


@dataclass(frozen=True, eq=False)
class NoiseEstimate:
    """The noise in one slice.

    Attributes:
        sigma_hu: the map's RMS over soft tissue, or over the object where there is none. It is
            0 for a slice that shows no noise.
        relative: `(rows, columns)`, the local standard deviation over `sigma_hu`.
        doubt: from 0 to 1, how far the spectrum falls as fine anatomy's does, where noise's rises.
    """

    sigma_hu: float
    relative: Tensor
    spectrum: Spectrum
    doubt: float = 0.0

    @property
    def certain_hu(self) -> float:
        """`sigma_hu` less what may be anatomy, as in a clean or an already denoised image."""
        anatomy_hu = min(self.sigma_hu, _MOST_ANATOMY_HU)
        return math.sqrt(self.sigma_hu**2 - self.doubt * anatomy_hu**2)

    @property
    def map_hu(self) -> Tensor:
        """The local standard deviation."""
        return self.sigma_hu * self.relative


def estimate_noise(
    hu: Array, pixel_mm: PixelSize, *, padding: Array | None = None
) -> NoiseEstimate:
    """Estimate the noise of one `(rows, columns)` slice in HU, from that slice alone."""
    if hu.ndim != 2:
        raise InputError(f"estimate_noise takes one (rows, columns) slice, not {tuple(hu.shape)}")
    return estimate_slice(next(each_slice(hu, pixel_mm, padding)))


def estimate_slice(image: Slice) -> NoiseEstimate:
    patches = measure_patches(image.hu, image.pixel_mm)
    small, small_mm = shrink(image.hu, image.pixel_mm)
    physics = variance_shape(small, small_mm, Beam())
    shape = resize(physics / physics.mean(), patches.mean_hu.shape).cpu().numpy()
    measured = _measure(patches, shape)
    variance, power, doubt = measured or (shape, np.ones_like(patches.per_mm), 0.0)
    sigma = torch.from_numpy(variance).to(image.hu).sqrt()
    sigma_hu = tissue_rms(sigma, image.hu)
    spectrum = Spectrum(np.r_[0, patches.per_mm], np.r_[power[0] / 3, power])
    relative = resize(sigma / sigma_hu, image.hu.shape)
    return NoiseEstimate(sigma_hu if measured else 0.0, relative, spectrum, doubt)


def tissue_rms(values: Tensor, hu: Tensor) -> float:
    """A smooth map's RMS over soft tissue, or the object if there is next to none, or all."""
    smooth = F.avg_pool2d(hu[None], 4)[0]
    squares = resize(values, smooth.shape).square()
    for region in (_is_soft(smooth), smooth > _OBJECT_HU):
        if (count := region.count_nonzero()) > 0.01 * region.numel():
            return float(((squares * region).sum() / count).sqrt())
    return float(squares.mean().sqrt())


def _is_soft(hu: Image) -> Image:
    return (hu > SOFT_TISSUE_HU[0]) & (hu < SOFT_TISSUE_HU[1])


def _measure(patches: Patches, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray, float] | None:
    """The noise's variance by patch, its power by ring and the doubt, or None for no noise."""
    usable = _usable(patches)
    if not usable.any():
        return None
    power = patches.power / shape[..., None]
    seen = _flattest_mean(power[usable], patches.share)
    noise = without_anatomy(seen, patches.per_mm)
    variance = noise @ patches.share
    if not variance > 1e-6:
        return None
    # The fall is under 1.6 in nine real scans of ten, and above 2.3 after denoising.
    doubt = float(np.interp(seen[1] / seen[3:6].max(), [1.6, 3.2], [0, 1]))
    return variance * shape * _correction(power, usable, seen, patches), noise, doubt


def _usable(patches: Patches) -> np.ndarray:
    """The patches to measure in: soft tissue where there is enough, else the object, else all."""
    everywhere = np.ones_like(patches.level, bool)
    enough = max(_ENOUGH_PATCHES, 0.03 * everywhere.size)
    regions = (_is_soft(patches.mean_hu), patches.mean_hu > _OBJECT_HU)
    region = next((region for region in regions if region.sum() >= enough), everywhere)
    varying = region & (patches.level < 0.3)
    # Where most of the region is level, this is a noise-free phantom and what varies is edges.
    return varying & (varying.sum() > 0.3 * region.sum())


def _flattest_mean(power: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The mean of the flattest of `(patches, rings)`.

    Choosing by the low rings alone leaves the noise in the others unbiased.
    """
    count = max(round(_FLATTEST_SHARE * len(power)), _ENOUGH_PATCHES)
    low = power[:, _LOW] @ share[_LOW]
    order = np.argsort(low, kind="stable")[:count]
    # Where flat patches are scarce, fewer are better than ones that hold edges.
    flat = power[order[low[order] <= 4 * np.median(low[order[:_ENOUGH_PATCHES]])]]
    rest = flat[:, _REST] @ share[_REST]
    return flat[rest <= 2.5 * np.median(rest)].mean(0, dtype=float)


def _correction(
    power: np.ndarray, usable: np.ndarray, seen: np.ndarray, patches: Patches
) -> np.ndarray:
    """A smooth map of the high frequencies' power over that of the flattest patches."""
    variance = np.cumsum((seen * patches.share)[_REST])
    high = slice(_REST.start + int(np.searchsorted(variance, variance[-1] / 2)), None)
    ratio, structure = (
        power[..., rings] @ patches.share[rings] / (seen[rings] @ patches.share[rings] + 1e-12)
        for rings in (high, _LOW)
    )
    # A patch counts if its low rings hold little more than its own noise would give them.
    weight = usable * (ratio < 6) / (1 + (structure / (4 * ratio + 1e-9)) ** 4)
    overall = (weight * ratio).sum() / weight.sum()
    blur = (_CORRECTION_MM / patches.step_mm[0], _CORRECTION_MM / patches.step_mm[1])
    total, mass = gaussian(torch.tensor(np.stack([weight * ratio, weight])).float(), blur).numpy()
    return (total + _TRUST_IN_SHAPE * overall) / (mass + _TRUST_IN_SHAPE)
