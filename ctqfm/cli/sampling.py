"""The options that both reconstruction commands give the sampler."""

import click

from ctqfm.cli import options


def _beta(value: str) -> float | str:
    return "diffusion" if value in ("diffusion", "star", "*") else float(value)


def sampling_options(methods: tuple[str, ...]) -> options.Decorator:
    tuned = "  [default: tuned]"
    return options.together(
        options.source,
        options.output,
        click.option("--method", type=click.Choice(methods), default=methods[0]),
        click.option("--beta", type=_beta, metavar="B", help=f"-1 to 1, or diffusion.{tuned}"),
        click.option("--kappa", type=float, help=f"Scale of the prior's variance.{tuned}"),
        click.option("--steps", type=int, help=f"Network evaluations a sample.{tuned}"),
        click.option("--samples", default=1, help="Write the mean of so many, and OUT_std."),
        click.option("--ignore-fit", is_flag=True, help="Use data that fails the check of fit."),
        options.model,
        options.seed,
        options.of_the_engine,
    )
