"""Arguments and options that several commands share."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path)

source = click.argument("source", metavar="INPUT", type=PATH)
device = click.option("--device", help="cpu, cuda or cuda:N.  [default: cuda where usable]")
seed = click.option("--seed", default=0, type=click.IntRange(0, 2**63 - 1), help="Random seed.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace other results in the output.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
output = click.option(
    "-o", "--output", type=click.Path(), help="Output file or folder.  [default: beside INPUT]"
)
geometry = click.option("--geometry", type=PATH, help="YAML file with the scan's geometry.")
