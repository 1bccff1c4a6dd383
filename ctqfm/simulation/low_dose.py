"""The two simulations: a share of a real scan's dose, or a photon count for a clean image."""

from dataclasses import dataclass

from torch import Tensor

from ctqfm.axes import require_slices_first
from ctqfm.devices import plain_torch
from ctqfm.errors import UsageError, require_between
from ctqfm.noise import NoiseEstimate, estimate_slice
from ctqfm.physics import Geometry, to_hu
from ctqfm.seeds import Seed, random_stream
from ctqfm.series import MAX_NEIGHBOURS, Series, as_series, even_spacing, map_series
from ctqfm.simulation.acquisition import FLOOR_PHOTONS, line_integrals, noisy_sinogram
from ctqfm.simulation.dose import added_noise
from ctqfm.simulation.texture import normal
from ctqfm.slices import Array, Image, PixelSize
from ctqfm.units import MAX_PHOTONS


@dataclass(frozen=True)
class LowDose:
    """Either a `dose` or `photons`. `reduce_dose` and `simulate_photons` describe the fields."""

    dose: float | None = None
    photons: float | None = None
    gaussian_hu: float = 0.0
    electronic: float = 0.0
    geometry: Geometry | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.geometry, Geometry | None):
            raise UsageError(f"geometry must be a Geometry, not {type(self.geometry).__name__}")
        if self.dose is None and self.photons is not None:
            require_between("photons", self.photons, FLOOR_PHOTONS, MAX_PHOTONS)
            require_between("the Gaussian noise in HU", self.gaussian_hu, 0)
            require_between("the electronic noise", self.electronic, 0)
        elif self.dose is None or self.photons is not None:
            raise UsageError("give either a dose or a photon count")
        elif self.gaussian_hu or self.electronic:
            raise UsageError("Gaussian and electronic noise go with a photon count, not a dose")
        else:
            require_between("dose", self.dose, 0, 1, open_low=True)

    @property
    def method(self) -> str:
        return "noise insertion" if self.dose else "Poisson counts and FBP"

    @property
    def amount(self) -> str:
        return f"{100 * self.dose:.3g}%" if self.dose else f"{self.photons:g} PHOTONS"

    @property
    def reach(self) -> int:
        """The neighbours on each side that a slice shares its new noise with."""
        return MAX_NEIGHBOURS if self.dose else 0

    def __call__(
        self, series: Series, index: int, seed: object = None, estimate: NoiseEstimate | None = None
    ) -> Tensor:
        """One slice at the low dose. Its noise follows from `seed` and the slices' identities."""
        image = series[index]
        if self.photons is not None:
            rng = random_stream(seed, image.identity)
            integrals, projector = line_integrals(image, self.geometry or Geometry())
            scanned = to_hu(
                projector.fbp(noisy_sinogram(integrals, self.photons, rng, self.electronic))
            )
            if self.gaussian_hu:
                scanned += self.gaussian_hu * normal(scanned.shape, rng, scanned.device)
            return image.changed_by(scanned - image.hu)
        if self.dose is None or self.dose == 1:
            return image.values
        estimate = estimate or estimate_slice(image)
        noise = added_noise(series, index, estimate, self.dose, seed, self.geometry)
        return image.values if noise is None else image.changed_by(noise)


@plain_torch()
def reduce_dose(
    hu: Image,
    pixel_mm: PixelSize,
    dose: float,
    *,
    spacing_mm: float | None = None,
    seed: Seed | None = None,
    geometry: Geometry | None = None,
    padding: Array | None = None,
) -> Image:
    """`(..., rows, columns)` in HU as it would look at `dose` times its own dose.

    x + sqrt(1 / dose - 1) n, where n is photon noise after FBP with the level, map and spectrum
    estimated from x, and a little more behind a large patient for the detector's own noise. The
    anatomy is not reconstructed again, so it loses no resolution.

    Args:
        spacing_mm: the even distance between the slices along the last axis but two. With it,
            neighbours share the new noise as much as they share their own.
        seed: by default, the noise follows from each slice's pixels and place.
        geometry: shapes only the streaks.
    """
    require_slices_first(hu, pixel_mm)
    low_dose = LowDose(dose=dose, geometry=geometry)
    return map_series(
        low_dose, as_series(hu, pixel_mm, even_spacing(spacing_mm), padding, seed), hu
    )


@plain_torch()
def simulate_photons(
    hu: Image,
    pixel_mm: PixelSize,
    photons: float,
    *,
    gaussian_hu: float = 0.0,
    electronic: float = 0.0,
    seed: Seed | None = None,
    geometry: Geometry | None = None,
    padding: Array | None = None,
) -> Image:
    """Scan `(..., rows, columns)` in HU with `photons` a ray: FBP(-log(I / I0)) + eta.

    eta is white noise of `gaussian_hu`, and `electronic` is the detector's noise in photons. The
    whole image goes through FBP. For a scan that has noise already, use `reduce_dose`.
    """
    require_slices_first(hu, pixel_mm)
    low_dose = LowDose(None, photons, gaussian_hu, electronic, geometry)
    return map_series(low_dose, as_series(hu, pixel_mm, None, padding, seed), hu)
