"""Messages and progress go to stderr, results to stdout."""

import json
import math
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from ctqfm.io.search import Found
    from ctqfm.quality import Scores

Item = TypeVar("Item")
SCORE_HEADING = "PSNR dB    SSIM  RMSE HU  bias HU"
_LISTED_FOR_EACH_REASON = 5


def printable(text: object) -> str:
    """One line that cannot steer the terminal, whatever a file's name holds."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def say(message: str) -> None:
    click.echo(printable(message), err=True)


def track(items: Sequence[Item]) -> Iterable[Item]:
    if not sys.stderr.isatty():
        return items
    from rich import console, progress

    return progress.track(items, "", console=console.Console(stderr=True), transient=True)


def account_for(found: "Found") -> int:
    """List what was skipped and what failed, and return the exit status."""
    for reason, count in Counter(found.skipped.values()).most_common():
        paths = [str(path) for path, why in found.skipped.items() if why == reason]
        more = ", ..." if count > _LISTED_FOR_EACH_REASON else ""
        say(f"skipped {count}, {reason}: {', '.join(paths[:_LISTED_FOR_EACH_REASON])}{more}")
    for path, reason in sorted(found.failed.items()):
        say(f"error: {path}: {reason}")
    return 1 if found.failed else 0


def print_json(content: dict[str, Any], found: "Found") -> None:
    for name, files in (("skipped", found.skipped), ("failed", found.failed)):
        content[name] = [{"path": path, "reason": why} for path, why in sorted(files.items())]
    click.echo(json.dumps(content, indent=2, default=str, allow_nan=False))


def score_fields(scores: "Scores") -> dict[str, float | None]:
    """JSON has no infinity or NaN, so those become null."""
    fields = {key: value for key, value in vars(scores).items() if key != "window"}
    return {key: value if math.isfinite(value) else None for key, value in fields.items()}


def score_row(scores: "Scores", label: object) -> str:
    numbers = (
        f"{scores.psnr_db:7.2f}  {scores.ssim:6.4f}  {scores.rmse_hu:7.2f}  {scores.bias_hu:7.2f}"
    )
    return f"{numbers}  {printable(label)}"
