"""The commands that print figures."""

import re
import statistics
from dataclasses import asdict
from pathlib import Path

import click

from ctqfm.cli import options
from ctqfm.cli.output import (
    SCORE_HEADING,
    account_for,
    mean_rows,
    print_json,
    printable,
    say,
    score_row,
    track,
)
from ctqfm.defaults import (
    DEFAULT_WINDOW,
    PEAK_WINDOW,
    REPORT_START,
    REPORT_SUFFIXES,
    SCORE_COLUMNS,
    TABLE_START,
    WINDOWS_HU,
)


@click.command()
@options.source
@click.option(
    "--method",
    type=click.Choice(["poisson", "white"]),
    default="poisson",
    help="poisson for CT noise, or the QFM paper's 2x2 estimator for white noise.",
)
@options.as_json
@options.device
def estimate(source: Path, method: str, as_json: bool, device: str | None) -> int:
    """Estimate each image's noise level in HU."""
    from ctqfm.devices import choose_device
    from ctqfm.jobs.estimates import estimate_files

    images, found = estimate_files(
        source, white=method == "white", device=choose_device(device), track=track
    )
    median = statistics.median(image.sigma_hu for image in images) if images else None
    if as_json:
        content = {"images": [*map(asdict, images)], "median_sigma_hu": median, "method": method}
        print_json(content, found)
    elif images:
        click.echo("sigma HU")
        for image in images:
            frame = f" frame {image.frame}" if image.frame else ""
            click.echo(f"{image.sigma_hu:8.1f}  {printable(image.path)}{frame}")
        click.echo(f"{median:8.1f}  median of {len(images)}")
    return account_for(found)


@click.command(cls=options.ReportingCommand)
@click.argument("reference", type=options.PATH)
@click.argument("test", type=options.PATH)
@click.option(
    "--window",
    metavar="NAME",
    help="".join(f"{name} [{a:g}, {b:g}], " for name, (a, b) in WINDOWS_HU.items())
    + f"peak, or LOW,HIGH.  [default: {DEFAULT_WINDOW} for CT, else peak]",
)
@options.as_json
@click.option("--csv", "table", type=options.PATH, metavar="FILE", help="Write every score.")
@options.report
@options.overwrite
def evaluate(
    reference: Path,
    test: Path,
    window: str | None,
    as_json: bool,
    table: Path | None,
    report: bool | str,
    overwrite: bool,
) -> int:
    """Score TEST against REFERENCE: PSNR, SSIM, RMSE, bias, VIF and detectability."""
    from ctqfm.jobs.comparison import evaluate_files, score_rows
    from ctqfm.jobs.reports import write_comparison_report
    from ctqfm.jobs.scores import intervals_of, write_table
    from ctqfm.jobs.summaries import check_own_file
    from ctqfm.quality import Window

    given = None if window is None else Window.named(window)
    page = Path("ctqfm_evaluation.html" if report is True else report) if report else None
    if table:
        check_own_file(table, (".csv",), TABLE_START, overwrite)
    if page:
        check_own_file(page, REPORT_SUFFIXES, REPORT_START, overwrite)
    pairs, found, chosen = evaluate_files(reference, test, given, track=track)
    is_hu = all(pair.reference.format.units == "HU" for pair in pairs)
    rows = score_rows(pairs, window or chosen.name)
    images, series = rows[: len(pairs)], rows[len(pairs) : -1]
    if as_json:
        content = {
            "window": asdict(chosen) | ({"high_hu": None} if chosen.name == PEAK_WINDOW else {}),
            "in_hu": is_hu,
            "mean": {name: rows[-1][name] for name in SCORE_COLUMNS} if rows else None,
            "interval": intervals_of(rows[-1]) if rows else None,
            "series": [
                {k: row[k] for k in ("series", "path", "images", *SCORE_COLUMNS)}
                | {"interval": intervals_of(row)}
                for row in series
            ],
            "images": [
                {"path": pair.test.path, "reference": pair.reference.path}
                | {name: row[name] for name in ("series", *SCORE_COLUMNS)}
                for pair, row in zip(pairs, images, strict=True)
            ],
        }
        print_json(content, found)
    elif rows:
        heading = f"window {chosen}\n{SCORE_HEADING}"
        click.echo(
            heading if is_hu else re.sub(r"(RMSE|bias) HU", r"   \1", heading).replace(" HU", "")
        )
        for pair, row in zip(pairs, images, strict=True):
            click.echo(score_row(row, pair.test.path))
        for row in series if len(series) > 1 else ():
            click.echo(
                mean_rows(row, f"series {row['series']} in {row['path']}: {row['images']} images")
            )
        click.echo(mean_rows(rows[-1], f"mean of {len(pairs)}"))
    if table:
        write_table(rows, table)
    if page and pairs:
        write_comparison_report({pair.test: pair.reference for pair in pairs}, found, rows, page)
        say(f"report: {page}")
    return account_for(found)
