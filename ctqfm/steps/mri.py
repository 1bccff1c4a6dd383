"""The step of `reconstruct mri`: measured k-space, and magnitude images to undersample."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ctqfm.defaults import DEFAULT_ACCELERATION, MASKS, MRI_METHODS
from ctqfm.errors import InputError
from ctqfm.flow import load_model
from ctqfm.io.arrays import KSPACE_SUFFIXES, KSpace, read_images, read_kspace, write_array
from ctqfm.io.files import File
from ctqfm.physics.masks import check_mask, sampling_mask
from ctqfm.physics.mri import to_kspace
from ctqfm.posterior import Method, reconstruct_mri
from ctqfm.posterior.mri import checked_kspace
from ctqfm.posterior.plain import to_tensor
from ctqfm.steps.reconstruction import (
    Reconstruct,
    as_arrays,
    derivations,
    model_hash,
    over_slices,
)
from ctqfm.steps.step import Conversion, Plane, Step, Views, random_stream, require_suffix


@dataclass(frozen=True, kw_only=True)
class ReconstructMri(Reconstruct):
    """A run has one mask for each matrix size, as a scan has. It follows from the seed."""

    acceleration: float | None = None
    mask: str = MASKS[0]
    keep_phase: bool = False

    def build(self, seed: int, device: torch.device) -> Step:
        method = self.checked(MRI_METHODS)
        rate = DEFAULT_ACCELERATION if self.acceleration is None else self.acceleration
        check_mask(self.mask, rate)
        prior = load_model(self.model, "prior-mr")
        outputs = derivations(method, prior, f"{rate:g}X", f"{self.mask} mask at {rate:g}x", seed)

        def mask_for(values: np.ndarray) -> np.ndarray:
            return sampling_mask((values.shape[-2], values.shape[-1]), rate, self.mask, seed)

        def solve(
            kspace: torch.Tensor, taken: np.ndarray | None, noise: float | None, identity: object
        ) -> list[np.ndarray]:
            rng = random_stream("sampler", seed, identity)
            posterior = reconstruct_mri(
                kspace.to(device), taken, method, noise_sigma=noise, model=prior, seed=rng
            )
            return as_arrays(posterior)

        def apply(plane: Plane) -> list[np.ndarray]:
            image = plane.frame.hu
            _require_magnitude(image)
            if image.min() == image.max():
                return [image, np.zeros_like(image)][: len(outputs)]
            # An image's own noise is part of what is to be recovered.
            results = solve(to_kspace(to_tensor(image)), mask_for(image), 0, plane.identity)
            return [np.abs(result) for result in results]

        def measured(path: Path) -> tuple[KSpace, np.ndarray | None]:
            kspace = read_kspace(path)
            return kspace, None if self.acceleration is None else mask_for(kspace.values)

        def write(file: File, targets: Sequence[Path]) -> None:
            require_suffix(targets[0], KSPACE_SUFFIXES)
            kspace, taken = measured(file.path)
            for values in kspace.values:
                checked_kspace(to_tensor(values), taken)
            stacks = over_slices(
                lambda i: solve(to_tensor(kspace.values[i]), taken, None, i), len(kspace.values)
            )
            for images, target in zip(stacks, targets, strict=True):
                images = _middle(images if self.keep_phase else np.abs(images), kspace.image_shape)
                write_array(images if kspace.is_stack else images[0], target)

        def view(source: Path, result: Path) -> Views:
            (kspace, taken), images = measured(source), np.abs(read_images(result))

            def pair(index: int) -> tuple[np.ndarray, np.ndarray]:
                plain = reconstruct_mri(kspace.values[index], taken, Method("zero-filled")).mean
                return _middle(np.abs(plain)[None], kspace.image_shape)[0], images[index]

            return len(images), pair

        share = "all" if self.acceleration is None else "part"
        settings = f"{share} of measured k-space, {'complex' if self.keep_phase else 'magnitude'}"
        return Step(
            derivations=outputs,
            suffix="reconstructed",
            apply=apply,
            conversion=Conversion(write, KSPACE_SUFFIXES, settings, view),
            modality="MR",
            model=model_hash(method, prior),
        )


def _require_magnitude(values: np.ndarray) -> None:
    """Interpolation leaves magnitudes a little below zero; CT and phase go far below."""
    if (values < -0.1 * values.max()).mean() > 0.01:
        raise InputError("the image has many negative values, so it is not an MR magnitude")


def _middle(images: np.ndarray, shape: tuple[int, int] | None) -> np.ndarray:
    if shape is None:
        return images
    top, left = (
        max(have - want, 0) // 2 for have, want in zip(images.shape[1:], shape, strict=True)
    )
    return images[:, top : top + shape[0], left : left + shape[1]]
