"""The step of `reconstruct ct`: measured sinograms, and images to scan again with few views."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from ctqfm.defaults import CT_METHODS, DEFAULT_VIEWS
from ctqfm.errors import InputError
from ctqfm.flow import load_model
from ctqfm.io.arrays import SINOGRAM_SUFFIXES, read_array, read_images, write_array
from ctqfm.io.files import File
from ctqfm.physics import Projector, to_hu
from ctqfm.physics.scan import Scan, read_scan
from ctqfm.posterior import reconstruct_ct
from ctqfm.posterior.ct import check_sinogram
from ctqfm.simulation.acquisition import ROUTINE_PHOTONS
from ctqfm.slices import as_tensor
from ctqfm.steps.reconstruction import (
    Reconstruct,
    as_arrays,
    derivations,
    model_hash,
    over_slices,
)
from ctqfm.steps.sinograms import scan_slice, sidecar
from ctqfm.steps.step import Conversion, Plane, Step, Views, describe, random_stream, require_suffix


@dataclass(frozen=True, kw_only=True)
class ReconstructCt(Reconstruct):
    views: int | None = None
    geometry: Path | None = None

    def build(self, seed: int, device: torch.device) -> Step:
        scan, method = read_scan(self.geometry), self.checked(CT_METHODS)
        prior = load_model(self.model, "prior-ct")
        rescan = (scan or Scan(views=DEFAULT_VIEWS)).with_views(self.views)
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

        def apply(plane: Plane) -> list[np.ndarray]:
            # The scan's noise does not depend on the method, so that methods see the same data.
            rng = random_stream(describe(rescan), seed, plane.identity)
            return solve(*scan_slice(plane.image, rescan, rng), rescan, plane.identity)

        def write(file: File, targets: Sequence[Path]) -> None:
            require_suffix(targets[0], SINOGRAM_SUFFIXES)
            values, projector, measured = _read_sinograms(file.path, scan, self.views)
            stack = values.reshape(-1, *values.shape[-2:])
            outputs = over_slices(
                lambda i: solve(as_tensor(stack[i]), projector, measured, i), len(stack)
            )
            for images, target in zip(outputs, targets, strict=True):
                write_array(images if values.ndim == 3 else images[0], target)

        def view(source: Path, result: Path) -> Views:
            values, projector, _ = _read_sinograms(source, scan, self.views)
            stack, images = values.reshape(-1, *values.shape[-2:]), read_images(result)
            return len(images), lambda i: (to_hu(projector.fbp(stack[i])), images[i])

        return Step(
            derivations=derivations(method, prior, f"{rescan.views} VIEWS", describe(rescan), seed),
            suffix="reconstructed",
            apply=apply,
            conversion=Conversion(
                write,
                SINOGRAM_SUFFIXES,
                f"{self.views or 'all'} measured views, geometry {'given' if scan else 'beside'}",
                view,
                companions=lambda path: [] if scan else [sidecar(path)],
            ),
            model=model_hash(method, prior),
        )


def _read_sinograms(
    path: Path, scan: Scan | None, views: int | None
) -> tuple[np.ndarray, Projector, Scan]:
    """`views` of the file's `([slices,] views, columns)`, their projector, and the whole scan."""
    measured = scan or read_scan(sidecar(path) if sidecar(path).is_file() else None)
    if measured is None:
        raise InputError(f"a sinogram needs --geometry, or {sidecar(path).name} beside it")
    values, projector = read_array(path), measured.projector()
    if np.iscomplexobj(values) or values.ndim not in (2, 3):
        raise InputError(
            f"a sinogram must be real ([slices,] views, columns), not {values.dtype} {values.shape}"
        )
    for sinogram in values.reshape(-1, *values.shape[-2:]):
        check_sinogram(as_tensor(sinogram), projector)
    if views is None:
        return values, projector, measured
    geometry, taken = projector.geometry.sparse(views)
    return values[..., taken, :], Projector(geometry, projector.shape, projector.pixel_mm), measured
