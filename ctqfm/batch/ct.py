"""The step of `reconstruct ct`: measured sinograms, and images to scan again with few views."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ctqfm.batch.reconstruction import as_arrays, derivations, over_slices, require_suffix
from ctqfm.batch.sinograms import scan_frame, sidecar
from ctqfm.batch.steps import Step, describe, random_stream
from ctqfm.defaults import CT_METHODS, DEFAULT_VIEWS
from ctqfm.errors import InputError
from ctqfm.flow import Model, load_model
from ctqfm.io.arrays import SINOGRAM_SUFFIXES, read_array, write_array
from ctqfm.io.reading import Frame
from ctqfm.io.search import ArrayFile
from ctqfm.io.settings_file import read_settings
from ctqfm.physics import Projector
from ctqfm.physics.scan import Scan
from ctqfm.posterior import Method, reconstruct_ct
from ctqfm.posterior.ct import check_sinogram
from ctqfm.simulation.acquisition import ROUTINE_PHOTONS
from ctqfm.slices import as_tensor


def ct_step(
    method: Method,
    *,
    scan: Scan | None = None,
    views: int | None = None,
    model: Model | str | Path | None = None,
    seed: int = 0,
    device: torch.device | str = "cpu",
) -> Step:
    method.require_in(CT_METHODS)
    prior = load_model(model, "prior-ct")
    rescan = (scan or Scan(views=DEFAULT_VIEWS)).with_views(views)
    if rescan.photons is None and rescan.noise_sigma is None:
        rescan = replace(rescan, photons=ROUTINE_PHOTONS)

    def solve(
        sinogram: torch.Tensor, projector: Projector, noise: Scan, identity: object
    ) -> list[np.ndarray]:
        posterior = reconstruct_ct(
            sinogram.to(device),
            projector,
            method,
            photons=noise.photons,
            noise_sigma=noise.noise_sigma,
            model=prior,
            seed=random_stream("sampler", seed, identity),
        )
        return as_arrays(posterior)

    def from_image(frame: Frame, identity: str) -> list[np.ndarray]:
        # The scan's noise does not depend on the method, so that methods see the same data.
        rng = random_stream(describe(rescan), seed, identity)
        return solve(*scan_frame(frame, rescan, rng, device), rescan, identity)

    def from_sinogram(file: ArrayFile, targets: Sequence[Path]) -> None:
        require_suffix(targets, SINOGRAM_SUFFIXES)
        if scan is None and not sidecar(file.path).is_file():
            raise InputError(f"a sinogram needs --geometry, or {sidecar(file.path).name} beside it")
        measured = scan or read_settings(sidecar(file.path), Scan)
        values, projector = read_array(file.path), measured.projector()
        if np.iscomplexobj(values) or values.ndim not in (2, 3):
            raise InputError(
                "a sinogram must be real ([slices,] views, columns), "
                f"not {values.dtype} {values.shape}"
            )
        stack, taken = values.reshape(-1, *values.shape[-2:]), np.arange(measured.views)
        for sinogram in stack:
            check_sinogram(as_tensor(sinogram), projector)
        if views is not None:
            geometry, taken = projector.geometry.sparse(views)
            projector = Projector(geometry, projector.shape, projector.pixel_mm)
        outputs = over_slices(
            lambda i: solve(as_tensor(stack[i][taken]), projector, measured, i), len(stack)
        )
        for images, target in zip(outputs, targets, strict=True):
            write_array(images if values.ndim == 3 else images[0], target)

    outputs = derivations(method, prior, f"{rescan.views} VIEWS", describe(rescan), seed)
    return Step(outputs, "reconstructed", from_image, "CT", SINOGRAM_SUFFIXES, from_sinogram)
