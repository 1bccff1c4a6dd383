"""From measured k-space to the linear model that the sampler solves, and back to an image."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ctqfm.flow.prior import magnitude_scale
from ctqfm.physics.coils import coil_maps, coil_mixing, mixed, phased
from ctqfm.physics.kspace import Centre, magnitude, outermost
from ctqfm.physics.mri import Encoding, to_image, to_kspace
from ctqfm.posterior import tuned
from ctqfm.posterior.measurement import Measurement
from ctqfm.posterior.settings import Tuning

_LEAST_NOISE = 1e-3  # in the prior's units
# Given maps need no fully sampled centre, so the phase comes from plain SENSE under a window.
_SENSE_STEPS, _SENSE_RADIUS = 15, 12


@dataclass(frozen=True)
class CoilModel:
    """k-space in virtual coils, whose noise is white and whose image is in the prior's units.

    Attributes:
        unmixing: `(coils, virtual coils)`, back to the coils as measured.
        maps: `(sets, virtual coils, rows, columns)`, holding the image's smooth phase.
        noise_sigma: of each sample's real part.
    """

    kspace: Tensor
    mask: Tensor
    unmixing: Tensor
    maps: Tensor
    noise_sigma: float

    @classmethod
    def of(
        cls,
        kspace: Tensor,
        mask: Tensor,
        centre: Centre,
        maps: Tensor | None = None,
        calibration: tuple[Tensor, Centre] | None = None,
        noise_scan: Tensor | None = None,
        noise_sigma: float | None = None,
    ) -> "CoilModel":
        """Maps that are not given are found from the `calibration` scan, or else from `kspace`."""
        outer = outermost(kspace, mask, centre.echo)
        if noise_scan is None and noise_sigma is not None:
            noise_scan = torch.eye(len(kspace)).to(kspace)
        noise = outer if noise_scan is None else noise_scan
        mixing, unmixing = coil_mixing(kspace[:, centre.rows, centre.columns], noise)
        combined = magnitude(to_image(mixed(mixing, kspace)))
        scale = magnitude_scale(combined) or float(combined.max())
        mixing, unmixing = mixing / scale, unmixing * scale
        if noise_sigma is None:
            sigma = float((mixing @ outer).abs().median()) / math.sqrt(2 * math.log(2))
        else:
            sigma = noise_sigma * float(mixing.norm()) / math.sqrt(len(mixing))
        data, is_own = mixed(mixing, kspace), maps is None and calibration is None
        if maps is not None:
            maps = mixed(mixing / mixing.norm(), maps / maps.abs().max())
            maps = maps / magnitude(maps[0]).clamp(min=1e-6)
        elif calibration:
            maps = coil_maps(mixed(mixing, calibration[0]), calibration[1])
        else:
            maps = coil_maps(data, centre, sigma)
        model = cls(data, mask, unmixing, maps, max(sigma, _LEAST_NOISE))
        if is_own:
            return replace(model, maps=phased(maps, centre.blurred(data)))
        measurement = model.measurement()
        sense = Encoding(mask, maps).coil_images(
            measurement.gain(measurement.data, 1, _SENSE_STEPS)
        )
        filled = data.where(mask, to_kspace(sense))
        return replace(model, maps=phased(maps, centre.blurred(filled, _SENSE_RADIUS)))

    @property
    def acceleration(self) -> float:
        return self.mask.numel() / int(self.mask.sum())

    def tuning(self, name: str) -> Tuning:
        return tuned.for_mri(name, len(self.kspace), self.acceleration, self.noise_sigma)

    def measurement(self, mask: Tensor | None = None) -> Measurement:
        """Of a `(sets, rows, columns)` image by all the samples, or by those in `mask`."""
        encoding = Encoding(self.mask if mask is None else mask, self.maps)
        data = encoding.measure(to_image(self.kspace))
        variance = data.real.new_tensor(self.noise_sigma**2)
        return Measurement(
            encoding.forward, encoding.transpose, data, variance, encoding.kalman_solve
        )

    def coil_images(self, image: Tensor) -> Tensor:
        """What the real coils would see of `image`, in the units of their k-space."""
        return mixed(self.unmixing, Encoding(self.mask, self.maps).coil_images(image))
