"""The command that reconstructs MRI."""

from typing import Any

import click

from ctqfm.cli import options
from ctqfm.cli.running import run_step
from ctqfm.cli.sampling import sampling_options
from ctqfm.defaults import DEFAULT_ACCELERATION, MASKS, MRI_METHODS


@click.command(cls=options.ReportingCommand)
@click.option(
    "--acceleration",
    type=float,
    help=f"[default: {DEFAULT_ACCELERATION:g} for images, all that was measured]",
)
@click.option("--mask", type=click.Choice(MASKS), default=MASKS[0], help="How to undersample.")
@click.option("--complex", "keep_phase", is_flag=True, help="From k-space, keep the phase.")
@click.option("--maps", type=options.PATH, help="Coil maps (.npy, .cfl, .mat).  [default: found]")
@click.option("--variable", metavar="NAME", help="The array to read in a MATLAB or HDF5 file.")
@click.option("--denoise", is_flag=True, help="From k-space, denoise the measured samples too.")
@sampling_options(MRI_METHODS)
def mri(**given: Any) -> int:
    """Reconstruct k-space (.h5, .mrd, .cfl, .mat, .npy), or undersample MR images."""
    from ctqfm.steps.mri import ReconstructMri

    return run_step(ReconstructMri, given)
