"""The slices to train on, and their split by patient."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctqfm.errors import InputError, naming
from ctqfm.io.files import VOLUME_SUFFIXES
from ctqfm.io.header import Header
from ctqfm.io.pairing import pair_images, require_same_shape
from ctqfm.io.photos import PHOTO_SUFFIXES, read_photo
from ctqfm.io.search import find_images
from ctqfm.io.volumes import VolumeImage

_SUBJECT = re.compile(r"[^0-9]*[0-9][^_./]*|.*")  # up to the end of the first part with a digit


@dataclass(frozen=True)
class Case:
    """One slice of a file, and the full-dose `target` if it is a low dose of a pair."""

    path: Path
    frame: int
    patient: str
    identity: str
    target: Path | None = None


def find_cases(data: Path, target: Path | None) -> list[Case]:
    images = find_images(data).require_all()
    if target is None:
        return [case for image in images for case in _frames(image)]
    pairs = pair_images(find_images(target).require_all(), images)
    for pair in pairs:
        require_same_shape(*pair)
    return [case for full, low in pairs for case in _frames(low, full)]


def find_mr_cases(data: Path) -> list[Case]:
    """MR DICOM and volumes. A volume's name gives its subject, as in `sub-07_T1w.nii.gz`."""
    found = find_images(data, "MR", VOLUME_SUFFIXES)
    cases = [case for image in found.require_all() for case in _frames(image)]
    for file in found.others:
        with naming(file.path):
            count = len(VolumeImage(file.path, "MR"))
        match = _SUBJECT.match(file.name)
        assert match
        cases += [Case(file.path, i, match[0], f"{file.name} {i}") for i in range(count)]
    return cases


def find_photo_cases(data: Path) -> list[Case]:
    """PNG and TIFF images, each file standing for a patient."""
    found = find_images(data, None, PHOTO_SUFFIXES)
    found.require_all()
    cases = []
    for file in found.others:
        with naming(file.path):
            count = len(read_photo(file.path).images)
        cases += [Case(file.path, i, file.name, f"{file.name} {i}") for i in range(count)]
    return cases


def _frames(image: Header, target: Header | None = None) -> list[Case]:
    # Where anonymising has removed the patient, the top folder stands in.
    patient = image.patient or image.relative.parent.as_posix().split("/")[0]
    identity = image.identity + (target.identity if target else "")
    return [
        Case(image.path, frame, patient, f"{identity} {frame}", target.path if target else None)
        for frame in range(image.shape[0])
    ]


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
