"""The commands that reconstruct from few measurements."""

from typing import Any

import click

from ctqfm.cli import options
from ctqfm.cli.mri import mri
from ctqfm.cli.running import run_step
from ctqfm.cli.sampling import sampling_options
from ctqfm.defaults import CT_METHODS, DEFAULT_VIEWS


@click.group(commands=[mri])
def reconstruct() -> None:
    """Reconstruct sparse-view CT or undersampled MRI."""


@reconstruct.command(cls=options.ReportingCommand)
@click.option(
    "--views", type=int, help=f"[default: {DEFAULT_VIEWS} for images, all that were measured]"
)
@options.geometry
@click.option("--variable", metavar="NAME", help="The sinogram in a MATLAB or HDF5 file.")
@click.option("--flats", type=options.PATH, help="Counts with no object (.npy, TIFF).")
@click.option("--darks", type=options.PATH, help="Counts with the beam off.")
@click.option("--slices", metavar="A:B", help="Only slices A to B - 1 of a stack of sinograms.")
@click.option("--remove-stripes", is_flag=True, help="Remove the stripes that become rings.")
@sampling_options(CT_METHODS)
def ct(**given: Any) -> int:
    """Reconstruct projections (HDF5, MATLAB, TIFF, .npy), or scan CT images with few views."""
    from ctqfm.steps.ct import ReconstructCt

    return run_step(ReconstructCt, given)
