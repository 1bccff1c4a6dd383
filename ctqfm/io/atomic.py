"""Files that appear whole or not at all."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ctqfm.errors import InputError

PARTIAL_SUFFIX = ".ctqfm-partial"


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, then rename. A link at `path` is replaced, never written through."""
    with _partial(path, "") as partial:
        with partial.open("x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            # A worker that was given up for lost may still be writing the same result.
            if not os.path.samestat(os.fstat(file.fileno()), partial.stat()):
                raise InputError(f"another process is writing {path}")
        partial.replace(path)


@contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    """A folder beside `path`, for libraries that choose a format by the name they write to."""
    with _partial(path, "-folder") as folder:
        folder.mkdir()
        yield folder


def clear_partials(folder: Path) -> None:
    for partial in folder.glob(f".*{PARTIAL_SUFFIX}"):
        _remove(partial)


@contextmanager
def _partial(path: Path, kind: str) -> Iterator[Path]:
    """The name follows from the target, so a rerun clears away what a killed run left."""
    path.parent.mkdir(parents=True, exist_ok=True)
    name = hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]
    partial = path.with_name(f".{name}{kind}{PARTIAL_SUFFIX}")
    _remove(partial)
    try:
        yield partial
    finally:
        _remove(partial)


def _remove(partial: Path) -> None:
    if partial.is_dir() and not partial.is_symlink():
        shutil.rmtree(partial)
    else:
        partial.unlink(missing_ok=True)
