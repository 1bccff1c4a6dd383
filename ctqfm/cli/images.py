"""The commands that denoise and simulate."""

from pathlib import Path
from typing import Any

import click

from ctqfm.cli import options
from ctqfm.cli.output import SCORE_HEADING, printable, score_row
from ctqfm.cli.running import run_step
from ctqfm.defaults import DEFAULT_STRENGTH, NOISE_KINDS
from ctqfm.errors import UsageError


@click.command(cls=options.ReportingCommand)
@options.source
@options.output
@click.option(
    "--strength",
    type=float,
    help=f"Share of the noise to remove, 0 to 1.  [default: {DEFAULT_STRENGTH} for CT, else 1]",
)
@click.option("--sigma", type=float, metavar="HU", help="Noise level, in place of the estimate.")
@click.option("--schedule", default="adaptive", metavar="NAME", help="adaptive or paper.")
@click.option(
    "--neighbours/--no-neighbours", default=True, help="Use the adjacent slices of CT too."
)
@click.option(
    "--noise",
    type=click.Choice(NOISE_KINDS),
    default=NOISE_KINDS[0],
    help="gaussian and poisson are for PNG and TIFF images, and pass over CT files.",
)
@options.model
@click.option(
    "--denoiser",
    metavar="FILE.py:NAME",
    help="Run your own function (hu, pixel_mm) -> hu, or torch module. Also module:NAME.",
)
@options.of_the_engine
def denoise(noise: str, neighbours: bool, denoiser: str | None, **given: Any) -> int:
    """Denoise the CT images in a file or folder."""
    if denoiser is not None:
        from ctqfm.flow.named import from_anywhere
        from ctqfm.steps.denoising import DenoiseWith

        ours = [given.pop(name) for name in ("strength", "sigma", "model")]
        if (given.pop("schedule"), noise) != ("adaptive", "ct") or ours != [None] * len(ours):
            raise UsageError(
                "--denoiser is for CT, and takes the place of --model, --strength, --sigma and "
                "--schedule"
            )
        chosen = {"denoiser": from_anywhere(denoiser), "neighbours": neighbours}
        return run_step(DenoiseWith, given | chosen)
    if noise == "ct":
        from ctqfm.steps.denoising import Denoise

        return run_step(Denoise, given | {"neighbours": neighbours})
    from ctqfm.steps.photos import DenoisePhotos

    return run_step(DenoisePhotos, given | {"noise": noise})


@click.command(cls=options.ReportingCommand)
@options.source
@options.output
@click.option("--dose", type=float, help="Share of a real scan's own dose, in (0, 1].")
@click.option("--photons", type=float, help="Photons a ray, for a clean image; 1e5 is routine.")
@click.option("--gaussian", default=0.0, metavar="HU", help="With --photons: white image noise.")
@click.option("--electronic", default=0.0, help="With --photons: detector noise in photons.")
@options.geometry
@click.option("--views", type=int, help="Views, in place of the geometry's.")
@click.option("--sinogram", is_flag=True, help="With --photons: write sinograms and geometries.")
@options.seed
@options.of_the_engine
def simulate(sinogram: bool, **given: Any) -> int:
    """Simulate a lower dose, by --dose or by --photons."""
    if sinogram:
        from ctqfm.steps.simulating import SimulateSinograms

        return run_step(SimulateSinograms, given)
    from ctqfm.steps.simulating import Simulate

    return run_step(Simulate, given)


@click.command()
@click.option("-o", "--output", default="ctqfm_demo", type=options.PATH, help="Output folder.")
@options.seed
@options.device
@options.overwrite
def demo(output: Path, seed: int, device: str | None, overwrite: bool) -> None:
    """Scan, denoise, score and picture a generated phantom."""
    from ctqfm.jobs.demo import PICTURE, run_demo

    results = run_demo(output, seed=seed, device=device, overwrite=overwrite)
    click.echo(f"window {results['denoised'].window}\n{SCORE_HEADING}")
    for name, scores in results.items():
        click.echo(score_row(vars(scores), name))
    click.echo(f"picture: {printable(output / PICTURE)}")
