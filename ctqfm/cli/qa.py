"""The command that measures a denoiser as a physicist would."""

import json
from pathlib import Path

import click

from ctqfm.cli import options
from ctqfm.cli.output import printable, say, track
from ctqfm.defaults import DEFAULT_STRENGTH, QA_DOSES, QA_REPEATS, REPORT_START

_JSON_START = '{\n  "format": 1,\n  "model"'


@click.command()
@options.model
@click.option("-o", "--output", type=options.PATH, help="Folder for qa.html and qa.json.")
@click.option("--dose", "doses", multiple=True, default=QA_DOSES, help="May be repeated.")
@click.option(
    "--strength", "strengths", multiple=True, default=[DEFAULT_STRENGTH], help="May be repeated."
)
@click.option("--repeats", default=QA_REPEATS, help="Scans of each phantom.")
@options.as_json
@options.seed
@options.device
@options.overwrite
def qa(
    model: Path | None,
    output: Path | None,
    doses: tuple[float, ...],
    strengths: tuple[float, ...],
    repeats: int,
    as_json: bool,
    seed: int,
    device: str | None,
    overwrite: bool,
) -> None:
    """Measure HU accuracy, noise, resolution and detectability on a phantom."""
    from ctqfm.devices import choose_device
    from ctqfm.flow import load_model
    from ctqfm.io.atomic import atomic_file
    from ctqfm.jobs.summaries import check_own_file
    from ctqfm.quality.qa import KERNELS, assess
    from ctqfm.quality.qa_output import qa_json, qa_table, write_qa_page

    loaded = load_model(model, "qfm-ct")
    if output:
        check_own_file(output / "qa.html", (".html",), REPORT_START, overwrite)
        check_own_file(output / "qa.json", (".json",), _JSON_START, overwrite)
    measuring = assess(
        doses=doses,
        strengths=strengths,
        repeats=repeats,
        model=loaded,
        seed=seed,
        device=choose_device(device),
    )
    results = list(track(measuring, len(KERNELS) * len(doses) * len(strengths), "measuring"))
    content, rows = json.dumps(qa_json(results, loaded.digest), indent=2), qa_table(results)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    click.echo(content if as_json else "\n".join(lines))
    if output:
        write_qa_page(results, loaded.digest, output / "qa.html")
        with atomic_file(output / "qa.json") as file:
            file.write(content.encode())
        say(f"wrote qa.html and qa.json in {printable(output)}")
