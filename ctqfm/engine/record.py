"""The account of every run into an output folder, as one JSON object a line.

Lines are only added, so a kill costs at most the last one. A file's last line is its state.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

from ctqfm.errors import InputError, as_input_error
from ctqfm.formats.source import RECORD_NAME

FORMAT_VERSION = 1
Status = Literal["done", "skipped", "failed", "started"]


@dataclass(frozen=True)
class Entry:
    """What became of one input file.

    Attributes:
        path: below the input folder.
        stage: the name of one of a pipeline's several stages, or "" for the run as a whole.
        reason: why it was skipped or failed, or what fell short though it is done.
        source: a hash of the settings, and of the size and times of the input and its neighbours.
        fingerprint: of its results.
        outputs: the size and time of each file written, by its path from the output folder.
        scores: each has the stage's name, the window, and the figures.
        fit: the fields of the worst `Fit` among its slices of measured data.
        notes: what the step found or assumed.
        traceback: where a bug of ours made it fail.
    """

    path: str
    status: Status
    stage: str = ""
    reason: str | None = None
    sigma_hu: float | None = None
    source: str | None = None
    fingerprint: str | None = None
    outputs: dict[str, str | None] = field(default_factory=dict)
    scores: list[dict[str, Any]] = field(default_factory=list)
    fit: dict[str, Any] | None = None
    notes: list[str] = field(default_factory=list)
    traceback: str | None = None

    @property
    def findings(self) -> list[str]:
        """The notes and the fit, as lines for people. They name no file."""
        if self.fit is None:
            return self.notes
        from ctqfm.posterior.fit import Fit  # its package is slow to import

        fit = Fit(**self.fit)
        ignored = [f"does not fit: {fit.problem}"] if fit.problem else []
        return [*self.notes, f"fit: {fit}", *ignored]


class _Line(NamedTuple):
    offset: int
    length: int
    hash: int


def stamp(path: Path) -> str | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns}"


class Record:
    """Entries stay on disk, and only their places are held in memory.

    Attributes:
        stages: what each stage of the last run did, by its name.
        input: the folder that the last run read.
        was_cut_short: whether the last run did not end.
    """

    def __init__(self, path: Path | None = None, file: BinaryIO | None = None) -> None:
        self._path, self._file = path, file
        self._lines: dict[tuple[str, str], _Line] = {}
        self._unwritten: dict[tuple[str, str], Entry] = {}
        self._end = 0
        self.stages: dict[str, Any] = {}
        self.input: str | None = None
        self.was_cut_short = False
        self.format: object = FORMAT_VERSION
        if path:
            with path.open("rb") as lines:
                for line in lines:
                    if line.endswith(b"\n"):
                        self._take(line)

    def _take(self, line: bytes) -> None:
        offset, self._end = self._end, self._end + len(line)
        # A power cut can leave a line of zeros. Its file is then checked by its result instead.
        with suppress(ValueError, KeyError, TypeError):
            content = json.loads(line)
            if content["kind"] in ("file", "stage"):
                self._lines[content["path"], content.get("stage", "")] = _Line(
                    offset, len(line), hash(line)
                )
            elif content["kind"] == "run":
                self.format, self.input = content["format"], content.get("input")
                self.stages, self.was_cut_short = dict(content["stages"]), True
            elif content["kind"] == "end":
                self.was_cut_short = False

    def get(self, path: str, stage: str = "") -> Entry | None:
        if self._file is None or not (line := self._lines.get((path, stage))):
            return self._unwritten.get((path, stage))
        self._file.seek(line.offset)
        content = json.loads(self._file.read(line.length))
        return Entry(**{key: content[key] for key in Entry.__dataclass_fields__ if key in content})

    def __iter__(self) -> Iterator[Entry]:
        return self.entries(lambda path, stage: True)

    def entries(self, wanted: Callable[[str, str], bool]) -> Iterator[Entry]:
        """Those whose path and stage are `wanted`. No other is read."""
        return filter(None, (self.get(*key) for key in [*self._lines] if wanted(*key)))

    def add(self, entry: Entry) -> None:
        """A file whose state is as it was gets no new line."""
        key, stated = (
            (entry.path, entry.stage),
            {k: v for k, v in vars(entry).items() if v or v == 0},
        )
        line = _encode("stage" if entry.stage else "file", stated)
        if self._file is None:
            self._unwritten[key] = entry  # a single output file has no record beside it
        elif key not in self._lines or self._lines[key].hash != hash(line):
            self._append(line)

    def note(self, kind: Literal["run", "end"], **content: object) -> None:
        self._append(_encode(kind, {"format": FORMAT_VERSION, **content}))

    def _append(self, line: bytes) -> None:
        if self._file is None:
            return
        with as_input_error(f"cannot write {self._path}"):
            if os.fstat(self._file.fileno()).st_size > self._end:
                os.ftruncate(self._file.fileno(), self._end)
            written = 0
            while written < len(line):
                written += os.write(self._file.fileno(), line[written:])
        self._take(line)


def _encode(kind: str, content: dict[str, Any]) -> bytes:
    return json.dumps({"kind": kind, **content}, allow_nan=False).encode() + b"\n"


@contextmanager
def open_record(folder: Path | None, *, to_write: bool) -> Iterator[Record]:
    """To write, this waits until no other run is writing to the folder."""
    path = folder and folder / RECORD_NAME
    if path is None or not (to_write or path.is_file()):
        yield Record()
        return
    if to_write:
        with as_input_error(f"cannot write {path}"):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
    # Reads and appends alternate, and a full disk must leave nothing to flush, so no buffer.
    with path.open("a+b" if to_write else "rb", buffering=0) as file:
        if to_write:
            _lock(file)
        record = Record(path, file)
        if record.format != FORMAT_VERSION:
            raise InputError(
                f"{path} is in format {record.format!r}; this release reads {FORMAT_VERSION}"
            )
        yield record


def _lock(file: BinaryIO) -> None:
    import portalocker

    # Some cluster file systems have no locks.
    with suppress(portalocker.LockException):
        portalocker.lock(file, portalocker.LOCK_EX)
