"""The step of `reconstruct ct`: measured sinograms, and images to scan again with few views."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from torch import Tensor

from ctqfm.defaults import CT_METHODS, DEFAULT_VIEWS
from ctqfm.formats import CT_IMAGES
from ctqfm.formats.format import Format
from ctqfm.formats.sinograms import Sinogram, Sinograms
from ctqfm.physics import Projector, to_hu
from ctqfm.physics.scan import Scan, read_scan
from ctqfm.posterior import reconstruct_ct
from ctqfm.posterior.ct import check_sinogram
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

    @cached_property
    def _given(self) -> Scan | None:
        return read_scan(self.geometry)

    @cached_property
    def _rescan(self) -> Scan:
        """The scan that an image is given."""
        scan = (self._given or Scan(views=DEFAULT_VIEWS)).with_views(self.views)
        has_noise = scan.photons is not None or scan.noise_sigma is not None
        return scan if has_noise else replace(scan, photons=ROUTINE_PHOTONS)

    @property
    def formats(self) -> tuple[Format, ...]:
        return (*CT_IMAGES, Sinograms(self._given))

    def _sampling(self, units: Units) -> tuple[str, str]:
        if units == "HU":
            return f"{self._rescan.views} VIEWS", describe(self._rescan)
        geometry = f"({describe(self._given)})" if self._given else "from the file beside it"
        taken = f"{self.views or 'all'} of the sinogram's measured views, geometry {geometry}"
        return f"{self.views or 'ALL'} MEASURED VIEWS", taken

    def apply(self, series: Series, index: int) -> Result:
        image = series[index]
        if isinstance(image, Sinogram):
            scan, (sinogram, projector) = image.scan, self._taken(image)
        else:
            # The scan's noise does not depend on the method, so that methods see the same data.
            scan = self._rescan
            rng = random_stream(describe(scan), self.seed, image.identity)
            sinogram, projector = scan_slice(image, scan, rng)
        posterior = reconstruct_ct(
            sinogram,
            projector,
            self._method,
            photons=scan.photons,
            noise_sigma=scan.noise_sigma,
            model=self._prior,
            seed=random_stream("sampler", self.seed, image.identity),
        )
        return Result([each for each in (posterior.mean, posterior.std) if each is not None])

    def preview(self, image: Slice) -> Tensor:
        if not isinstance(image, Sinogram):
            return image.values
        sinogram, projector = self._taken(image)
        return to_hu(projector.fbp(sinogram))

    def _taken(self, measured: Sinogram) -> tuple[Tensor, Projector]:
        """The views that are to be used, and their projector."""
        projector = measured.scan.projector()
        check_sinogram(measured.values, projector)
        if self.views is None:
            return measured.values, projector
        geometry, taken = projector.geometry.sparse(self.views)
        return measured.values[taken], Projector(geometry, projector.shape, projector.pixel_mm)
