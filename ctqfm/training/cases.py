"""The slices to train on, and their split by patient."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from ctqfm.errors import InputError, NotApplicable, UsageError, naming
from ctqfm.flow.model import Kind
from ctqfm.formats import CT_IMAGES, MR_IMAGES
from ctqfm.formats.dicom.header import DicomSource
from ctqfm.formats.format import Reader
from ctqfm.formats.opening import runs_of_files
from ctqfm.formats.pairing import pair_sources
from ctqfm.formats.photos import Photos
from ctqfm.formats.search import find_sources
from ctqfm.formats.source import Source
from ctqfm.noise import estimate_slice
from ctqfm.series import Series, Spacing
from ctqfm.slices import Slice

Frame = tuple[Source, int]
"""A file, and the index of one of its slices."""

_SUBJECT = re.compile(r"[^0-9]*[0-9][^_./]*|.*")  # up to the end of the first part with a digit
_LONGEST_CASE = 24  # slices. A case is loaded and cleaned whole, however few examples it gives.
_PAIRS_CHECKED = 8
_LEAST_NOISE_RATIO = 1.05  # of a low dose to its target; 90% of the dose gives this much
# Most low-dose series are thin, and most routine scans to learn from are not.
_THIN_MM, _THIN_WEIGHT = 1.5, 2.5


@dataclass(frozen=True, eq=False)
class Case:
    """A short run of slices or a lone one, and their full-dose `targets` if it is a low dose."""

    frames: tuple[Frame, ...]
    spacing: Spacing | None
    patient: str
    targets: tuple[Frame, ...] = ()

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def identities(self) -> list[str]:
        """One for each slice. It does not depend on the folder that the data is in."""
        targets = [_identity(source) for source, _ in self.targets] or [""] * len(self)
        pairs = zip(self.frames, targets, strict=True)
        return [f"{_identity(source)}{target} {index}" for (source, index), target in pairs]

    def read(self) -> tuple[Series, Series | None]:
        return self._series(self.frames), self._series(self.targets) if self.targets else None

    def _series(self, frames: tuple[Frame, ...]) -> Series:
        def load(place: int) -> Slice:
            source, index = frames[place]
            with naming(source.path):
                return _open(source).slice(index)

        slices = [load(place) for place in range(len(frames))]
        return Series(slices.__getitem__, len(slices), self.spacing, frames[0][0].format.units)


@lru_cache(maxsize=2)
def _open(source: Source) -> Reader:
    """A volume gives many cases in a row, and is read once for them all."""
    return source.format.open(source)


def find_cases(folders: Sequence[Path], target: Path | None, kind: Kind, reach: int) -> list[Case]:
    """Runs are cut into cases if the network has a `reach`, and else each slice is one."""
    _open.cache_clear()
    formats = {"prior-mr": MR_IMAGES, "qfm-photo": (Photos(),)}.get(kind, CT_IMAGES)
    cases = []
    for folder in folders:
        found = find_sources(folder, formats)
        sources, partner = found.require_all(), {}
        if target:
            targets = find_sources(target, formats)
            targets.require_all()
            partner = pair_sources(targets, found)
            sources = [source for source in sources if source in partner]
        made = [case for run in _runs(sources, reach, found.skipped) for case in _cut(*run)]
        if not made:
            raise found.nothing_to_do()
        for case in made:
            cases.append(
                replace(case, targets=tuple((partner[s], i) for s, i in case.frames if partner))
            )
    if target:
        _require_pairs(cases)
    return cases


def _runs(
    sources: list[Source], reach: int, skipped: dict[Path, str]
) -> Iterator[tuple[list[Frame], Spacing | None]]:
    for files, spacing in runs_of_files(sources) if reach else (([s], None) for s in sources):
        if files[0].shape and files[0].shape[0] == 1:
            yield [(source, 0) for source in files], spacing
            continue
        with naming(files[0].path):
            try:
                runs = _open(files[0]).runs()
            except NotApplicable as reason:  # such as the labels beside a scan
                skipped[files[0].path] = str(reason)
                continue
        for indices, inner in runs:
            yield [(files[0], index) for index in indices], inner if reach else None


def _cut(frames: list[Frame], spacing: Spacing | None) -> Iterator[Case]:
    count = math.ceil(len(frames) / _LONGEST_CASE) if spacing else len(frames)
    for part in np.array_split(np.arange(len(frames)), count):
        yield Case(tuple(frames[index] for index in part), spacing, _patient(frames[0][0]))


def _identity(source: Source) -> str:
    return source.identity if isinstance(source, DicomSource) else source.name


def _patient(source: Source) -> str:
    """Where no header names one, the top folder or a volume's subject stands in."""
    if isinstance(source, DicomSource):
        return source.patient or source.relative.parent.as_posix().split("/")[0]
    match = _SUBJECT.match(source.name)
    return match[0] if match and source.format.units != "grey levels" else source.name


def _require_pairs(cases: list[Case]) -> None:
    """Refuse pairs that do not line up, and data that is no noisier than its target."""
    pairs = {f[0]: t[0] for case in cases for f, t in zip(case.frames, case.targets, strict=True)}
    for low, full in pairs.items():
        if low.shape is None or low.shape != full.shape:
            with naming(low.path):
                if reason := _open(full).misplaced(_open(low)):
                    raise InputError(f"it {reason}")
    ratios = []
    for index in np.unique(np.linspace(0, len(cases) - 1, _PAIRS_CHECKED).astype(int)):
        low_hu, full_hu = (
            estimate_slice(s[len(s) // 2]).sigma_hu for s in cases[index].read() if s
        )
        ratios.append((low_hu + 0.1) / (full_hu + 0.1))
    if (ratio := np.median(ratios)) < _LEAST_NOISE_RATIO:
        cause = "they look swapped" if ratio < 1 / _LEAST_NOISE_RATIO else "they look the same"
        raise UsageError(
            f"the data must be noisier than its target, and has {ratio:.2f} times its noise: "
            f"{cause}"
        )


def split_by_patient(
    cases: list[Case], share: float, named: Sequence[str], seed: int
) -> tuple[list[Case], list[Case]]:
    """Training and validation cases. The second has the `named` patients, or `share` of all."""
    patients = sorted({case.patient for case in cases})
    if unknown := [name for name in named if name not in patients]:
        some = ", ".join(patients[:8]) + ", ..." * (len(patients) > 8)
        raise UsageError(f"validation_patients: the data has no {unknown[0]}; it has {some}")
    order = np.random.default_rng(seed).permutation(len(patients))
    held_out = set(named) or {patients[i] for i in order[: math.ceil(share * len(patients))]}
    if len(held_out) == len(patients):
        raise InputError(
            "validation is split by patient and would take every one, as when the data has only "
            "one; add a patient or set validation_share: 0"
        )
    return (
        [case for case in cases if case.patient not in held_out],
        [case for case in cases if case.patient in held_out],
    )


def draw_cases(cases: list[Case], count: int, rng: np.random.Generator) -> list[Case]:
    """A patient's chance grows with the root of their slice count, so no one patient dominates."""
    sizes: Counter[str] = Counter()
    for case in cases:
        sizes[case.patient] += len(case)
    weights = np.array([len(case) * sizes[case.patient] ** -0.5 for case in cases])
    is_thin = [case.spacing is not None and case.spacing.mm <= _THIN_MM for case in cases]
    weights[is_thin] *= _THIN_WEIGHT
    # Evenly spaced draws cover the cases more evenly than independent ones.
    marks = (np.arange(count) + rng.uniform()) / count * weights.sum()
    return [cases[index] for index in np.searchsorted(weights.cumsum(), marks)]
