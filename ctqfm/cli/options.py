"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ctqfm.defaults import MAX_SEED, REPORT_SUFFIXES


class _Named(click.Path):
    """An empty word, as an unset shell variable gives, would mean the working folder."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":
            self.fail("the path is empty", param, ctx)
        return super().convert(value, param, ctx)


PATH = _Named(path_type=Path)
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class ReportingCommand(click.Command):
    """`--report` takes the next word only if that names a page, so it never swallows INPUT."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words = [
            "--report="
            if word == "--report" and not after.lower().endswith(REPORT_SUFFIXES)
            else word
            for word, after in zip(args, [*args[1:], ""], strict=False)
        ]
        return super().parse_args(ctx, words)


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


source = click.argument("source", metavar="INPUT", type=PATH)
device = click.option("--device", help="cpu, cuda or cuda:N.  [default: cuda where usable]")
seed = click.option("--seed", default=0, type=click.IntRange(0, MAX_SEED), help="Random seed.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace other results in the output.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
output = click.option(
    "-o", "--output", type=_Named(), help="Output file or folder.  [default: beside INPUT]"
)
geometry = click.option("--geometry", type=PATH, help="YAML file with the scan's geometry.")
model = click.option("--model", type=PATH, help="Model file.  [default: the shipped one]")
report = click.option(
    "--report",
    metavar="[FILE.html]",
    callback=lambda _context, _option, value: value is not None and (value or True),
    help="Write a page to judge the results by.",
)
of_the_engine = together(
    device,
    overwrite,
    click.option("--dry-run", is_flag=True, help="List what would be done, and write nothing."),
    report,
    click.option("--scheduler", metavar="ADDRESS", help="Work on a dask.distributed cluster."),
)
