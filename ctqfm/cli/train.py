"""The command that trains a model."""

from pathlib import Path

import click

from ctqfm.cli import options
from ctqfm.cli.output import printable, say


@click.command()
@click.argument("config", type=options.PATH)
@click.option(
    "--data",
    required=True,
    multiple=True,
    type=options.PATH,
    help="Routine-dose CT, or the low doses. It may be given more than once.",
)
@click.option("--target", type=options.PATH, help="The full doses that pair with --data.")
@click.option("-o", "--output", required=True, type=options.PATH, help="The model file to write.")
@click.option("--init", metavar="MODEL", help="A model file to start from, or 'shipped'.")
@options.seed
@options.device
@options.overwrite
def train(
    config: Path,
    data: tuple[Path, ...],
    target: Path | None,
    output: Path,
    init: str | None,
    seed: int,
    device: str | None,
    overwrite: bool,
) -> None:
    """Train a model from a YAML CONFIG. The same command resumes a stopped run."""
    from ctqfm import training
    from ctqfm.devices import choose_device
    from ctqfm.flow.model import shipped
    from ctqfm.io.settings_file import read_settings

    settings = read_settings(config, training.TrainingConfig)
    training.train(
        settings,
        data,
        output,
        target=target,
        init=shipped(settings.kind) if init == "shipped" else init,
        seed=seed,
        device=choose_device(device),
        overwrite=overwrite,
        report=say,
    )
    click.echo(printable(output))
