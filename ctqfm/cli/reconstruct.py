"""The commands that reconstruct from few measurements."""

from typing import Any

import click

from ctqfm.cli import options
from ctqfm.cli.running import run_step
from ctqfm.defaults import CT_METHODS, DEFAULT_ACCELERATION, DEFAULT_VIEWS, MASKS, MRI_METHODS


def _beta(value: str) -> float | str:
    return "diffusion" if value in ("diffusion", "star", "*") else float(value)


def _shared_options(methods: tuple[str, ...]) -> options.Decorator:
    tuned = "  [default: tuned]"
    return options.together(
        options.source,
        options.output,
        click.option("--method", type=click.Choice(methods), default=methods[0]),
        click.option("--beta", type=_beta, metavar="B", help=f"-1 to 1, or diffusion.{tuned}"),
        click.option("--kappa", type=float, help=f"Scale of the prior's variance.{tuned}"),
        click.option("--steps", type=int, help=f"Network evaluations a sample.{tuned}"),
        click.option("--samples", default=1, help="Write the mean of so many, and OUT_std."),
        options.model,
        options.seed,
        options.of_the_engine,
    )


@click.group()
def reconstruct() -> None:
    """Reconstruct sparse-view CT or undersampled MRI."""


@reconstruct.command(cls=options.ReportingCommand)
@click.option(
    "--views", type=int, help=f"[default: {DEFAULT_VIEWS} for images, all that were measured]"
)
@options.geometry
@_shared_options(CT_METHODS)
def ct(**given: Any) -> int:
    """Reconstruct sinograms (.npy, TIFF), or scan CT images again with few views."""
    from ctqfm.steps.ct import ReconstructCt

    return run_step(ReconstructCt, given)


@reconstruct.command(cls=options.ReportingCommand)
@click.option(
    "--acceleration",
    type=float,
    help=f"[default: {DEFAULT_ACCELERATION:g} for images, all that was measured]",
)
@click.option("--mask", type=click.Choice(MASKS), default=MASKS[0], help="How to undersample.")
@click.option("--complex", "keep_phase", is_flag=True, help="From k-space, keep the phase.")
@_shared_options(MRI_METHODS)
def mri(**given: Any) -> int:
    """Reconstruct k-space (.h5, .npy), or undersample MR images (DICOM, volumes)."""
    from ctqfm.steps.mri import ReconstructMri

    return run_step(ReconstructMri, given)
