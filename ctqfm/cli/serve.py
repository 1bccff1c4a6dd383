"""The command that runs a DICOM node."""

import logging
import os
import signal
from pathlib import Path
from typing import Any

import click

from ctqfm.cli import options
from ctqfm.cli.output import printable
from ctqfm.node.settings import Caller, Receiver, Settings, Tls, checked_title

_PEM = click.Path(exists=True, dir_okay=False, path_type=Path)
_log = logging.getLogger("ctqfm.node")


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


@click.command()
@click.argument("pipeline", type=options.PATH, required=False)
@click.option("--port", required=True, type=int, help="Port to listen on.")
@click.option("--spool", required=True, type=options.PATH, help="Private folder for the images.")
@click.option("--send-to", required=True, metavar="AE@HOST:PORT", help="Who gets the results.")
@click.option("--wait", default=Settings.wait, help="Seconds of quiet that end a series.")
@click.option("--ae-title", default=Settings.title, help="This node's AE title.")
@click.option("--listen", default=Settings.listen, help="Address. Any but loopback needs --allow.")
@click.option("--allow", multiple=True, metavar="AE[@HOST]", help="A caller. Repeat it for more.")
@click.option("--tls-cert", type=_PEM, help="This node's certificate. It turns TLS on.")
@click.option("--tls-key", type=_PEM, help="Its key, unless that is in the same file.")
@click.option("--tls-ca", type=_PEM, help="Who signs peers' certificates. Callers then need one.")
@click.option("--tls-only", type=click.Choice(["receiving", "sending"]), help="TLS one way only.")
@click.option("--max-object-mb", default=Settings.max_object_mb, help="Largest object accepted.")
@click.option("--max-spool-gb", default=Settings.max_spool_gb, help="Images and results held.")
@options.device
def serve(pipeline: Path | None, device: str | None, **given: Any) -> None:
    """Receive CT over DICOM, denoise it or run a YAML PIPELINE, and send the results on."""
    tls = Tls(*(given.pop(f"tls_{name}") for name in ("cert", "key", "ca", "only")))
    given["send_to"] = Receiver.parse(given["send_to"])
    given["allow"] = tuple(Caller.parse(one) for text in given["allow"] for one in text.split(","))
    settings = Settings(title=checked_title(given.pop("ae_title")), tls=tls, **given)

    from ctqfm.engine.pipeline import Pipeline, Stage
    from ctqfm.node.service import Node
    from ctqfm.steps.denoising import Denoise

    steps = Pipeline((Stage(Denoise()),))
    if pipeline:
        from ctqfm.engine.pipeline_file import read_pipeline

        steps = read_pipeline(pipeline)
    node = Node(steps, settings, device)
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    _log.addHandler(handler)
    _log.setLevel(logging.INFO)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    node.serve()


def _stop(*_: object) -> None:
    """A kill loses nothing, so there is nothing to wait for."""
    os.write(2, b"stopped; the same command carries on\n")
    os._exit(0)
