"""The step of `reconstruct ct`: measured sinograms, and images to scan again with few views."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ctqfm.defaults import CT_METHODS, DEFAULT_VIEWS
from ctqfm.errors import InputError, UsageError
from ctqfm.formats import CT_IMAGES
from ctqfm.formats.format import Format
from ctqfm.formats.measured import Sinogram
from ctqfm.formats.sinograms import Sinograms
from ctqfm.physics import Projector
from ctqfm.physics.scan import Scan, read_scan, read_stated
from ctqfm.posterior import Method, Posterior
from ctqfm.posterior.ct import in_hu, scaled, solve_ct, stated_noise
from ctqfm.seeds import random_stream
from ctqfm.series import Series
from ctqfm.simulation.acquisition import ROUTINE_PHOTONS, scan_slice
from ctqfm.slices import Slice
from ctqfm.steps.reconstruction import Reconstruct
from ctqfm.steps.step import Result, describe
from ctqfm.units import Units


@dataclass(frozen=True, kw_only=True)
class ReconstructCt(Reconstruct):
    methods = CT_METHODS
    prior_kind = "prior-ct"
    views: int | None = None
    geometry: Path | None = None
    variable: str | None = None
    flats: Path | None = None
    darks: Path | None = None
    slices: str | None = None
    remove_stripes: bool = False

    @cached_property
    def _rescan(self) -> Scan:
        """The scan that an image is given."""
        scan = (read_scan(self.geometry) or Scan(views=DEFAULT_VIEWS)).with_views(self.views)
        has_noise = scan.photons is not None or scan.noise_sigma is not None
        return scan if has_noise else replace(scan, photons=ROUTINE_PHOTONS)

    @cached_property
    def _sinograms(self) -> Sinograms:
        for path in filter(None, (self.flats, self.darks)):
            if not path.is_file():
                raise InputError(f"{path}: no such file")
        return Sinograms(
            geometry=self.geometry,
            variable=self.variable,
            flats=self.flats,
            darks=self.darks,
            slices=_span(self.slices),
            remove_stripes=self.remove_stripes,
        )

    @cached_property
    def _reading(self) -> str:
        """How sinograms are read. It names no file."""
        stated = describe(read_stated(self.geometry))
        geometry = f"({stated})" if stated else "from the file or the one beside it"
        options = {"variable": self.variable, "slices": self.slices}
        switches = ("flats", "darks", "remove_stripes", "ignore_fit")
        rest = describe(options | {name: bool(getattr(self, name)) for name in switches})
        return f"geometry {geometry}, {rest}".rstrip(", ")

    @property
    def formats(self) -> tuple[Format, ...]:
        return (*CT_IMAGES, self._sinograms)

    def _sampling(self, units: Units) -> tuple[str, str]:
        if units == "HU":
            return f"{self._rescan.views} VIEWS", describe(self._rescan)
        taken = f"{self.views or 'all'} of the sinogram's measured views, {self._reading}"
        return f"{self.views or 'ALL'} MEASURED VIEWS", taken

    def apply(self, series: Series, index: int) -> Result:
        image = series[index]
        seed = random_stream("sampler", self.seed, image.identity)
        if isinstance(image, Sinogram):
            _, fit, notes = image.file.settled()
            if not self.ignore_fit:
                fit.require()
            result = self._measured(image, self._method, seed)
            return Result(result.images, fit=fit, notes=notes + result.notes)
        # The scan's noise does not depend on the method, so that methods see the same data.
        scan = self._rescan
        rng = random_stream(describe(scan), self.seed, image.identity)
        data, projector = scan_slice(image, scan, rng)
        sigma = stated_noise(data, scan.photons, scan.noise_sigma)
        result = solve_ct(
            data, sigma, projector, self._method, self._prior, seed, is_simulated=True
        )
        return Result(in_hu(result).images, notes=result.notes)

    def preview(self, image: Slice) -> Tensor:
        if not isinstance(image, Sinogram):
            return image.values
        return self._measured(image, Method("fbp"), 0).mean

    def _measured(
        self, sinogram: Sinogram, method: Method, seed: int | np.random.Generator
    ) -> Posterior:
        scan, (data, projector) = sinogram.file.scan, self._taken(sinogram)
        sigma = stated_noise(data, scan.photons, scan.noise_sigma)
        result = solve_ct(data, sigma, projector, method, self._prior, seed)
        return in_hu(result) if sinogram.in_hu else scaled(result, projector.pixel_mm[1])

    def _taken(self, sinogram: Sinogram) -> tuple[Tensor, Projector]:
        """The views that are to be used, and their projector."""
        projector = sinogram.file.settled().projector
        if self.views is None:
            return sinogram.values, projector
        geometry, taken = projector.geometry.sparse(self.views)
        return sinogram.values[torch.from_numpy(taken)], projector.with_geometry(geometry)


def _span(text: str | None) -> tuple[int, int | None]:
    """`3` is that slice alone, and `3:7` is 3 to 6."""
    match = re.fullmatch(r"(\d{0,9})(:(\d{0,9}))?", ":" if text is None else text.strip() or "?")
    if match:
        first = int(match[1] or 0)
        stop = first + 1 if not match[2] else int(match[3]) if match[3] else None
        if stop is None or stop > first:
            return first, stop
    raise UsageError(f"slices must be a number, or a range such as 10:20, not {text!r}")
