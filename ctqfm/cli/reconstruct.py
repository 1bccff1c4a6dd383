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
@sampling_options(CT_METHODS)
def ct(**given: Any) -> int:
    """Reconstruct sinograms (.npy, TIFF), or scan CT images again with few views."""
    from ctqfm.steps.ct import ReconstructCt

    return run_step(ReconstructCt, given)
