"""A DICOM file or a volume through a step, from file to file."""

import statistics
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import torch

from ctqfm.errors import OtherResult
from ctqfm.io.files import File
from ctqfm.io.header import Header
from ctqfm.io.images import Derived, Mark, is_volume, open_image, read_mark
from ctqfm.steps.step import Plane, Step
from ctqfm.workers import in_parallel, on_one_thread


def identity_of(file: File, digest: str) -> str:
    """What tells an image from others, whatever its file's name. A volume has only its pixels."""
    return file.identity if isinstance(file, Header) else digest


def derive(
    step: Step,
    file: File,
    targets: Sequence[Path],
    device: torch.device,
    *,
    overwrite: bool,
    alone: bool,
) -> tuple[bool, float | None]:
    """Whether the results had to be written, and the source's median noise in HU if it is CT.

    A slice keeps to one thread, so that a rerun or a cluster gives the same pixels however many
    slices are left to share the cores. Only a slice that is `alone` in its run takes them all.
    """
    assert step.modality
    image = open_image(file, step.modality)
    digest = image.digest
    marks = [Mark.of(file, digest, derivation) for derivation in step.derivations]
    present = [read_mark(path, is_volume(file)) for path in targets]
    for path, mark, found in zip(targets, marks, present, strict=True):
        if found != mark and path.exists() and not overwrite:
            raise OtherResult(path)
    is_done = present == marks and all(p.exists() for t in targets for p in step.targets(file, t))
    results = [] if is_done else [Derived(image) for _ in targets]

    def process(job: tuple[int, Plane]) -> float | None:
        index, plane = job
        assert step.apply
        with nullcontext() if alone and len(image) == 1 else on_one_thread():
            for result, hu in zip(results, step.apply(plane) if results else [], strict=True):
                result.put(index, plane.frame, hu)
            return plane.noise.sigma_hu if step.modality == "CT" else None

    identity = identity_of(file, digest)
    jobs = ((i, Plane(frame, f"{identity} {i}", device)) for i, frame in enumerate(image))
    sigmas = [sigma for sigma in in_parallel(process, jobs) if sigma is not None]
    for result, derivation, mark, path in zip(
        results, step.derivations, marks, targets, strict=False
    ):
        result.write(file, derivation, mark, path)
    return not is_done, statistics.median(sigmas) if sigmas else None
