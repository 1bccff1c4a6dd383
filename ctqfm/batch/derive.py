"""Apply a step to every CT image under a path, and write the derived images."""

from dataclasses import dataclass
from pathlib import Path

from ctqfm.batch.destinations import (
    Destination,
    check_destinations,
    existing,
    other_result,
    set_aside_own_output,
)
from ctqfm.batch.isolation import Track, each_image
from ctqfm.batch.steps import Step
from ctqfm.io.dataset import as_input_error
from ctqfm.io.encoding import replace_pixels
from ctqfm.io.header import Header
from ctqfm.io.provenance import mark_derived
from ctqfm.io.reading import CTFile
from ctqfm.io.search import Found, find_images
from ctqfm.io.writing import write_dataset


@dataclass(frozen=True)
class Outcome:
    """`kept` counts results that an earlier run with the same settings had written."""

    output: Path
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
    """Stream the images through `step`. Files that fail are listed in the outcome's `found`."""
    found = find_images(source)
    destination = Destination.choose(found.root, output, step.suffix)
    set_aside_own_output(found, destination)
    if step.derivation.step == "denoise":
        _skip_denoised(found)
    found.require_some()
    check_destinations(found, destination, step.derivation, overwrite)
    results = each_image(
        lambda h: _derive_file(step, h, destination.of(h), overwrite), found, track
    )
    is_new = [result for _, result in results]
    return Outcome(destination.path, is_new.count(True), is_new.count(False), found)


def _skip_denoised(found: Found) -> None:
    done = [header for header in found.images if header.made_by_us[-1:] == ("denoise",)]
    found.skipped |= {header.path: "already denoised" for header in done}
    found.images = [header for header in found.images if header.path not in found.skipped]


def _derive_file(step: Step, header: Header, target: Path, overwrite: bool) -> bool:
    """Whether the result had to be written."""
    file = CTFile(header.path)
    instance_uid = step.derivation.instance_uid(header, file.digest)
    if target.exists() and not overwrite:
        if existing(target, "SOPInstanceUID") == instance_uid:
            return False
        raise other_result(target)
    with as_input_error("cannot process the image"):
        replace_pixels(file, lambda index, frame: step.apply(frame, f"{header.identity} {index}"))
        mark_derived(file.dataset, header, step.derivation, instance_uid)
    with as_input_error(f"cannot write {target}"):
        write_dataset(file.dataset, target)
    return True
