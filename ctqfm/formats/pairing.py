"""Match the same slice in two folders, such as a low and a full dose."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ctqfm.errors import InputError
from ctqfm.formats.dicom.header import DicomSource
from ctqfm.formats.search import Found
from ctqfm.formats.source import Source, split_name

_SAME_MM = 0.05


def pair_sources(references: Found, tests: Found) -> dict[Source, Source]:
    """Each test's reference. A volume has no header to pair by, so it pairs by its path alone."""
    if references.root.is_file() and tests.root.is_file():
        return {tests.sources[0]: references.sources[0]}
    partner = _pair_paths(references.sources, tests.sources)
    firsts, seconds = (
        [s for s in found.sources if isinstance(s, DicomSource)] for found in (references, tests)
    )
    partner |= {test: reference for reference, test in _pair_images(firsts, seconds)}
    if not partner and tests.sources:
        raise InputError(
            "no images pair up: none share a path, or a patient, kernel, thickness and position"
        )
    return partner


def _pair_paths(references: list[Source], tests: list[Source]) -> dict[Source, Source]:
    """By an equal path, or else by the only one that differs in its extension alone."""
    by_path, by_stem = {}, defaultdict(list)
    for source in references:
        if not isinstance(source, DicomSource):
            by_path[source.name] = source
            by_stem[_stem(source)].append(source)
    unplaced = [test for test in tests if not isinstance(test, DicomSource)]
    partner = {t: by_stem[_stem(t)][0] for t in unplaced if len(by_stem[_stem(t)]) == 1}
    partner |= {test: by_path[test.name] for test in unplaced if test.name in by_path}
    if len(set(partner.values())) < len(partner):
        return {test: its for test, its in partner.items() if test.name == its.name}
    return partner


def _stem(source: Source) -> tuple[object, str]:
    return source.relative.parent, split_name(source.relative)[0]


def _pair_images(
    references: list[DicomSource], tests: list[DicomSource]
) -> list[tuple[DicomSource, DicomSource]]:
    """`(reference, test)` by equal relative path, then by patient, kernel, thickness and position.

    An equal path counts only if the headers agree, since two exports can number their files
    differently. Anything ambiguous is an error.
    """
    by_path = {header.name: header for header in references}
    partner = {
        test: by_path[test.name]
        for test in tests
        if test.name in by_path and _agree(by_path[test.name], test)
    }
    taken = set(partner.values())
    free = _Index(header for header in references if header not in taken)
    claimed: dict[DicomSource, DicomSource] = {}
    for test in tests:
        if test in partner or not (candidates := free.at(test)):
            continue
        if len(candidates) > 1:
            raise _ambiguous(test, *candidates[:2])
        if (rival := claimed.setdefault(candidates[0], test)) is not test:
            raise _ambiguous(candidates[0], rival, test)
        partner[test] = candidates[0]
    return [(partner[test], test) for test in tests if test in partner]


class _Index:
    """Images by their key and position, so that pairing takes linear time."""

    def __init__(self, headers: Iterable[DicomSource]) -> None:
        self._cells: dict[tuple[object, int], list[DicomSource]] = defaultdict(list)
        for header in headers:
            if header.position_mm:
                self._cells[_key(header), round(sum(header.position_mm))].append(header)

    def at(self, header: DicomSource) -> list[DicomSource]:
        if not header.position_mm:
            return []
        cell = round(sum(header.position_mm))
        near = (self._cells.get((_key(header), cell + step), []) for step in (-1, 0, 1))
        return [other for others in near for other in others if _agree(other, header)]


def _key(header: DicomSource) -> tuple[str, str, float]:
    return header.patient, header.kernel.upper(), round(header.thickness_mm or 0, 2)


def _agree(first: DicomSource, second: DicomSource) -> bool:
    """Whether nothing that both headers state tells the two slices apart."""
    if any(a and b and a != b for a, b in zip(_key(first), _key(second), strict=True)):
        return False
    return all(
        a is None or b is None or np.abs(np.subtract(a, b)).max() <= _SAME_MM
        for a, b in (
            (first.position_mm, second.position_mm),
            (first.orientation, second.orientation),
        )
    )


def _ambiguous(one: DicomSource, first: DicomSource, second: DicomSource) -> InputError:
    return InputError(
        f"pairing is ambiguous: {one.path} matches both {first.path} and {second.path} in "
        "patient, kernel, thickness and position; give folders that hold one of them"
    )
