"""The files that sum a run up: the table of scores, and the report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctqfm.defaults import REPORT_START, REPORT_SUFFIXES, TABLE_START
from ctqfm.engine.guards import require_writable
from ctqfm.engine.plan import Plan
from ctqfm.engine.record import Record
from ctqfm.errors import InputError, OtherResult, UsageError
from ctqfm.formats.search import Found
from ctqfm.formats.source import has_suffix, split_name

_TABLE, _REPORT = "scores.csv", "report.html"


@dataclass(frozen=True)
class Summaries:
    plan: Plan
    table: Path | None
    report: Path | None

    @classmethod
    def of(cls, plan: Plan, report: bool | str | Path, overwrite: bool) -> "Summaries":
        top = plan.output
        table = top / _TABLE if any(stage.windows for stage in plan.stages) else None
        if table:
            check_own_file(table, (".csv",), TABLE_START, overwrite)
        if report is True:
            report = (
                top / _REPORT if plan.is_folder else top.with_name(f"{split_name(top)[0]}.html")
            )
        if report:
            check_own_file(Path(report), REPORT_SUFFIXES, REPORT_START, overwrite)
        return cls(plan, table, Path(report) if report else None)

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.table, self.report) if path]

    def write(self, found: Found, record: Record) -> list[dict[str, Any]]:
        """Returns the mean scores. The modules are imported late because they are slow to."""
        left_out = found.skipped.keys() | found.failed.keys()
        means: list[dict[str, Any]] = []
        done = [source for source in found.sources if source.path not in left_out]
        if self.table:
            from ctqfm.jobs.scores import write_run_table

            means = write_run_table(done, record, self.table)
        if self.report:
            from ctqfm.jobs.reports import write_run_report

            write_run_report(self.plan, found, done, record, means, self.report)
        return means


def drop_summaries(found: Found) -> None:
    """In an output folder inside the input, an earlier run's table and report are no input."""
    starts = {".csv": TABLE_START} | dict.fromkeys(REPORT_SUFFIXES, REPORT_START)
    for path in [path for path in found.skipped if path.suffix in starts]:
        if _begins_with(path, starts[path.suffix]):
            del found.skipped[path]


def check_own_file(path: Path, suffixes: tuple[str, ...], start: str, overwrite: bool) -> None:
    """A report or a table may replace an earlier one, which begins with `start`."""
    if not has_suffix(path, suffixes):
        raise UsageError(f"{path} must end in {' or '.join(suffixes)}")
    require_writable(path.parent)
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if path.exists() and not overwrite and not _begins_with(path, start):
        raise OtherResult(path)


def _begins_with(path: Path, start: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(start.encode())) == start.encode()
