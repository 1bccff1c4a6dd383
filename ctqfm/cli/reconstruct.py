"""The commands that reconstruct from few measurements."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ctqfm.cli import options
from ctqfm.cli.derive import run_step
from ctqfm.defaults import CT_METHODS, DEFAULT_ACCELERATION, DEFAULT_VIEWS, MASKS, MRI_METHODS

Decorator = Callable[[Callable[..., int]], Callable[..., int]]


def _beta(value: str) -> float | str:
    return "diffusion" if value in ("diffusion", "star", "*") else float(value)


def _shared_options(methods: tuple[str, ...]) -> Decorator:
    tuned = "  [default: tuned]"
    decorators = [
        options.source,
        options.output,
        click.option("--method", "name", type=click.Choice(methods), default=methods[0]),
        click.option("--beta", type=_beta, metavar="B", help=f"-1 to 1, or diffusion.{tuned}"),
        click.option("--kappa", type=float, help=f"Scale of the prior's variance.{tuned}"),
        click.option("--steps", type=int, help=f"Network evaluations a sample.{tuned}"),
        click.option("--samples", default=1, help="Write the mean of so many, and OUT_std."),
        click.option("--model", type=options.PATH, help="Prior.  [default: the shipped one]"),
        options.seed,
        options.device,
        options.overwrite,
    ]

    def decorate(command: Callable[..., int]) -> Callable[..., int]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


@click.group()
def reconstruct() -> None:
    """Reconstruct sparse-view CT or undersampled MRI."""


@reconstruct.command()
@click.option(
    "--views", type=int, help=f"[default: {DEFAULT_VIEWS} for images, all that were measured]"
)
@options.geometry
@_shared_options(CT_METHODS)
def ct(
    source: Path,
    output: str | None,
    views: int | None,
    geometry: Path | None,
    model: Path | None,
    seed: int,
    device: str | None,
    overwrite: bool,
    **method: Any,
) -> int:
    """Reconstruct sinograms (.npy, TIFF), or scan CT images again with few views."""
    from ctqfm.batch.ct import ct_step
    from ctqfm.devices import choose_device
    from ctqfm.io.settings_file import read_settings
    from ctqfm.physics.scan import Scan
    from ctqfm.posterior import Method

    scan = read_settings(geometry, Scan) if geometry else None
    step = ct_step(
        Method(**method),
        scan=scan,
        views=views,
        model=model,
        seed=seed,
        device=choose_device(device),
    )
    return run_step(step, source, output, overwrite)


@reconstruct.command()
@click.option(
    "--acceleration",
    type=float,
    help=f"[default: {DEFAULT_ACCELERATION:g} for images, all that was measured]",
)
@click.option("--mask", type=click.Choice(MASKS), default=MASKS[0], help="How to undersample.")
@click.option("--complex", "keep_phase", is_flag=True, help="From k-space, keep the phase.")
@_shared_options(MRI_METHODS)
def mri(
    source: Path,
    output: str | None,
    acceleration: float | None,
    mask: str,
    keep_phase: bool,
    model: Path | None,
    seed: int,
    device: str | None,
    overwrite: bool,
    **method: Any,
) -> int:
    """Reconstruct k-space (.h5, .npy), or undersample MR images (DICOM, NIfTI)."""
    from ctqfm.batch.mri import mri_step
    from ctqfm.devices import choose_device
    from ctqfm.posterior import Method

    step = mri_step(
        Method(**method),
        acceleration=acceleration,
        mask=mask,
        keep_phase=keep_phase,
        model=model,
        seed=seed,
        device=choose_device(device),
    )
    return run_step(step, source, output, overwrite)
