"""Noise estimates and scores for every CT image under a path."""

from dataclasses import dataclass
from pathlib import Path

import torch

from ctqfm.batch.isolation import Track, each_file
from ctqfm.errors import InputError, naming
from ctqfm.io.header import Header
from ctqfm.io.pairing import pair_images, require_same_shape
from ctqfm.io.reading import DicomImage, Frame
from ctqfm.io.search import Found, find_images
from ctqfm.noise import estimate_noise, estimate_white_noise
from ctqfm.quality import Scores, Window, evaluate


@dataclass(frozen=True)
class Estimated:
    """`frame` counts from 1 in a multi-frame file, and is None otherwise."""

    path: Path
    frame: int | None
    sigma_hu: float


@dataclass(frozen=True)
class Scored:
    reference: Path
    test: Path
    scores: Scores


def estimate_files(
    source: str | Path,
    *,
    white: bool = False,
    device: torch.device | str = "cpu",
    track: Track = iter,
) -> tuple[list[Estimated], Found]:
    """The noise in each frame, by the Poisson-aware estimator or the one for `white` noise."""
    found = find_images(source)
    found.require_some()

    def sigma_hu(frame: Frame) -> float:
        hu = torch.from_numpy(frame.hu).to(device)
        if white:
            return estimate_white_noise(hu, padding=frame.padding)
        return estimate_noise(hu, frame.pixel_mm, padding=frame.padding).sigma_hu

    results = each_file(
        lambda header: [*map(sigma_hu, DicomImage(header.path))], found.images, found, track
    )
    return [
        Estimated(header.path, number if len(sigmas) > 1 else None, sigma)
        for header, sigmas in results
        for number, sigma in enumerate(sigmas, 1)
    ], found


def evaluate_files(
    reference: str | Path, test: str | Path, window: Window, *, track: Track = iter
) -> tuple[list[Scored], Found]:
    """Score each test image against its reference. One that has none counts as failed."""
    references, found = find_images(reference), find_images(test)
    references.require_some()
    found.require_some()
    if references.root.is_file() and found.root.is_file():
        pairs = [(references.images[0], found.images[0])]
    else:
        pairs = pair_images(references.images, found.images)
    partner = {test: reference for reference, test in pairs}
    found.failed |= references.failed

    def score(header: Header) -> Scores:
        if header not in partner:
            raise InputError("no reference has its patient, kernel, thickness and position")
        require_same_shape(partner[header], header)
        with naming(f"its reference {partner[header].path}"):
            file = DicomImage(partner[header].path)
        frames = zip(file, DicomImage(header.path), strict=True)
        return Scores.mean([evaluate(first.hu, second.hu, window) for first, second in frames])

    results = each_file(score, found.images, found, track)
    return [Scored(partner[header].path, header.path, scores) for header, scores in results], found
