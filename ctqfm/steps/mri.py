"""The step of `reconstruct mri`: measured k-space, and magnitude images to undersample."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ctqfm.defaults import DEFAULT_ACCELERATION, MASKS, MRI_METHODS
from ctqfm.errors import InputError
from ctqfm.formats import MR_IMAGES
from ctqfm.formats.format import Format
from ctqfm.formats.kspace import KSpace
from ctqfm.physics.masks import check_mask, sampling_mask
from ctqfm.physics.mri import to_kspace
from ctqfm.posterior import Method, Posterior, reconstruct_mri
from ctqfm.seeds import random_stream
from ctqfm.series import Series
from ctqfm.slices import Slice
from ctqfm.steps.reconstruction import Reconstruct
from ctqfm.steps.step import Result
from ctqfm.units import Units


@dataclass(frozen=True, kw_only=True)
class ReconstructMri(Reconstruct):
    """A run has one mask for each matrix size, as a scan has. It follows from the seed."""

    methods = MRI_METHODS
    prior_kind = "prior-mr"
    acceleration: float | None = None
    mask: str = MASKS[0]
    keep_phase: bool = False
    maps: Path | None = None
    variable: str | None = None
    denoise: bool = False

    @property
    def formats(self) -> tuple[Format, ...]:
        return (*MR_IMAGES, KSpace(self.maps, self.variable))

    @property
    def _rate(self) -> float:
        return DEFAULT_ACCELERATION if self.acceleration is None else self.acceleration

    def _sampling(self, units: Units) -> tuple[str, str]:
        check_mask(self.mask, self._rate)
        brief, masked = f"{self._rate:g}X", f"{self.mask} mask at {self._rate:g}x"
        if units != "k-space":
            return brief, masked
        choices = {
            "complex": self.keep_phase,
            "magnitude": not self.keep_phase,
            "denoised": self.denoise,
            "the user's coil maps": self.maps,
            f"variable {self.variable}": self.variable,
        }
        result = ", ".join(choice for choice, is_made in choices.items() if is_made)
        if self.acceleration is None:
            return "AS MEASURED", f"all of the measured k-space, {result}"
        return brief, f"measured k-space under a {masked}, {result}"

    def apply(self, series: Series, index: int) -> Result:
        image = series[index]
        if series.units == "k-space":
            aids = getattr(image, "aids", {})
            found = self._solve(image.values, image, denoise=self.denoise, **aids)
            images = [each if self.keep_phase else each.abs() for each in found.images]
            return Result(images, fit=found.fit, notes=found.notes)
        magnitude = image.values.masked_fill(image.padding, 0)
        # Interpolation leaves magnitudes a little below zero; CT and phase go far below.
        if (magnitude < -0.1 * magnitude.max()).float().mean() > 0.01:
            raise InputError("the image has many negative values, so it is not an MR magnitude")
        if magnitude.min() == magnitude.max():
            return Result([image.values, torch.zeros_like(magnitude)][: 1 + (self.samples > 1)])
        # An image's own noise is part of what is to be recovered.
        found = self._solve(to_kspace(magnitude), image, noise_sigma=0)
        images = [each.abs().where(~image.padding, image.values) for each in found.images]
        return Result(images, notes=found.notes)

    def preview(self, image: Slice) -> Tensor:
        if not image.values.is_complex():
            return image.values
        mask, method = self._mask_for(image), Method("zero-filled")
        return reconstruct_mri(image.values, mask, method, ignore_fit=True).mean

    def _mask_for(self, image: Slice) -> np.ndarray | None:
        if image.values.is_complex() and self.acceleration is None:
            return None
        rows, columns = image.values.shape[-2:]
        return sampling_mask((rows, columns), self._rate, self.mask, self.seed)

    def _solve(self, kspace: Tensor, image: Slice, **options: Any) -> Posterior:
        return reconstruct_mri(
            kspace,
            self._mask_for(image),
            self._method,
            ignore_fit=self.ignore_fit,
            model=self._prior,
            seed=random_stream("sampler", self.seed, image.identity),
            **options,
        )
