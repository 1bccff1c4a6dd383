"""The command that opens series in a browser."""

import time
import webbrowser
from contextlib import suppress
from pathlib import Path

import click

from ctqfm.cli import options
from ctqfm.cli.output import account_for, printable, say, track
from ctqfm.errors import InputError


@click.command()
@click.argument("before", type=options.PATH)
@click.argument("after", type=options.PATH, required=False)
@click.option("--series", "key", metavar="KEY", help="Only the series with this key from a report.")
@click.option("--list", "only_list", is_flag=True, help="Print each series' key and path, and end.")
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    metavar="N",
    help="On 127.0.0.1.  [default: any free one]",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def view(
    before: Path,
    after: Path | None,
    key: str | None,
    only_list: bool,
    port: int | None,
    no_browser: bool,
) -> int:
    """Look at every slice in a browser: one series, two, or results with their source."""
    from ctqfm.viewer.inputs import find_series
    from ctqfm.viewer.server import serving
    from ctqfm.workers import on_one_thread

    offer = find_series(before, after, track)
    series = [each for each in offer.series if each.key.startswith((key or "").strip().lower())]
    if not series:
        raise InputError(f"no series here has the key {key}; --list prints the keys")
    status = max(map(account_for, offer.searches))
    for remark in offer.remarks:
        say(remark)
    if only_list:
        for each in series:
            click.echo(printable(each.located))
        return status
    # Each request has a new thread, for which torch would start a team of its own.
    with on_one_thread(), serving(series, port or 0) as addresses, suppress(KeyboardInterrupt):
        click.echo(addresses.page)
        say(f"showing {len(series)} series; Ctrl-C ends it")
        if not no_browser:
            webbrowser.open(addresses.once)
        while True:
            time.sleep(60)  # on Windows, Ctrl-C would not end a wait for a thread
    return status
