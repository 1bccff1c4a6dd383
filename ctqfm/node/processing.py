"""Which received images are for the pipeline, and their way through the engine."""

import math
import os
import shutil
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ctqfm.devices import Arithmetic
from ctqfm.engine.pipeline import Pipeline
from ctqfm.engine.plan import Plan
from ctqfm.engine.record import open_record
from ctqfm.engine.run import Threads, find_inputs, run
from ctqfm.errors import InputError, as_input_error
from ctqfm.formats.dicom import Dicom
from ctqfm.formats.dicom.exchange import uids_of
from ctqfm.formats.dicom.header import DicomSource
from ctqfm.formats.provenance import Fingerprint, digest_of
from ctqfm.formats.search import Found
from ctqfm.formats.source import SPREAD_STEP
from ctqfm.node.receipts import Parcel, Result, pack
from ctqfm.progress import untracked

OUR_OWN = "our own result"
_DICOM = Dicom("HU")
_HEADER_BYTES, _FRAME_HEADER_BYTES = 2**16, 2**12  # of a result, generously


class Processed(NamedTuple):
    """`failed`, `skipped` and `remarks` are by image, as in the engine's `Outcome`."""

    parcel: Parcel
    failed: dict[Path, str]
    skipped: dict[Path, str]
    remarks: dict[Path, str]


class Processor:
    """A pipeline with its models loaded. Scores would have nowhere to go, so none are computed."""

    def __init__(self, pipeline: Pipeline, device: str | None) -> None:
        stages = tuple(replace(stage, windows=()) for stage in pipeline.stages)
        arithmetic = Arithmetic.choose(device)
        self._plan = Plan.of(replace(pipeline, stages=stages), Path(), Path(), arithmetic)
        self._select = pipeline.select
        self._derivations = [d for stage in self._plan.stages for d in stage.step.derivations("HU")]

    def inspect(self, path: Path) -> DicomSource | str:
        """The image's header, or the reason why the pipeline is not for it."""
        with as_input_error("cannot read the header"):
            source = _DICOM.inspect(path.parent, path.name) or "not DICOM"
        if not isinstance(source, DicomSource):
            return str(source)
        # The description tells our own where a router has removed the rest.
        if SPREAD_STEP in source.made_by_us or any(
            each.step in source.made_by_us or f"{source.description} ".startswith(f"{each.label} ")
            for each in self._derivations
        ):
            return OUR_OWN
        reason = self._plan.stages[0].step.reason_to_skip(source.made_by_us)
        return reason or self._select.reason_to_skip(source) or source

    def result_bytes(self, source: DicomSource | str) -> int:
        if isinstance(source, str):
            return 0
        headers = _HEADER_BYTES + source.shape[0] * _FRAME_HEADER_BYTES
        return len(self._derivations) * (2 * math.prod(source.shape) + headers)

    def process(self, images: Path, receipts: Path) -> Processed:
        """Results are written beside `images`. Those that an earlier call left are kept."""
        plan = replace(self._plan, output=images.with_name("results"), is_folder=True)
        outbox = images.with_name("outbox")
        shutil.rmtree(outbox, ignore_errors=True)
        outbox.mkdir()
        found = find_inputs(plan, self._select, images, untracked)
        _drop_superseded(found)
        remarks: dict[Path, str] = {}

        @cache
        def make(names: frozenset[str]) -> dict[tuple[str, str], Result]:
            sources = [source for source in found.sources if source.path.stem in names]
            results = _run(plan, replace(found, sources=sources), outbox, remarks)
            return {(result.series, result.image): result for result in results}

        parcel = pack(frozenset(source.path.stem for source in found.sources), make, receipts)
        return Processed(parcel, found.failed, found.skipped, remarks)


def require_readable(source: DicomSource) -> None:
    """Find now what the engine would fail on, while the sender can still be told."""
    if not (source.series_uid and source.instance_uid):
        raise InputError("SeriesInstanceUID or SOPInstanceUID is missing")
    _ = _DICOM.open(source).slice(0).pixel_mm


def _run(plan: Plan, found: Found, outbox: Path, remarks: dict[Path, str]) -> list[Result]:
    """Each result is linked into `outbox`, where a run on fewer images does not replace it."""
    results = []
    with open_record(plan.output, to_write=True) as record:
        remarks |= run(plan, found, record, True, Threads(), lambda *_: [], untracked).remarks
        for source in found.sources:
            entry = record.get(source.name)
            if not (entry and entry.status == "done"):
                continue
            fingerprint = Fingerprint.parse(entry.fingerprint or "")
            assert fingerprint and isinstance(source, DicomSource)
            origin = (source.path.stem, digest_of(source.instance_uid), fingerprint.source)
            for name in entry.outputs:
                uids = uids_of(plan.output / name)
                version = digest_of(uids.instance)
                path = outbox / f"{version}.dcm"
                with suppress(FileExistsError):
                    os.link(plan.output / name, path)
                results.append(Result(path, uids.sop_class, uids.series, *origin, version))
    return results


def _drop_superseded(found: Found) -> None:
    """An image that came again with a corrected position or number gives way to the newer copy.

    It has the same UID and pixels. Different images that share a UID are all kept.
    """
    by_uid: dict[str, list[DicomSource]] = defaultdict(list)
    for source in found.sources:
        assert isinstance(source, DicomSource)
        by_uid[source.instance_uid].append(source)
    superseded = set()
    for sources in (each for each in by_uid.values() if len(each) > 1):
        newer: set[tuple[int, object]] = set()
        for source in sorted(sources, key=lambda each: -each.path.stat().st_mtime_ns):
            with suppress(InputError):
                pixels = hash(_DICOM.open(source).stored.tobytes())
                marks = {(pixels, source.position_mm), (pixels, source.instance_number)}
                if marks & newer:
                    superseded.add(source.name)
                newer |= marks
    found.skip(lambda source: "sent again, corrected" if source.name in superseded else None)
