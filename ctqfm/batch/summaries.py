"""The files that sum a run up: the table of scores, and the report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctqfm.batch.guards import begins_with, check_own_file
from ctqfm.batch.plan import Plan
from ctqfm.batch.record import Record
from ctqfm.defaults import REPORT_START, REPORT_SUFFIXES, TABLE_START
from ctqfm.io.files import split_name
from ctqfm.io.search import Found

_TABLE, _REPORT = "scores.csv", "report.html"


@dataclass(frozen=True)
class Summaries:
    plan: Plan
    table: Path | None
    report: Path | None

    @classmethod
    def of(cls, plan: Plan, report: bool | str | Path, overwrite: bool) -> "Summaries":
        top = plan.output.path
        table = top / _TABLE if any(node.stage.windows for node in plan.nodes) else None
        if table:
            check_own_file(table, (".csv",), TABLE_START, overwrite)
        if report is True:
            report = (
                top / _REPORT
                if plan.output.is_folder
                else top.with_name(f"{split_name(top)[0]}.html")
            )
        if report:
            check_own_file(Path(report), REPORT_SUFFIXES, REPORT_START, overwrite)
        return cls(plan, table, Path(report) if report else None)

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.table, self.report) if path]

    def drop_from(self, found: Found) -> None:
        """In an output folder inside the input, an earlier run's are not input files."""
        starts = {".csv": TABLE_START} | dict.fromkeys(REPORT_SUFFIXES, REPORT_START)
        for path in [path for path in found.skipped if path.suffix in starts]:
            if begins_with(path, starts[path.suffix]):
                del found.skipped[path]

    def write(self, found: Found, record: Record) -> list[dict[str, Any]]:
        """Returns the mean scores. The modules are imported late because they are slow to."""
        left_out = found.skipped.keys() | found.failed.keys()
        means: list[dict[str, Any]] = []
        done = [file for file in found.files if file.path not in left_out]
        if self.table:
            from ctqfm.batch.scores import write_run_table

            means = write_run_table(done, record, self.table)
        if self.report:
            from ctqfm.batch.reports import write_run_report

            write_run_report(self.plan, found, done, means, self.report)
        return means
