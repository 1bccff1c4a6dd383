"""The form in which a command's work is handed to the engine."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch

from ctqfm.errors import InputError
from ctqfm.io.files import VOLUME_SUFFIXES, File, has_suffix
from ctqfm.io.images import is_image, is_volume
from ctqfm.io.kinds import Modality
from ctqfm.io.provenance import Derivation
from ctqfm.io.reading import Frame
from ctqfm.io.volume_writing import volume_files
from ctqfm.noise import NoiseEstimate, estimate_slice
from ctqfm.slices import Slice, each_slice

Views = tuple[int, Callable[[int], tuple[np.ndarray, np.ndarray]]]
"""How many slices a result has, and each one before and after the step."""


class Plane:
    """One frame on its way through a step. `identity` seeds its random numbers."""

    def __init__(self, frame: Frame, identity: str, device: torch.device) -> None:
        self.frame, self.identity, self.device = frame, identity, device
        self._image: Slice | None = None
        self._noise: NoiseEstimate | None = None

    # functools.cached_property would make the threads queue for one lock in Python 3.11.
    @property
    def image(self) -> Slice:
        if self._image is None:
            hu = torch.from_numpy(self.frame.hu).to(self.device)
            self._image = next(each_slice(hu, self.frame.pixel_mm, self.frame.padding))
        return self._image

    @property
    def noise(self) -> NoiseEstimate:
        self._noise = self._noise or estimate_slice(self.image)
        return self._noise


@dataclass(frozen=True)
class Conversion:
    """Work on a whole file whose results cannot say how they were made, such as a sinogram.

    Attributes:
        write: from the file to a path for each derivation.
        settings: whatever decides the results besides the derivations.
        view: from the file and one of its results, for a report.
        targets: the files that are written for an output path.
        companions: the other files that an input is read with.
    """

    write: Callable[[File, Sequence[Path]], None]
    suffixes: tuple[str, ...]
    settings: str = ""
    view: Callable[[Path, Path], Views] | None = None
    targets: Callable[[Path], list[Path]] = lambda path: [path]
    companions: Callable[[Path], list[Path]] = lambda path: []


@dataclass(frozen=True, kw_only=True)
class Step:
    """What a command makes of each input: one output for each derivation.

    Attributes:
        suffix: what the default output's name ends with.
        apply: the new pixels of each output, for a frame of a DICOM file or a volume.
        conversion: for all other files, and for images too if there is no `apply`.
        model: the SHA-256 of the model file.
    """

    derivations: tuple[Derivation, ...]
    suffix: str
    apply: Callable[[Plane], Sequence[np.ndarray]] | None = None
    conversion: Conversion | None = None
    modality: Modality | None = "CT"
    model: str | None = None

    @property
    def suffixes(self) -> tuple[str, ...]:
        """Of the files that it reads besides DICOM."""
        others = self.conversion.suffixes if self.conversion else ()
        return VOLUME_SUFFIXES + others if self.modality else others

    def converts(self, file: File) -> Conversion | None:
        return None if self.apply and is_image(file) else self.conversion

    def targets(self, file: File, path: Path) -> list[Path]:
        """The files that are written for one output, the main one first."""
        if conversion := self.converts(file):
            return conversion.targets(path)
        return volume_files(path) if is_volume(file) else [path]


class Recipe(Protocol):
    """A step's settings: a frozen dataclass, so that it can be sent to a worker."""

    def build(self, seed: int, device: torch.device) -> Step:
        """Check the settings and load what they name."""


def require_suffix(target: Path, suffixes: tuple[str, ...]) -> None:
    if not has_suffix(target, suffixes):
        raise InputError(f"its output {target} must end in {' or '.join(suffixes)}")


def random_stream(*parts: object) -> np.random.Generator:
    """Random numbers that follow from the settings and an image's identity, and nothing else."""
    return np.random.default_rng(list(hashlib.sha256(repr(parts).encode()).digest()))


def describe(settings: Any) -> str:
    """A dataclass's given fields, as text short enough for a DICOM header."""
    parts = []
    for name, value in vars(settings).items():
        if isinstance(value, tuple) and len(value) > 2:
            value = hashlib.sha256(repr(value).encode()).hexdigest()[:16]
        if value is not None:
            parts.append(
                f"{name} ({describe(value)})" if is_dataclass(value) else f"{name} {value}"
            )
    return ", ".join(parts)
