"""The slices to train on, and their split by patient."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctqfm.errors import InputError
from ctqfm.io.header import Header
from ctqfm.io.pairing import pair_images, require_same_shape
from ctqfm.io.search import find_images


@dataclass(frozen=True)
class Case:
    """A routine-dose file, or a low-dose one with its full-dose `target`."""

    image: Header
    target: Header | None = None

    @property
    def patient(self) -> str:
        """Where anonymising has removed the patient, the top folder stands in."""
        return self.image.patient or self.image.relative.parent.as_posix().split("/")[0]


def find_cases(data: Path, target: Path | None) -> list[Case]:
    images = find_images(data).require_all()
    if target is None:
        return [Case(image) for image in images]
    pairs = pair_images(find_images(target).require_all(), images)
    for pair in pairs:
        require_same_shape(*pair)
    return [Case(low, full) for full, low in pairs]


def split_by_patient(cases: list[Case], share: float, seed: int) -> tuple[list[Case], list[Case]]:
    """Training and validation cases, with `share` of the patients, at least one, in the second."""
    patients = sorted({case.patient for case in cases})
    if share and len(patients) < 2:
        raise InputError(
            "validation is split by patient and the data has only one; "
            "add a patient or set validation_share: 0"
        )
    order = np.random.default_rng(seed).permutation(len(patients))
    held_out = {patients[index] for index in order[: math.ceil(share * len(patients))]}
    return (
        [case for case in cases if case.patient not in held_out],
        [case for case in cases if case.patient in held_out],
    )


def draw_cases(cases: list[Case], count: int, rng: np.random.Generator) -> list[Case]:
    """A patient's chance grows with the root of their slice count, so no one patient dominates."""
    sizes = Counter(case.patient for case in cases)
    weights = np.array([sizes[case.patient] ** -0.5 for case in cases])
    # Evenly spaced draws cover the cases more evenly than independent ones.
    marks = (np.arange(count) + rng.uniform()) / count * weights.sum()
    return [cases[index] for index in np.searchsorted(weights.cumsum(), marks)]
