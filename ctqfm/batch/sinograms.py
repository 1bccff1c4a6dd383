"""Scan CT images, and write each one's sinogram with its geometry file."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ctqfm.batch.derive import Outcome
from ctqfm.batch.destinations import Destination, check_targets, split_name
from ctqfm.batch.isolation import Track, each_file
from ctqfm.batch.steps import describe, random_stream
from ctqfm.errors import InputError
from ctqfm.io.arrays import SINOGRAM_SUFFIXES, write_array
from ctqfm.io.header import Header
from ctqfm.io.reading import DicomImage, Frame
from ctqfm.io.search import find_images
from ctqfm.io.settings_file import write_settings
from ctqfm.physics import Projector
from ctqfm.physics.scan import Scan
from ctqfm.simulation.acquisition import line_integrals, noisy_sinogram
from ctqfm.simulation.texture import normal
from ctqfm.slices import each_slice


def sidecar(sinogram: Path) -> Path:
    return sinogram.with_suffix(".yaml")


def scan_frame(
    frame: Frame,
    scan: Scan,
    rng: np.random.Generator,
    device: torch.device | str,
    electronic: float = 0.0,
) -> tuple[torch.Tensor, Projector]:
    """The frame's sinogram, with the noise that `scan` states."""
    (image,) = each_slice(torch.from_numpy(frame.hu).to(device), frame.pixel_mm, frame.padding)
    integrals, projector = line_integrals(image, scan.geometry)
    if scan.photons is not None:
        return noisy_sinogram(integrals, scan.photons, rng, electronic), projector
    return integrals + (scan.noise_sigma or 0) * normal(
        integrals.shape, rng, integrals.device
    ), projector


def write_sinograms(
    scan: Scan,
    source: str | Path,
    output: str | Path | None = None,
    *,
    scan_file: Path | None = None,
    electronic: float = 0.0,
    seed: int = 0,
    device: torch.device | str = "cpu",
    overwrite: bool = False,
    track: Track = iter,
) -> Outcome:
    """`a.dcm` gives `a.npy` and `a.yaml`, which `reconstruct ct` reads as they are."""
    found = find_images(source)
    found.require_some()
    destination = Destination.choose(found.root, output, "sinogram")
    targets = {header: _as_array(destination.of(header)) for header in found.images}
    if len(set(targets.values())) < len(targets):
        raise InputError(
            "two images differ only in their extension, so their sinograms would clash"
        )
    check_targets(
        found,
        dict.fromkeys([*targets.values(), *map(sidecar, targets.values())]),
        overwrite,
        scan_file,
    )

    def write(header: Header) -> bool:
        file = DicomImage(header.path)
        if len({frame.pixel_mm for frame in file}) > 1:
            raise InputError("its frames differ in PixelSpacing, so they share no geometry")
        sinograms = []
        for index, frame in enumerate(file):
            rng = random_stream(describe(scan), seed, f"{header.identity} {index}")
            sinogram, projector = scan_frame(frame, scan, rng, device, electronic)
            sinograms.append(sinogram.cpu().numpy())
        pitch_mm, shape, pixel_mm = (
            projector.geometry.column_mm,
            projector.shape,
            projector.pixel_mm,
        )
        fitted = replace(scan, column_mm=pitch_mm, image_size=shape, pixel_mm=pixel_mm)
        write_settings(fitted, sidecar(targets[header]))
        write_array(np.stack(sinograms) if len(sinograms) > 1 else sinograms[0], targets[header])
        return True

    written = len(list(each_file(write, found.images, found, track)))
    return Outcome(
        [destination.path if destination.is_folder else _as_array(destination.path)],
        written,
        0,
        found,
    )


def _as_array(path: Path) -> Path:
    stem, extension = split_name(path)
    return path if extension.lower() in SINOGRAM_SUFFIXES else path.with_name(f"{stem}.npy")
