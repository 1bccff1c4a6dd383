"""Whole series as arrays, for measures that need all of a scan at once."""

import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ctqfm.errors import InputError, naming
from ctqfm.formats.opening import runs_of_files
from ctqfm.formats.search import find_sources
from ctqfm.formats.source import Source
from ctqfm.units import MAX_PIXELS


@dataclass(frozen=True)
class Scan:
    """`hu` is `(slices, rows, columns)` in order along their normal, with air for padding.

    `spacing_mm` is None unless the slices are one even run.
    """

    hu: Tensor
    pixel_mm: tuple[float, float]
    spacing_mm: float | None


def find_series(path: Path) -> dict[str, list[Source]]:
    """The files of each series of CT under `path`, by a name that tells it from the others."""
    groups = defaultdict(list)
    for source in find_sources(path).require_all():
        groups[source.series, source.shape and source.shape[1:]].append(source)
    return {
        str(path if len(groups) == 1 else files[0].path): sorted(
            files, key=lambda source: getattr(source, "depth_mm", None) or 0
        )
        for files in groups.values()
    }


def read_scan(files: list[Source]) -> Scan:
    if sum(math.prod(file.shape or ()) for file in files) > MAX_PIXELS:
        raise InputError(f"the series has more than {MAX_PIXELS:,} pixels; give a part of it")
    images, sizes = [], set()
    for file in files:
        with naming(file.path.name):
            reader = file.format.open(file)
            runs = reader.runs()
            for image in (reader.slice(index) for indices, _ in runs for index in indices):
                images.append(image.hu)
                sizes.add(image.pixel_mm)
    if max(sizes)[0] > 1.001 * min(sizes)[0]:
        raise InputError("its slices differ in pixel size")
    spacings = [spacing for _, spacing in (runs_of_files(files) if len(files) > 1 else runs)]
    spacing = spacings[0] if len(spacings) == 1 else None
    return Scan(torch.stack(images), min(sizes), spacing.mm if spacing else None)
