"""Noise estimates for every CT image under a path."""

from dataclasses import dataclass
from pathlib import Path

import torch

from ctqfm.batch.isolation import each_file
from ctqfm.io.files import VOLUME_SUFFIXES, File
from ctqfm.io.images import open_image
from ctqfm.io.reading import Frame
from ctqfm.io.search import Found, find_images
from ctqfm.noise import estimate_noise, estimate_white_noise
from ctqfm.progress import Track, untracked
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
    found = find_images(source, "CT", VOLUME_SUFFIXES, track=track)
    found.require_some()

    def sigma_hu(frame: Frame) -> float:
        hu = torch.from_numpy(frame.hu).to(device)
        if white:
            return estimate_white_noise(hu, padding=frame.padding)
        return estimate_noise(hu, frame.pixel_mm, padding=frame.padding).sigma_hu

    def sigmas(file: File) -> list[float]:
        return list(in_parallel(sigma_hu, open_image(file)))

    images = [
        Estimated(file.path, number if len(values) > 1 else None, sigma)
        for file, values in each_file(sigmas, found, track, "estimating")
        for number, sigma in enumerate(values, 1)
    ]
    if not (images or found.failed):
        raise found.nothing_to_do()
    return images, found
