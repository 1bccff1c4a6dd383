"""Messages and progress go to stderr, results to stdout."""

import json
import math
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ctqfm.defaults import SCORE_COLUMNS

if TYPE_CHECKING:
    from ctqfm.formats.search import Found

Item = TypeVar("Item")
SCORE_HEADING = "PSNR dB    SSIM  RMSE HU  bias HU     VIF  d'/ref"
_LISTED_FOR_EACH_REASON = 5
_SECONDS_BETWEEN_LINES = 60


def printable(text: object) -> str:
    """One line that cannot steer the terminal, whatever a file's name holds."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def say(message: str) -> None:
    click.echo(printable(message), err=True)


def track(items: Iterable[Item], total: int | None, doing: str) -> Iterator[Item]:
    """A bar on a terminal, and a line now and then in a log."""
    if sys.stderr.isatty():
        from rich import console, progress

        columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
        screen = console.Console(stderr=True)
        with progress.Progress(*columns, console=screen, transient=True) as bar:
            task = bar.add_task(doing, total=total)
            for item in items:
                yield item
                bar.advance(task)
        return
    start = told = time.monotonic()
    for count, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - told > _SECONDS_BETWEEN_LINES:
            left = timedelta(seconds=round((now - start) * ((total or count) / count - 1)))
            say(f"{doing}: {count}" + (f" of {total}, {left} left" if total else ""))
            told = now


def list_by_reason(verb: str, reasons: Mapping[Path, str]) -> None:
    for reason, count in Counter(reasons.values()).most_common():
        paths = [str(path) for path, why in reasons.items() if why == reason]
        more = ", ..." if count > _LISTED_FOR_EACH_REASON else ""
        say(f"{verb} {count}, {reason}: {', '.join(paths[:_LISTED_FOR_EACH_REASON])}{more}")


def account_for(found: "Found") -> int:
    """List what was skipped and what failed, and return the exit status."""
    list_by_reason("skipped", found.skipped)
    for path, reason in sorted(found.failed.items()):
        say(f"error: {path}: {reason}")
    return 1 if found.failed else 0


def print_json(content: dict[str, Any], found: "Found") -> None:
    for name, files in (("skipped", found.skipped), ("failed", found.failed)):
        content[name] = [{"path": path, "reason": why} for path, why in sorted(files.items())]
    click.echo(json.dumps(content, indent=2, default=str, allow_nan=False))


def score_row(figures: Mapping[str, Any], label: object, end: str = "") -> str:
    """None stands for the infinite PSNR of equal images, or for what could not be measured.

    `end` is `_low` or `_high` for the ends of the intervals.
    """
    psnr, ssim, rmse, bias, vif, detectability = (
        math.nan if (value := figures.get(name + end)) is None else value for name in SCORE_COLUMNS
    )
    psnr = math.inf if math.isnan(psnr) and not end else psnr
    # MR comes in any scale.
    errors = "  ".join(format(x, "7.0e" if 0 < abs(rmse) < 0.1 else "7.2f") for x in (rmse, bias))
    cells = f"{psnr:7.2f}  {ssim:6.4f}  {errors}  {vif:6.4f}  {detectability:6.3f}"
    return f"{cells.replace('nan', '  -')}  {printable(label)}"


def mean_rows(figures: Mapping[str, Any], label: object) -> str:
    """The means, and under them the ends of their intervals, if they have any."""
    ends = ("_low", "_high") if figures.get("ssim_low") is not None else ()
    intervals = (score_row(figures, f"  95% interval, {end[1:]}", end) for end in ends)
    return "\n".join([score_row(figures, label), *intervals])
