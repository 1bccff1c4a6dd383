"""Noise estimates for every CT image under a path."""

from dataclasses import dataclass
from pathlib import Path

import torch

from ctqfm.engine.isolation import each_file
from ctqfm.formats.search import Found, find_sources
from ctqfm.formats.source import Source
from ctqfm.noise import estimate_slice, estimate_white_noise
from ctqfm.progress import Track, untracked
from ctqfm.slices import Slice
from ctqfm.workers import in_parallel


@dataclass(frozen=True)
class Estimated:
    """`frame` counts from 1 in a multi-frame file or a volume, and is None otherwise."""

    path: Path
    frame: int | None
    sigma_hu: float


def estimate_files(
    source: str | Path,
    *,
    white: bool = False,
    device: torch.device | str = "cpu",
    track: Track = untracked,
) -> tuple[list[Estimated], Found]:
    """The noise in each frame, by the Poisson-aware estimator or the one for `white` noise."""
    found = find_sources(source, track=track)
    found.require_some()

    def sigma_hu(image: Slice) -> float:
        image = image.to(torch.device(device))
        if white:
            return estimate_white_noise(image.hu, padding=image.padding)
        return estimate_slice(image).sigma_hu

    def sigmas(file: Source) -> list[float]:
        reader = file.format.open(file)
        return list(in_parallel(lambda index: sigma_hu(reader.slice(index)), range(len(reader))))

    images = [
        Estimated(file.path, number if len(values) > 1 else None, sigma)
        for file, values in each_file(sigmas, found, track, "estimating")
        for number, sigma in enumerate(values, 1)
    ]
    if not (images or found.failed):
        raise found.nothing_to_do()
    return images, found
