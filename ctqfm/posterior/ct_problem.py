"""A sinogram as a problem for the prior: in its units, on a grid that holds the whole object."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.physics import Geometry, Projector
from ctqfm.physics.preconditioner import ray_preconditioner
from ctqfm.physics.shadow import air_level, find_shadow, ray_noise
from ctqfm.physics.truncation import extended
from ctqfm.posterior.measurement import Measurement
from ctqfm.posterior.trial import Trials
from ctqfm.units import MAX_SIDE

# No scanner's rays are exactly the projector's. So none is trusted beyond this share of one pixel
# of the object, nor, if the noise is not stated, beyond this share of its own value.
_GRID_ERROR, _MODEL_ERROR = 0.15, 0.006
_GUESS_ERROR = 0.02  # of the darkest ray, for those made up past the detector's ends
_JOINED_PIXELS = 2.0  # more is faster, and blurs the rim of the image
_DENSITY_SIDE = 96


@dataclass(frozen=True)
class CtProblem:
    """Lengths are in pixels and attenuation is over `density`, so neither one's unit matters.

    Attributes:
        projector: onto the grid that is solved for. It may be wider than the `wanted` one.
        density: the attenuation per mm that the prior calls water.
    """

    data: Tensor
    variance: Tensor
    projector: Projector
    density: float
    pixel_mm: float
    wanted: Projector

    @classmethod
    def measured(cls, data: Tensor, sigma: Tensor | None, wanted: Projector) -> "CtProblem":
        """For an unknown object. With no `sigma` for each ray, the noise is estimated."""
        values = data.cpu().numpy()
        values = values - air_level(values)
        if sigma is None:
            noise = np.hypot(ray_noise(values), _MODEL_ERROR * values)
        else:
            noise = sigma.expand(data.shape).cpu().numpy()
        values, geometry, known = extended(values, wanted.geometry)
        sigmas = np.full_like(values, _GUESS_ERROR * values.max())
        sigmas[:, known] = noise
        data, sigma = (torch.from_numpy(each).to(data.device) for each in (values, sigmas))
        projector, density = _holding(values, geometry, wanted), _density(values, geometry)
        return cls.of(data, sigma, projector, density, wanted)

    @classmethod
    def of(
        cls, data: Tensor, sigma: Tensor, projector: Projector, density: float, wanted: Projector
    ) -> "CtProblem":
        mm = min(projector.pixel_mm)
        sizes = np.divide(projector.pixel_mm, mm).tolist()
        in_pixels = Projector(projector.geometry.in_units_of(mm), projector.shape, sizes)
        variance = (sigma / (density * mm)).square().expand(data.shape)
        return cls(data / (density * mm), variance, in_pixels, density, mm, wanted)

    def denser(self, factor: float) -> "CtProblem":
        """The same problem, with `factor` times the attenuation taken for water."""
        data, variance = self.data / factor, self.variance / factor**2
        return replace(self, data=data, variance=variance, density=self.density * factor)

    def measurement(self, coarser: int = 1) -> Measurement:
        """Of an image with `coarser` times the pixel size. Rays finer than that are joined."""
        shape = [math.ceil(side / coarser) for side in self.projector.shape]
        sizes = np.multiply(self.projector.pixel_mm, self.projector.shape) / shape / coarser
        geometry = self.projector.geometry.in_units_of(coarser)
        factor = min(max(int(1.25 / geometry.ray_mm), 1), geometry.columns // 2)
        geometry, views = _with_views_joined(geometry.binned(factor), max(shape) / 2)
        projector = Projector(geometry, shape, sizes.tolist())
        data, variance = (
            F.avg_pool2d(each[None], (views, factor))[0] for each in (self.data, self.variance)
        )
        data, variance = data / coarser, variance / (views * factor * coarser**2) + _GRID_ERROR**2
        precondition = ray_preconditioner(projector)
        return Measurement(
            projector.forward, projector.transpose, data, variance, preconditioner=precondition
        )

    def attenuation(self, image: Tensor) -> Tensor:
        """A solution as attenuation per mm on the wanted grid."""
        (rows, columns), wanted = image.shape, self.wanted
        if math.isclose(self.pixel_mm, min(wanted.pixel_mm)):
            top, left = (rows - wanted.shape[0]) // 2, (columns - wanted.shape[1]) // 2
            return self.density * image[top : rows - top, left : columns - left]
        whole_mm = np.multiply(self.projector.pixel_mm, image.shape) * self.pixel_mm
        down, across = np.multiply(wanted.pixel_mm, wanted.shape) / whole_mm
        zoom = image.new_tensor([[[across, 0, 0], [0, down, 0]]])
        grid = F.affine_grid(zoom, [1, 1, *wanted.shape], align_corners=False)
        return self.density * F.grid_sample(image[None, None], grid, align_corners=False)[0, 0]


def _with_views_joined(geometry: Geometry, radius: float) -> tuple[Geometry, int]:
    """Each run of views over which a point `radius` pixels out barely moves, as one view."""
    angles = geometry.angles
    step = np.abs(np.diff(angles)).max(initial=1e-9)
    count = min(int(_JOINED_PIXELS / (step * radius)), geometry.views // 8)
    if count < 2:
        return geometry, 1
    means = angles[: len(angles) // count * count].reshape(-1, count).mean(1)
    return replace(geometry, views=len(means), angles_degrees=tuple(np.degrees(means))), count


def _density(sinogram: np.ndarray, geometry: Geometry) -> float:
    """Half of the object's mass is denser than this, in a coarse image. In a patient: water."""
    image = Trials(sinogram, geometry, _DENSITY_SIDE).run(geometry).image.flatten().sort().values
    mass = image.cumsum(0)
    typical = float(image[torch.searchsorted(mass, mass[-1] / 2)])
    return max(typical, 1e-9) / geometry.ray_mm


def _holding(sinogram: np.ndarray, geometry: Geometry, wanted: Projector) -> Projector:
    """The wanted grid, grown if need be until it holds all that casts a shadow."""
    projector, (start, stop, _) = wanted.with_geometry(geometry), find_shadow(sinogram)
    sides_mm = np.multiply(wanted.shape, wanted.pixel_mm)
    angles = geometry.angles[:, None] - geometry.fan_angles[start:stop]
    reach_mm = (sides_mm[0] * np.abs(np.sin(angles)) + sides_mm[1] * np.abs(np.cos(angles))) / 2
    distances_mm = np.abs(geometry.distances_mm[start:stop])
    beside = sinogram[:, start:stop][distances_mm > reach_mm + geometry.ray_mm]
    if not (beside > 0.04 * sinogram.max() + 5 * float(np.median(ray_noise(sinogram)))).any():
        return projector
    width_mm = 2 * min(1.02 * distances_mm.max(), 0.69 * geometry.trajectory.source_mm)
    # A close-up of a large object is solved with pixels no finer than its rays.
    most = min(max(2 * max(wanted.shape), geometry.columns), MAX_SIDE)
    if width_mm / min(wanted.pixel_mm) > most:
        return Projector(geometry, (most, most), width_mm / most)
    margins = np.floor((width_mm - sides_mm).clip(0) / wanted.pixel_mm / 2).astype(int)
    return Projector(geometry, (wanted.shape + 2 * margins).tolist(), wanted.pixel_mm)
