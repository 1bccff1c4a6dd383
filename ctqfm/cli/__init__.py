"""The command line. Commands import their work when they run, which keeps `--help` quick."""

import ctypes
import gc
import sys
import warnings
from collections.abc import Sequence

import click

from ctqfm.cli.images import demo, denoise, simulate
from ctqfm.cli.measure import estimate, evaluate
from ctqfm.cli.output import say
from ctqfm.cli.qa import qa
from ctqfm.cli.reconstruct import reconstruct
from ctqfm.cli.running import run_file
from ctqfm.cli.serve import serve
from ctqfm.cli.train import train
from ctqfm.cli.view import view
from ctqfm.errors import DiskFull, InputError, OurFault, UsageError
from ctqfm.version import VERSION

_ALLOCATIONS_BETWEEN_COLLECTIONS = 500_000
# With Python's 5 ms, a thread between two short torch calls waits for another's whole DICOM header.
# This saves about 3% of denoising's time on two cores.
_SWITCH_SECONDS = 2e-4


@click.group(
    commands=[
        *(demo, denoise, simulate, reconstruct, run_file, serve),
        *(estimate, evaluate, qa, view, train),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(VERSION, prog_name="ctqfm")
def commands() -> None:
    """Low-dose CT, DICOM in and DICOM out. Research software, not a medical device."""


def run(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 0 if all was done, 1 if something failed, 2 for wrong usage."""
    try:
        with warnings.catch_warnings():
            # Real headers are full of small faults, and pydicom's notes on them quote patient data.
            warnings.filterwarnings("ignore", module="pydicom")
            return commands.main(arguments, "ctqfm", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.ClickException as error:
        say(f"error: {error.format_message()}")
        return error.exit_code
    except DiskFull as error:
        say(f"error: {error}; make room, and run the same command again to finish")
        return 1
    except (InputError, OSError) as error:
        say(f"error: {error}")
        return 2 if isinstance(error, UsageError) else 1
    except click.Abort:
        say("interrupted; run the same command again to finish")
        return 130
    except MemoryError:
        say("error: out of memory")
        return 1
    except Exception as error:
        say(f"error: {OurFault(error)}")
        return 1


def _keep_freed_memory() -> None:
    """glibc gives a thread's spare heap back after each slice, and faults it in for the next.

    Keeping it halves the page faults of `denoise`. Only a command may set this for its process.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        top_pad, mmap_threshold = -2, -3
        mallopt(top_pad, 64 * 2**20)
        mallopt(mmap_threshold, 31 * 2**20)


def main() -> None:
    """The collector's passes over torch's objects, and their teardown, would take half a second."""
    _keep_freed_memory()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    sys.setswitchinterval(_SWITCH_SECONDS)
    status = run()
    gc.freeze()
    sys.exit(status)
