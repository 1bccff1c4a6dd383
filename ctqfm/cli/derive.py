"""The commands that write images."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ctqfm.cli import options
from ctqfm.cli.output import SCORE_HEADING, account_for, printable, say, score_row, track
from ctqfm.defaults import DEFAULT_STRENGTH
from ctqfm.errors import UsageError

if TYPE_CHECKING:
    from ctqfm.batch.derive import Outcome
    from ctqfm.batch.steps import Step


@click.command()
@options.source
@options.output
@click.option("--strength", default=DEFAULT_STRENGTH, help="Share of the noise to remove, 0 to 1.")
@click.option("--sigma", type=float, metavar="HU", help="Noise level, in place of the estimate.")
@click.option("--schedule", default="adaptive", metavar="NAME", help="adaptive or paper.")
@click.option("--model", type=options.PATH, help="Model file.  [default: the shipped one]")
@options.device
@options.overwrite
def denoise(
    source: Path,
    output: str | None,
    strength: float,
    sigma: float | None,
    schedule: str,
    model: Path | None,
    device: str | None,
    overwrite: bool,
) -> int:
    """Denoise the CT images in a file or folder."""
    from ctqfm.batch.steps import denoise_step
    from ctqfm.devices import choose_device

    step = denoise_step(
        strength=strength,
        sigma_hu=sigma,
        schedule=schedule,
        model=model,
        device=choose_device(device),
    )
    return run_step(step, source, output, overwrite)


@click.command()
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
@options.device
@options.overwrite
def simulate(
    source: Path,
    output: str | None,
    dose: float | None,
    photons: float | None,
    gaussian: float,
    electronic: float,
    geometry: Path | None,
    views: int | None,
    sinogram: bool,
    seed: int,
    device: str | None,
    overwrite: bool,
) -> int:
    """Simulate a lower dose, by --dose or by --photons."""
    from ctqfm.batch.sinograms import write_sinograms
    from ctqfm.batch.steps import simulate_step
    from ctqfm.devices import choose_device
    from ctqfm.io.settings_file import read_settings
    from ctqfm.physics.scan import Scan
    from ctqfm.simulation import LowDose

    scan = (read_settings(geometry, Scan) if geometry else Scan()).with_views(views)
    if dose is None and photons is None:
        photons = scan.photons
    low_dose = LowDose(
        dose, photons, gaussian, electronic, scan.geometry if geometry or views else None
    )
    if not sinogram:
        step = simulate_step(low_dose, seed=seed, device=choose_device(device))
        return run_step(step, source, output, overwrite)
    if dose is not None or gaussian:
        raise UsageError("--sinogram goes with --photons, and not with --dose or --gaussian")
    outcome = write_sinograms(
        replace(scan, photons=photons, noise_sigma=None),
        source,
        output,
        scan_file=geometry,
        electronic=electronic,
        seed=seed,
        device=choose_device(device),
        overwrite=overwrite,
        track=track,
    )
    return _report(outcome, "scanned")


def run_step(step: "Step", source: Path, output: str | None, overwrite: bool) -> int:
    from ctqfm.batch.derive import derive

    return _report(derive(step, source, output, overwrite=overwrite, track=track), step.suffix)


def _report(outcome: "Outcome", done: str) -> int:
    status = account_for(outcome.found)
    if outcome.written or outcome.kept:
        kept = f", {outcome.kept} already there" if outcome.kept else ""
        failed = f", {len(outcome.found.failed)} failed" if status else ""
        say(f"{outcome.written} {done}{kept}{failed}")
        for path in outcome.outputs:
            click.echo(printable(path))
    return status


@click.command()
@click.option("-o", "--output", default="ctqfm_demo", type=options.PATH, help="Output folder.")
@options.seed
@options.device
@options.overwrite
def demo(output: Path, seed: int, device: str | None, overwrite: bool) -> None:
    """Scan, denoise, score and picture a generated phantom."""
    from ctqfm.batch.demo import PICTURE, run_demo
    from ctqfm.devices import choose_device

    results = run_demo(output, seed=seed, device=choose_device(device), overwrite=overwrite)
    click.echo(f"window {results['denoised'].window}\n{SCORE_HEADING}")
    for name, scores in results.items():
        click.echo(score_row(scores, name))
    click.echo(f"picture: {printable(output / PICTURE)}")
