"""Apply a step to every image under a path, and write what it derives."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctqfm.batch.destinations import (
    Destination,
    check_targets,
    existing,
    other_result,
    set_aside_own_output,
)
from ctqfm.batch.isolation import Track, each_file
from ctqfm.batch.steps import Step
from ctqfm.io.dataset import as_input_error
from ctqfm.io.encoding import replace_pixels
from ctqfm.io.header import Header
from ctqfm.io.provenance import mark_derived
from ctqfm.io.reading import DicomImage, Frame
from ctqfm.io.search import ArrayFile, Found, find_images
from ctqfm.io.writing import write_dataset


@dataclass(frozen=True)
class Outcome:
    """`kept` counts results that an earlier run with the same settings had written."""

    outputs: list[Path]
    written: int
    kept: int
    found: Found


def derive(
    step: Step,
    source: str | Path,
    output: str | Path | None = None,
    *,
    overwrite: bool = False,
    track: Track = iter,
) -> Outcome:
    """Stream the images through `step`. Files that fail are listed in the outcome's `found`.

    A step's second output, the standard deviation, goes beside the first.
    """
    found = find_images(source, step.modality)
    found.take_arrays(step.array_suffixes)
    first = Destination.choose(found.root, output, step.suffix)
    destinations = [first, first.beside("std")][: len(step.derivations)]
    for destination in destinations:
        set_aside_own_output(found, destination)
    if step.derivations[0].step == "denoise":
        _skip_denoised(found)
    found.require_some()
    expected: dict[Path, str | None] = {}
    for destination, derivation in zip(destinations, step.derivations, strict=True):
        expected |= {destination.of(h): derivation.series_uid(h) for h in found.images}
        expected |= {destination.of(file): None for file in found.arrays}
    check_targets(found, expected, overwrite)

    def from_image(header: Header) -> bool:
        return _derive_file(step, header, [each.of(header) for each in destinations], overwrite)

    def from_array(file: ArrayFile) -> bool:
        assert step.apply_to_array
        step.apply_to_array(file, [each.of(file) for each in destinations])
        return True

    is_new = [result for _, result in each_file(from_image, found.images, found, track)]
    is_new += [result for _, result in each_file(from_array, found.arrays, found, track)]
    outputs = [destination.path for destination in destinations]
    return Outcome(outputs, is_new.count(True), is_new.count(False), found)


def _skip_denoised(found: Found) -> None:
    done = [header for header in found.images if header.made_by_us[-1:] == ("denoise",)]
    found.skipped |= {header.path: "already denoised" for header in done}
    found.images = [header for header in found.images if header.path not in found.skipped]


def _derive_file(step: Step, header: Header, targets: Sequence[Path], overwrite: bool) -> bool:
    """Whether the results had to be written."""
    file = DicomImage(header.path)
    digest = file.digest
    uids = [derivation.instance_uid(header, digest) for derivation in step.derivations]
    if not overwrite:
        for target, uid in zip(targets, uids, strict=True):
            if target.exists() and existing(target, "SOPInstanceUID") != uid:
                raise other_result(target)
        if all(target.exists() for target in targets):
            return False
    waiting: dict[int, list[np.ndarray]] = {}

    def next_output(index: int, frame: Frame) -> np.ndarray:
        if index not in waiting:
            waiting[index] = list(step.apply(frame, f"{header.identity} {index}"))
        return waiting[index].pop(0)

    for derivation, uid, target in zip(step.derivations, uids, targets, strict=True):
        file = DicomImage(header.path) if waiting else file
        with as_input_error("cannot process the image"):
            replace_pixels(file, next_output)
            mark_derived(file.dataset, header, derivation, uid)
        with as_input_error(f"cannot write {target}"):
            write_dataset(file.dataset, target)
    return True
