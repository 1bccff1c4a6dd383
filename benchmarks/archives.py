"""How a run scales with the number of files, and what 20 kills leave behind."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import command, seconds, table

from ctqfm import body_phantom, simulate_photons
from ctqfm.formats.dicom.generated import generated_slice
from ctqfm.formats.dicom.writing import write_dataset
from ctqfm.formats.search import find_sources
from ctqfm.formats.source import RECORD_NAME

KILLS = 20


def archive(folder, count, a_series=100):
    scans = simulate_photons(np.stack([body_phantom(32, 11)] * 9), 11, 1e3, seed=0)
    for index in range(count):
        series, number = divmod(index, a_series)
        write_dataset(
            generated_slice(scans[index % 9], 1, f"P{series}", number),
            folder / f"{series}/{number}.dcm",
        )
    return folder


def results(folder):
    paths = [path for path in folder.rglob("*") if path.is_file() and path.name != RECORD_NAME]
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def scaling(work, start_up):
    for count, a_series in ((300, 300), (3_000, 3_000), (20_000, 100)):
        source = archive(work / str(count), count, a_series)
        (first, memory), (rerun, _) = (command("denoise", source) for _ in range(2))
        scan = seconds(lambda source=source: find_sources(source), 1)
        each_ms = 1000 * (first - start_up) / count
        yield [
            count,
            count // a_series,
            f"{each_ms:.1f}",
            f"{memory:.2f}",
            f"{(rerun - start_up) / scan:.2f}",
        ]


def killed(source, output):
    """Each run is killed at a random moment after it has begun to write."""
    whole = results(source.with_name(f"{source.name}_denoised"))
    rng, wrong, written = np.random.default_rng(0), 0, {}
    for _ in range(KILLS):
        with subprocess.Popen(
            [sys.executable, "-m", "ctqfm", "denoise", source, "-o", output]
        ) as run:
            while run.poll() is None and len([*output.rglob("*.dcm")]) == len(written):
                time.sleep(0.1)
            time.sleep(rng.uniform(0, 1))
            run.kill()
        written = {name: data for name, data in results(output).items() if name.suffix == ".dcm"}
        wrong += not written.items() <= whole.items()
    command("denoise", source, "-o", output)
    print(f"{KILLS} kills, with {len(written)} of {len(whole)} files done by the last.")
    print(f"Kills that left a wrong file: {wrong}. The rerun is equal: {results(output) == whole}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        start_up = min(command("denoise", archive(work / f"one{i}", 1))[0] for i in range(3))
        heading = ["Files", "Series", "ms a file", "Peak GB", "Idle rerun over one header scan"]
        table(heading, list(scaling(work, start_up)))
        killed(work / "3000", work / "killed")
