"""The Poisson-aware estimator: the level, map and spectrum of one CT slice's noise.

Photon statistics give the map's shape. The flattest patches give the spectrum. The upper half of
that spectrum, where anatomy is weakest, gives the level, and corrects the shape where the slice
is not a whole axial one.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ctqfm.devices import plain_torch
from ctqfm.filters import gaussian, halved, resize
from ctqfm.noise.beam import Beam, shrink, variance_shape
from ctqfm.noise.grain import enlargement, noise_per_mm, patch_mm
from ctqfm.noise.patches import Patches, measure_patches
from ctqfm.noise.spectrum import Spectrum, without_anatomy
from ctqfm.padding import find_fill
from ctqfm.series import as_slice
from ctqfm.slices import Array, Image, PixelSize, Slice
from ctqfm.units import AIR_HU, SOFT_TISSUE_HU

_OBJECT_HU = -950.0
_COARSEST_PIXEL_MM = 1.5  # more would make the body in a usual matrix wider than any patient
_ENOUGH_PATCHES = 16  # fewer give a spectrum too rough to split into noise and anatomy
_FLATTEST_SHARE = 0.15  # more lets anatomy in; less leaves too few patches in a head or a limb
_LOW, _REST = slice(2), slice(2, None)  # rings: anatomy is judged in the first, noise in the rest
_CHOSEN_WEAK = 1.3  # at the least, how much choosing by the low rings understates their noise
_MOST_LEVEL = 0.3  # a patch with more equal pixels than this share has lost noise to clipping
# The spectrum's fall from the second ring to the middle ones, from no doubt to full doubt. It is
# under 1.6 in nine real scans of ten, and above 2.3 after denoising.
_DOUBTFUL_FALL = (1.6, 3.2)
_SMOOTH_FALL = 100.0  # from the lowest rings. Past it, even the flattest patches hold only slopes.
# By the estimate, the most of it that may be anatomy. Fine anatomy has read as up to 15 HU. Under
# 3 HU, a head's iterative reconstruction falls as steeply, and a mistake can do little harm.
_MOST_ANATOMY_HU = ((0.0, 3.0, 6.0, 15.0), (0.0, 0.6, 6.0, 15.0))
_CORRECTION_PATCHES = 2.8  # the blur of the map's correction; less follows single patches' luck
_TRUST_IN_SHAPE = 0.03  # the density of flat patches at which they and the physics count equally
# A patch holds an edge if its fine power is this many times the flattest patches', or its coarse
# power this many times what its own fine power leads one to expect.
_EDGE_FINE, _EDGE_COARSE = 6.0, 4.0
_MOST_CHANCE = 2.5  # times the median: noise alone seldom gives a flat patch more fine power
_LEAST_SHARE = 0.03  # of the patches; a smaller region would not speak for the slice
_MOST_WIDENING = 1.2  # of the variance, from all edge-free patches; any more would be anatomy


@dataclass(frozen=True, eq=False)
class NoiseEstimate:
    """The noise in one slice.

    Attributes:
        sigma_hu: the map's RMS over soft tissue, or over the object where there is none. It is
            0 for a slice that shows no noise.
        coarse: the local standard deviation over `sigma_hu`, on a coarse grid.
        shape: the slice's.
        doubt: from 0 to 1, how far the spectrum falls as fine anatomy's does, where noise's rises.
        enlargement: the factor on the pixel size that gives the noise a clinical scan's grain.
        fill: the mask of what was painted over with one value, and so has no noise, if any was.
    """

    sigma_hu: float
    coarse: Tensor
    shape: torch.Size
    spectrum: Spectrum
    doubt: float = 0.0
    enlargement: float = 1.0
    fill: Tensor | None = None

    @property
    def certain_hu(self) -> float:
        """`sigma_hu` less what may be anatomy, as in a clean or an already denoised image."""
        anatomy_hu = float(np.interp(self.sigma_hu, *_MOST_ANATOMY_HU))
        return math.sqrt(self.sigma_hu**2 - self.doubt * anatomy_hu**2)

    @property
    def relative(self) -> Tensor:
        """`coarse` at every pixel."""
        return resize(self.coarse, self.shape)

    @property
    def map_hu(self) -> Tensor:
        """The local standard deviation."""
        local = resize(self.sigma_hu * self.coarse, self.shape)
        return local if self.fill is None else local.masked_fill_(self.fill, 0)


@plain_torch()
def estimate_noise(
    hu: Array, pixel_mm: PixelSize, *, padding: Array | None = None
) -> NoiseEstimate:
    """Estimate the noise of one `(rows, columns)` slice in HU, from that slice alone."""
    return estimate_slice(as_slice(hu, pixel_mm, padding))


def estimate_slice(image: Slice) -> NoiseEstimate:
    fill = find_fill(image.hu, image.padding)
    body = image.hu if fill is None else image.hu.masked_fill(fill, AIR_HU)
    per_mm = noise_per_mm(body.cpu().numpy(), image.pixel_mm)
    factor = min(enlargement(per_mm), _COARSEST_PIXEL_MM / min(image.pixel_mm))
    pixel_mm = (factor * image.pixel_mm[0], factor * image.pixel_mm[1])
    patches = measure_patches(image.hu, pixel_mm, patch_mm(per_mm / factor), fill)
    physics = variance_shape(*shrink(body, pixel_mm), Beam())
    shape = resize(physics / physics.mean(), patches.mean_hu.shape).cpu().numpy()
    measured = _measure(patches, shape)
    variance, power, doubt = measured or (shape, np.ones_like(patches.per_mm), 0.0)
    sigma = torch.from_numpy(variance).to(image.hu).sqrt()
    sigma_hu = tissue_rms(sigma, body)
    spectrum = Spectrum(factor * np.r_[0, patches.per_mm], np.r_[power[0] / 3, power])
    level_hu = sigma_hu if measured else 0.0
    return NoiseEstimate(level_hu, sigma / sigma_hu, image.hu.shape, spectrum, doubt, factor, fill)


def tissue_rms(values: Tensor, hu: Tensor) -> float:
    """A smooth map's RMS over soft tissue, or the object if there is next to none, or all."""
    smooth = halved(halved(hu))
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
    noise = without_anatomy(seen, patches.per_mm, _CHOSEN_WEAK)
    variance = noise @ patches.share
    if not variance > 1e-6 or seen[_LOW].max() > _SMOOTH_FALL * seen[3:6].max():
        return None
    doubt = float(np.interp(seen[1] / seen[3:6].max(), _DOUBTFUL_FALL, [0, 1]))
    correction, weight = _correction(power, usable, seen, patches)
    # The flattest patches lie where the noise is finest. Toward the edge of the field, and along
    # streaks, the same fine power comes with more of the coarse.
    overall = np.tensordot(weight / correction, power, 2) / weight.sum()
    widening = without_anatomy(overall, patches.per_mm) @ patches.share / variance
    return variance * np.clip(widening, 1, _MOST_WIDENING) * shape * correction, noise, doubt


def _usable(patches: Patches) -> np.ndarray:
    """The patches to measure in: soft tissue where there is enough, else the object, else all."""
    everywhere = ~patches.filled
    enough = max(_ENOUGH_PATCHES, _LEAST_SHARE * everywhere.sum())
    regions = (everywhere & _is_soft(patches.mean_hu), everywhere & (patches.mean_hu > _OBJECT_HU))
    region = next((region for region in regions if region.sum() >= enough), everywhere)
    varying = region & (patches.level < _MOST_LEVEL)
    # Where most of the region is level, this is a noise-free phantom and what varies is edges.
    # With a fill set aside, a little is enough: noisy tissue is nowhere wholly level.
    still_level = (region & (patches.level == 1) & _is_soft(patches.mean_hu)).sum()
    is_phantom = patches.filled.any() and still_level > 0.02 * region.sum()
    return varying & (varying.sum() > 0.3 * region.sum() and not is_phantom)


def _flattest_mean(power: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The mean of the flattest of `(patches, rings)`.

    Choosing by the low rings alone leaves the noise in the others unbiased.
    """
    count = max(round(_FLATTEST_SHARE * len(power)), _ENOUGH_PATCHES)
    low = power[:, _LOW] @ share[_LOW]
    order = np.argsort(low, kind="stable")[:count]
    # Where flat patches are scarce, fewer are better than ones that hold edges.
    flat = power[order[low[order] <= _EDGE_COARSE * np.median(low[order[:_ENOUGH_PATCHES]])]]
    rest = flat[:, _REST] @ share[_REST]
    return flat[rest <= _MOST_CHANCE * np.median(rest)].mean(0, dtype=float)


def _correction(
    power: np.ndarray, usable: np.ndarray, seen: np.ndarray, patches: Patches
) -> tuple[np.ndarray, np.ndarray]:
    """A smooth map of the fine power over that of the flattest patches, and each patch's weight."""
    variance = np.cumsum((seen * patches.share)[_REST])
    high = slice(_REST.start + int(np.searchsorted(variance, variance[-1] / 2)), None)
    ratio, structure = (
        power[..., rings] @ patches.share[rings] / (seen[rings] @ patches.share[rings] + 1e-12)
        for rings in (high, _LOW)
    )
    # A patch counts if its low rings hold little more than its own noise would give them.
    weight = usable * (ratio < _EDGE_FINE) / (1 + (structure / (_EDGE_COARSE * ratio + 1e-9)) ** 4)
    overall = (weight * ratio).sum() / weight.sum()
    blur = (_CORRECTION_PATCHES / patches.step[0], _CORRECTION_PATCHES / patches.step[1])
    total, mass = gaussian(torch.tensor(np.stack([weight * ratio, weight])).float(), blur).numpy()
    return (total + _TRUST_IN_SHAPE * overall) / (mass + _TRUST_IN_SHAPE), weight
