"""`ctqfm serve` beside `ctqfm denoise`: four of DCMTK's senders at once, and its receiver.

The target's size is `--series 10 --slices 300`. Linux only, as it reads the node's /proc.
DCMTK's receiver cannot be bound to loopback, so run this on a trusted network.
"""

import argparse
import hashlib
import os
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pydicom
from common import table
from timed_inputs import series

HOST, SENDERS = "127.0.0.1", 4
CTQFM = [sys.executable, "-m", "ctqfm"]


def dcmtk(name):
    """pynetdicom installs programs of the same names."""
    return Path(shutil.which("dcmconv") or sys.exit("needs DCMTK")).with_name(name)


def free_port():
    with socket.create_server((HOST, 0)) as server:
        return str(server.getsockname()[1])


def write_inputs(folder, count, slices):
    folder.mkdir()
    for number in range(count):
        series_uid = pydicom.uid.generate_uid()
        for path in series(folder / str(number), 512, slices).iterdir():
            dataset = pydicom.dcmread(path)
            dataset.SeriesInstanceUID = series_uid
            dataset.save_as(path)
    return sorted(folder.iterdir())


def images_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name[0] != ".")
    return {
        (each.SeriesInstanceUID, each.SOPInstanceUID, hashlib.sha256(each.PixelData).digest())
        for each in map(pydicom.dcmread, paths)
    }


def cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_command(root, pipeline):
    """Seconds on the clock and of CPU time."""
    start, cpu = time.perf_counter(), cpu_of_children()
    words = ["run", *pipeline] if pipeline else ["denoise"]
    line = [*CTQFM, *words, root / "in", "-o", root / "command"]
    subprocess.run(line, check=True, capture_output=True)
    return time.perf_counter() - start, cpu_of_children() - cpu


def time_node(root, pipeline, folders, wait):
    """The same from its start to the last delivery, and its peak MB after each series."""
    port, onward, peaks = free_port(), free_port(), []
    (root / "node").mkdir()
    receive = [dcmtk("storescp"), "--bit-preserving", "-od", root / "node", onward]
    serve = [*CTQFM, "serve", *pipeline, "--port", port, "--spool", root / "spool"]
    serve += ["--send-to", f"PACS@{HOST}:{onward}", "--wait", str(wait)]

    def send(folder):
        subprocess.run([dcmtk("storescu"), "+sd", "-aec", "CTQFM", HOST, port, folder], check=True)

    start = time.perf_counter()
    with (
        subprocess.Popen(receive) as receiver,
        subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as node,
        ThreadPoolExecutor(SENDERS) as senders,
    ):
        try:
            left = sum(len([*folder.iterdir()]) for folder in folders)
            for line in node.stderr:
                print(line, end="", file=sys.stderr)
                if "is listening" in line:
                    senders.map(send, folders)
                elif "results delivered" in line:
                    status = Path(f"/proc/{node.pid}/status").read_text().split()
                    peaks.append(round(int(status[status.index("VmHWM:") + 1]) * 1024 / 1e6))
                    if (left := left - int(line.split()[-3])) <= 0:
                        break
            seconds = time.perf_counter() - start
            ticks = Path(f"/proc/{node.pid}/stat").read_text().split()[13:15]
        finally:
            node.kill()
            receiver.kill()
    return seconds, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), peaks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipeline", nargs="?", help="in place of denoise; one set of results")
    parser.add_argument("--series", type=int, default=8)
    parser.add_argument("--slices", type=int, default=48)
    parser.add_argument("--wait", type=float, default=1)
    given = parser.parse_args()
    pipeline, total = [given.pipeline] if given.pipeline else [], given.series * given.slices
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        folders = write_inputs(root / "in", given.series, given.slices)
        os.sync()
        *node, peaks = time_node(root, pipeline, folders, given.wait)
        command = time_command(root, pipeline)
        delivered, expected = images_in(root / "node"), images_in(root / "command")
        left = len([*(root / "spool").rglob("*.dcm")])
    rates = [[total / seconds for seconds in each] for each in (command, node)]
    table(
        [f"{given.series} series of {given.slices} slices", "Slices a second", "A CPU-second"],
        [
            ["command", *(f"{rate:.1f}" for rate in rates[0])],
            ["node", *(f"{rate:.1f}" for rate in rates[1])],
            ["share", *(f"{ours / its:.0%}" for its, ours in zip(*rates, strict=True))],
        ],
    )
    print(f"{len(delivered & expected)} of {total} delivered with the command's UIDs and pixels")
    print(f"{len(delivered - expected)} others delivered; {left} images left in the spool")
    print("peak MB after each series:", *peaks)


if __name__ == "__main__":
    main()
