"""What a run finds, and what it has left to do."""

from dataclasses import dataclass
from pathlib import Path

from ctqfm.batch.guards import (
    check_settings,
    check_targets,
    drop_own_results,
    recorded_results,
)
from ctqfm.batch.job import source_of
from ctqfm.batch.plan import Plan
from ctqfm.batch.record import Entry, Record, fingerprint, stamp
from ctqfm.io.files import File
from ctqfm.io.search import Found, find_images
from ctqfm.progress import Track


def find_inputs(plan: Plan, source: Path, record: Record, track: Track) -> Found:
    first, ignore = plan.nodes[0].step, recorded_results(plan, source, record)
    found = find_images(source, first.modality, plan.suffixes, ignore=ignore, track=track)
    drop_own_results(plan, found)
    if first.derivations[0].step == "denoise":
        found.skip(
            lambda file: "already denoised" if file.made_by_us[-1:] == ("denoise",) else None
        )
    found.skip(plan.pipeline.select.reason_to_skip)
    return found


@dataclass(frozen=True)
class Survey:
    """The files to work on. The record vouches for the rest, which are not opened again."""

    plan: Plan
    found: Found
    record: Record
    settings: str
    pending: list[File]

    @classmethod
    def of(cls, plan: Plan, found: Found, record: Record) -> "Survey":
        settings = fingerprint([plan.settings, [node.stage.windows for node in plan.nodes]])
        survey = cls(plan, found, record, settings, [])
        survey.pending.extend(file for file in found.files if not survey._is_done(file))
        return survey

    def check(self, overwrite: bool) -> set[Path]:
        """Raise unless the work is safe, and return the folders that it writes to."""
        check_settings(self.plan, self.record, overwrite)
        return check_targets(self.plan, self.found, self.pending, self._earlier, overwrite)

    def source(self, file: File) -> str:
        return source_of(self.plan, self.settings, file)

    def _earlier(self, file: File) -> Entry | None:
        entry = self.record.get(file.name)
        return entry if entry and entry.source == self.source(file) else None

    def _is_done(self, file: File) -> bool:
        entry, top = self._earlier(file), self.plan.output.path
        if entry is None or entry.status != "done":
            return False
        return all(stamp(top / name) == written for name, written in entry.outputs.items())
