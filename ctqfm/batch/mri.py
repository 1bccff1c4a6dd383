"""The step of `reconstruct mri`: measured k-space, and magnitude images to undersample."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from ctqfm.batch.reconstruction import as_arrays, derivations, over_slices, require_suffix
from ctqfm.batch.steps import Step, random_stream
from ctqfm.defaults import DEFAULT_ACCELERATION, MRI_METHODS
from ctqfm.errors import InputError
from ctqfm.flow import Model, load_model
from ctqfm.io.arrays import KSPACE_SUFFIXES, read_kspace, write_array
from ctqfm.io.nifti import NIFTI_SUFFIXES, read_nifti
from ctqfm.io.reading import Frame
from ctqfm.io.search import ArrayFile
from ctqfm.physics.masks import check_mask, sampling_mask
from ctqfm.physics.mri import to_kspace
from ctqfm.posterior import Method, reconstruct_mri
from ctqfm.posterior.mri import checked_kspace
from ctqfm.posterior.plain import to_tensor


def mri_step(
    method: Method,
    *,
    acceleration: float | None = None,
    mask: str = "random",
    keep_phase: bool = False,
    model: Model | str | Path | None = None,
    seed: int = 0,
    device: torch.device | str = "cpu",
) -> Step:
    """A run has one mask for each matrix size, as a scan has. It follows from `seed`."""
    method.require_in(MRI_METHODS)
    rate = DEFAULT_ACCELERATION if acceleration is None else acceleration
    check_mask(mask, rate)
    prior = load_model(model, "prior-mr")

    def solve(
        kspace: torch.Tensor, taken: np.ndarray | None, noise: float | None, identity: object
    ) -> list[np.ndarray]:
        rng = random_stream("sampler", seed, identity)
        return as_arrays(
            reconstruct_mri(
                kspace.to(device), taken, method, noise_sigma=noise, model=prior, seed=rng
            )
        )

    def from_magnitude(image: np.ndarray, identity: object) -> list[np.ndarray]:
        if image.min() == image.max():
            return [image, np.zeros_like(image)][: len(outputs)]
        taken = sampling_mask((image.shape[0], image.shape[1]), rate, mask, seed)
        # An image's own noise is part of what is to be recovered.
        return [np.abs(each) for each in solve(to_kspace(to_tensor(image)), taken, 0, identity)]

    def from_dicom(frame: Frame, identity: str) -> list[np.ndarray]:
        _require_magnitude(frame.hu)
        return from_magnitude(frame.hu, identity)

    def from_nifti(path: Path, targets: Sequence[Path]) -> None:
        require_suffix(targets, NIFTI_SUFFIXES)
        volume = read_nifti(path)
        _require_magnitude(volume.slices)
        stacks = over_slices(lambda i: from_magnitude(volume.slices[i], i), len(volume.slices))
        for images, target in zip(stacks, targets, strict=True):
            volume.write(images, target)

    def from_kspace(path: Path, targets: Sequence[Path]) -> None:
        require_suffix(targets, KSPACE_SUFFIXES)
        kspace = read_kspace(path)
        rows, columns = kspace.values.shape[-2:]
        taken = None if acceleration is None else sampling_mask((rows, columns), rate, mask, seed)
        for values in kspace.values:
            checked_kspace(to_tensor(values), taken)
        stacks = over_slices(
            lambda i: solve(to_tensor(kspace.values[i]), taken, None, i), len(kspace.values)
        )
        for images, target in zip(stacks, targets, strict=True):
            images = _middle(images if keep_phase else np.abs(images), kspace.image_shape)
            write_array(images if kspace.is_stack else images[0], target)

    def from_array(file: ArrayFile, targets: Sequence[Path]) -> None:
        is_nifti = file.path.name.lower().endswith(NIFTI_SUFFIXES)
        (from_nifti if is_nifti else from_kspace)(file.path, targets)

    outputs = derivations(method, prior, f"{rate:g}X", f"{mask} mask at {rate:g}x", seed)
    return Step(
        outputs, "reconstructed", from_dicom, "MR", KSPACE_SUFFIXES + NIFTI_SUFFIXES, from_array
    )


def _require_magnitude(values: np.ndarray) -> None:
    """Interpolation leaves magnitudes a little below zero; CT and phase go far below."""
    if not np.isfinite(values).all():
        raise InputError("the image holds NaN or infinite values")
    if (values < -0.1 * values.max()).mean() > 0.01:
        raise InputError("the image has many negative values, so it is not an MR magnitude")


def _middle(images: np.ndarray, shape: tuple[int, int] | None) -> np.ndarray:
    if shape is None:
        return images
    top, left = (
        max(have - want, 0) // 2 for have, want in zip(images.shape[1:], shape, strict=True)
    )
    return images[:, top : top + shape[0], left : left + shape[1]]
