"""What the benchmarks share. Real scans are found through CTQFM_DATA."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ctqfm.formats.dicom.stack import read_stack
from ctqfm.formats.search import find_sources


def data(part):
    if "CTQFM_DATA" not in os.environ:
        sys.exit("set CTQFM_DATA to the data folder; docs/figures.md gives its layout")
    return Path(os.environ["CTQFM_DATA"]) / part


class Frame(NamedTuple):
    hu: np.ndarray
    pixel_mm: tuple[float, float]
    padding: np.ndarray
    stored: np.ndarray


def frames(folder):
    """`(source, first frame)` for each CT file."""

    def first(source):
        reader = source.format.open(source)
        image = reader.slice(0)
        return Frame(image.values.numpy(), image.pixel_mm, image.padding.numpy(), reader.stored[0])

    return [(source, first(source)) for source in find_sources(folder).require_all()]


def run_of(part):
    """A folder's slices in order, with air in place of padding, their pixel size and spacing."""
    stack = read_stack(data(part))
    return stack.hu.clip(-1024), *np.linalg.norm(stack.affine[:3, [0, 2]], axis=0).tolist()


def command(*arguments, **environment):
    """Run ctqfm in a new process. Returns its seconds and its peak memory in GB."""
    start = time.perf_counter()
    # A child inherits its parent's peak, so the measuring is left to a small process in between.
    measure = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    line = [
        sys.executable,
        "-S",
        "-c",
        measure,
        sys.executable,
        "-m",
        "ctqfm",
        *map(str, arguments),
    ]
    kilobytes = int(subprocess.check_output(line, env=os.environ | environment))
    return time.perf_counter() - start, kilobytes * 1024 / 1e9


def seconds(work, repeats=3):
    """The median time of `work()`, after one call to warm up."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def table(heading, rows):
    """Print Markdown."""
    for row in (heading, ["---"] * len(heading), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
