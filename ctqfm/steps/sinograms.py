"""The step of `simulate --sinogram`: each CT image's sinogram, with its geometry file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from ctqfm.errors import InputError, UsageError
from ctqfm.io.arrays import SINOGRAM_SUFFIXES, write_array
from ctqfm.io.files import File, split_name
from ctqfm.io.images import open_image
from ctqfm.io.settings_file import write_settings
from ctqfm.physics import Projector
from ctqfm.physics.scan import Scan
from ctqfm.simulation.acquisition import line_integrals, noisy_sinogram
from ctqfm.simulation.texture import normal
from ctqfm.slices import Slice
from ctqfm.steps.derive import identity_of
from ctqfm.steps.simulating import Simulate, simulation_derivation
from ctqfm.steps.step import Conversion, Plane, Step, describe, random_stream


def sidecar(sinogram: Path) -> Path:
    return sinogram.with_suffix(".yaml")


def scan_slice(
    image: Slice, scan: Scan, rng: np.random.Generator, electronic: float = 0.0
) -> tuple[torch.Tensor, Projector]:
    """The slice's sinogram, with the noise that `scan` states."""
    integrals, projector = line_integrals(image, scan.geometry)
    if scan.photons is not None:
        return noisy_sinogram(integrals, scan.photons, rng, electronic), projector
    noise = (scan.noise_sigma or 0) * normal(integrals.shape, rng, integrals.device)
    return integrals + noise, projector


@dataclass(frozen=True, kw_only=True)
class Sinograms(Simulate):
    """`a.dcm` gives `a.npy` and `a.yaml`, which `reconstruct ct` reads as they are."""

    def build(self, seed: int, device: torch.device) -> Step:
        low_dose, scan = self.checked()
        if self.dose is not None or self.gaussian:
            raise UsageError("--sinogram goes with --photons, and not with --dose or --gaussian")
        scan = replace(scan, photons=low_dose.photons, noise_sigma=None)

        def write(file: File, targets: Sequence[Path]) -> None:
            image, sinograms, spacings = open_image(file), [], set()
            identity = identity_of(file, image.digest)
            for index, frame in enumerate(image):
                plane = Plane(frame, f"{identity} {index}", device)
                rng = random_stream(describe(scan), seed, plane.identity)
                sinogram, projector = scan_slice(plane.image, scan, rng, self.electronic)
                sinograms.append(sinogram.cpu().numpy())
                spacings.add(projector.pixel_mm)
            if len(spacings) > 1:
                raise InputError("its frames differ in PixelSpacing, so they share no geometry")
            fitted = replace(
                scan,
                column_mm=projector.geometry.column_mm,
                image_size=projector.shape,
                pixel_mm=projector.pixel_mm,
            )
            write_settings(fitted, sidecar(targets[0]))
            write_array(np.stack(sinograms) if len(sinograms) > 1 else sinograms[0], targets[0])

        return Step(
            derivations=(simulation_derivation(low_dose, seed),),
            suffix="sinogram",
            conversion=Conversion(write, (), "as sinograms", targets=_sinogram_files),
        )


def _sinogram_files(path: Path) -> list[Path]:
    stem, extension = split_name(path)
    array = path if extension.lower() in SINOGRAM_SUFFIXES else path.with_name(f"{stem}.npy")
    return [array, sidecar(array)]
