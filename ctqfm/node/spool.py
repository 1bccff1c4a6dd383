"""The folder in which a node holds images until their results are delivered.

Every name in it is a hash, so nothing that a sender states decides a path. Each change is a rename,
so a kill at any moment leaves a spool from which the next start carries on.
"""

import errno
import json
import os
import shutil
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import portalocker

from ctqfm.errors import InputError, UsageError
from ctqfm.io.atomic import PARTIAL_SUFFIX, atomic_file

FORMAT_VERSION = 1
_MARKER = "ctqfm-spool.json"
_SPARE_BYTES = 2**20  # of the disk, for records and receipts

ResultBytes = Callable[[Path], int]
"""How much room the results of an image will take."""


class Spool:
    """An open spool, which no other node can open.

    Room for an image's results is set aside when it is accepted. A spool that filled with images
    alone could never be emptied.

    Attributes:
        receipts: the folder that tells what has been sent.
    """

    def __init__(self, root: Path, most_bytes: float, result_bytes: ResultBytes) -> None:
        self._marker = _claim(root)
        self._most_bytes, self._result_bytes = most_bytes, result_bytes
        self._scratch, self._incoming, self._work, self.receipts = folders = [
            root.absolute() / name for name in ("scratch", "incoming", "work", "sent")
        ]
        for folder in folders:
            folder.mkdir(exist_ok=True)
        sync_folder(root)
        for path in self._scratch.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        self._lock = threading.Lock()
        # By folder of images: their bytes and their results', and how much of that is yet to come.
        self._taken: Counter[Path] = Counter()
        self._promised: Counter[Path] = Counter()
        for series in self.series():
            self._measure(self._incoming / series)
            self._measure(self.images(series))

    def series(self) -> list[str]:
        """Those that are held. The last one worked on comes last, in case it ended the node."""
        folders = sorted(self._work.iterdir(), key=lambda folder: folder.stat().st_mtime)
        begun = [folder.name for folder in folders if folder.is_dir()]
        waiting = {folder.name for folder in self._incoming.iterdir() if folder.is_dir()}
        return [*(waiting - {*begun}), *begun]

    def folder(self, series: str) -> Path:
        return self._work / series

    def images(self, series: str) -> Path:
        return self._work / series / "images"

    @contextmanager
    def written(self, parts: Iterable[bytes | memoryview]) -> Iterator[Path]:
        """A file on disk, which is removed unless it is given to `add`."""
        descriptor, name = tempfile.mkstemp(".dcm", dir=self._scratch)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.writelines(parts)
                file.flush()
                os.fsync(file.fileno())
            yield Path(name)
        finally:
            Path(name).unlink(missing_ok=True)

    def add(self, file: Path, series: str, image: str, result_bytes: int) -> None:
        """Once this returns, the image outlives a power cut. It replaces one of the same name."""
        folder, needed = self._incoming / series, file.stat().st_size + result_bytes
        with self._lock:
            if self._taken.total() + needed > self._most_bytes:
                raise OSError(errno.EDQUOT, "the spool is at its limit (--max-spool-gb)")
            free = shutil.disk_usage(self._incoming).free - _SPARE_BYTES
            if self._promised.total() + result_bytes > free:
                raise OSError(errno.ENOSPC, "the disk has no room for its results")
            self._move([(file, f"{image}.dcm")], folder)
            self._taken[folder] += needed
            self._promised[folder] += result_bytes

    def take(self, series: str) -> None:
        """Put what has arrived with the series' other images, where only the caller touches it."""
        arrived, images = self._incoming / series, self.images(series)
        with self._lock:
            images.mkdir(parents=True, exist_ok=True)
            os.utime(images.parent)
            if arrived.exists():
                sync_folder(self._work)
                sync_folder(images.parent)
                self._move([(path, path.name) for path in arrived.iterdir()], images)
                arrived.rmdir()
            self._measure(arrived)
            self._measure(images)

    def note_processed(self, series: str) -> None:
        with self._lock:
            del self._promised[self.images(series)]

    def clear(self, series: str, keep: Iterable[Path]) -> None:
        """Remove a series' work. The images to `keep` wait again, unless a newer copy does."""
        arrived, gone = self._incoming / series, self._scratch / series
        with self._lock:
            if kept := [(path, path.name) for path in keep if not (arrived / path.name).exists()]:
                self._move(kept, arrived)
            self.folder(series).rename(gone)
            self._measure(arrived)
            self._measure(self.images(series))
        shutil.rmtree(gone)

    def _move(self, files: list[tuple[Path, str]], folder: Path) -> None:
        if not (folder.exists() and self._taken[folder]):
            folder.mkdir(exist_ok=True)
            sync_folder(folder.parent)
        for path, name in files:
            path.replace(folder / name)
        sync_folder(folder)

    def _measure(self, folder: Path) -> None:
        """The largest image stands for the others, which spares reading every header."""
        del self._taken[folder], self._promised[folder]
        if sizes := {path: path.stat().st_size for path in folder.glob("*.dcm")}:
            with suppress(InputError):
                largest = max(sizes, key=sizes.__getitem__)
                self._promised[folder] = len(sizes) * self._result_bytes(largest)
            self._taken[folder] = sum(sizes.values()) + self._promised[folder]


def sync_folder(folder: Path) -> None:
    """A new name is safe only once its folder is written too. Windows cannot open a folder."""
    if os.name != "nt":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _claim(root: Path) -> portalocker.Lock:
    """Make or check the spool, make it private, and lock it."""
    marker = root / _MARKER
    if root.exists() and not root.is_dir():
        raise UsageError(f"the spool {root} is a file")
    root.mkdir(0o700, parents=True, exist_ok=True)
    if os.name != "nt" and root.stat().st_uid != os.getuid():
        raise UsageError(f"the spool {root} belongs to another user; name a new folder")
    if not marker.exists():
        names = {path.name for path in root.iterdir() if path.suffix != PARTIAL_SUFFIX}
        if names - {"lost+found", ".DS_Store"}:
            raise UsageError(f"{root} holds other files and is no spool; name a new folder")
        with atomic_file(marker) as file:
            file.write(json.dumps({"format": FORMAT_VERSION}).encode())
        sync_folder(root.absolute().parent)
    lock = portalocker.Lock(marker, "r+", timeout=0)
    try:
        found = json.load(lock.acquire())["format"]
    except portalocker.AlreadyLocked:
        raise InputError(f"another node is using the spool {root}") from None
    except (ValueError, KeyError, TypeError):
        found = "unknown"
    if found != FORMAT_VERSION:
        lock.release()
        raise InputError(f"{root} is in format {found}; this release reads {FORMAT_VERSION}")
    root.chmod(0o700)
    return lock
