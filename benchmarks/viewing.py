"""How soon `ctqfm view` shows 1,000 slices in headless Chromium, and whether it reads them right.

The series is the real reduced-dose one, repeated along the table. It needs 1.1 GB of temporary
space. The peer is reading the same files with pydicom, as a viewer that loads them all must.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pydicom
from common import data, table
from selenium.webdriver import Keys

from ctqfm.viewer.inputs import find_series
from ctqfm.viewer.shown import Shown
from ctqfm.viewer.structure import find_structure

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from browsing import Viewer, chromium
from scans import hu_of, process

COUNT, SHAPE, CHECKED, TRIALS = 1000, (512, 512), 25, 20


def repeat(source, folder):
    datasets = [pydicom.dcmread(path) for path in sorted(source.glob("*.dcm"))]
    folder.mkdir()
    for index in range(COUNT):
        dataset = datasets[index % len(datasets)]
        dataset.InstanceNumber, dataset.SOPInstanceUID = index + 1, pydicom.uid.generate_uid()
        dataset.ImagePositionPatient[2] = round(-0.8 * index, 1)
        dataset.save_as(folder / f"{index + 1:04}.dcm")
    return folder


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def wrong_readouts(viewer, folders):
    rng, wrong = np.random.default_rng(0), 0
    for number in rng.integers(1, COUNT + 1, CHECKED):
        pixel = tuple(rng.integers(100, 412, 2))
        viewer.type("number", number)
        viewer.hover(viewer.spot(pixel, SHAPE))
        values = [hu_of(folder / f"{number:04}.dcm")[pixel] for folder in folders]
        wrong += viewer.readouts()[: len(values)] != values
    return wrong


def measure(browser, name, *folders):
    start = time.time()
    with process("view", *folders, "--no-browser") as command:
        try:
            viewer = Viewer(browser, command.stdout.readline())
            script = "return [performance.timeOrigin, +document.body.dataset.firstImageMs]"
            opened, drawn = np.divide(viewer.run(script), 1000)
            ticks = Path(f"/proc/{command.pid}/stat").read_text().split()[13:15]
            busy = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
            wrong = wrong_readouts(viewer, folders)
            viewer.press(Keys.HOME)
            step = np.median([timed(lambda: viewer.press(Keys.PAGE_DOWN)) for _ in range(15)])
            coronal, sagittal = (timed(lambda key=key: viewer.press(key)) for key in "cs")
            status = Path(f"/proc/{command.pid}/status").read_text()
        finally:
            command.terminate()
    peak_gb = int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e9
    peer = timed(lambda: [hu_of(path).size for each in folders for path in each.iterdir()])
    seconds = (drawn, opened + drawn - start, busy, peer, step, coronal, sagittal)
    return name, *(f"{each:.2f}" for each in seconds), f"{peak_gb:.2f}", f"{wrong} of {CHECKED}"


def lesions_ranked_first(output, mm, hu):
    """How often a disk that one slice lost from its soft tissue makes it the report's first."""
    (shown,) = map(Shown, find_series(output).series)
    cuts = [shown.cut(index).layers for index in range(len(shown))]

    def height(before, after):
        return find_structure(before - after, np.maximum(before, after) > -900).height

    highest, rng, found = max(height(**cut) for cut in cuts), np.random.default_rng(0), 0
    for cut in rng.choice(cuts, TRIALS):
        centre = rng.choice(np.argwhere(abs(cut["after"] - 40) < 60))
        pixels = np.linalg.norm(np.stack(np.indices(SHAPE), -1) - centre, axis=-1)
        lesion = hu * (pixels * shown.described()["mm"][1] <= mm / 2)
        found += height(cut["before"] + lesion, cut["after"]) > highest
    return f"{mm} mm, {hu} HU", f"{found} of {TRIALS}"


with tempfile.TemporaryDirectory() as scratch, chromium() as chrome:
    top, noisy = Path(scratch), data("ct/low-dose-series")
    denoise = [sys.executable, "-m", "ctqfm", "denoise", noisy, "-o", top / "denoised"]
    subprocess.run(denoise, check=True, capture_output=True)
    before, after = repeat(noisy, top / "before"), repeat(top / "denoised", top / "after")
    table(
        [
            "1,000 slices of 512²",
            "First image after the page is opened, s",
            "After the command starts, s",
            "The command's CPU until then, s",
            "pydicom reads them all, s",
            "Another slice, s",
            "First coronal, s",
            "Then sagittal, s",
            "Server's peak, GB",
            "Wrong readouts",
        ],
        [measure(chrome, "One series", before), measure(chrome, "Two", before, after)],
    )
    table(
        ["Lesion lost from one of 32 slices", "The report opens on it"],
        [
            lesions_ranked_first(top / "denoised", *each)
            for each in ((2, 100), (2, 200), (6, 15), (6, 30))
        ],
    )
