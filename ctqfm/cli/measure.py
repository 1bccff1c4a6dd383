"""The commands that print figures."""

import statistics
from dataclasses import asdict
from pathlib import Path

import click

from ctqfm.cli import options
from ctqfm.cli.output import (
    SCORE_HEADING,
    account_for,
    print_json,
    printable,
    score_fields,
    score_row,
    track,
)
from ctqfm.defaults import DEFAULT_WINDOW, WINDOWS_HU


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
    from ctqfm.batch.measure import estimate_files
    from ctqfm.devices import choose_device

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


@click.command()
@click.argument("reference", type=options.PATH)
@click.argument("test", type=options.PATH)
@click.option(
    "--window",
    default=DEFAULT_WINDOW,
    metavar="NAME",
    help="".join(f"{name} [{a:g}, {b:g}], " for name, (a, b) in WINDOWS_HU.items())
    + "or LOW,HIGH.",
)
@options.as_json
def evaluate(reference: Path, test: Path, window: str, as_json: bool) -> int:
    """Score TEST against REFERENCE: PSNR, SSIM, RMSE and HU bias."""
    from ctqfm.batch.measure import evaluate_files
    from ctqfm.quality import Scores, Window

    chosen = Window.named(window)
    pairs, found = evaluate_files(reference, test, chosen, track=track)
    mean = Scores.mean([pair.scores for pair in pairs]) if pairs else None
    if as_json:
        images = [
            {"path": pair.test, "reference": pair.reference, **score_fields(pair.scores)}
            for pair in pairs
        ]
        content = {"window": asdict(chosen), "mean": mean and score_fields(mean), "images": images}
        print_json(content, found)
    elif mean:
        click.echo(f"window {chosen}\n{SCORE_HEADING}")
        for pair in pairs:
            click.echo(score_row(pair.scores, pair.test))
        click.echo(score_row(mean, f"mean of {len(pairs)}"))
    return account_for(found)
