"""The one place that decides whether a result is current, may be written, or must be refused."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from pathlib import Path

from ctqfm.engine.pipeline import Stage
from ctqfm.engine.plan import Plan
from ctqfm.engine.record import Entry, Record, stamp
from ctqfm.errors import InputError, OtherResult
from ctqfm.formats.format import Reader
from ctqfm.formats.opening import opener, runs_of_files
from ctqfm.formats.provenance import Fingerprint, digest_of
from ctqfm.formats.source import Source
from ctqfm.series import Spacing


@dataclass(frozen=True, slots=True)
class Task:
    """A file that the record does not vouch for.

    Attributes:
        place: its index in its run of files.
        state: a hash of the settings, and of the size and times of all that its results come from.
        is_current: whether its results proved to be there, so that it needs only a new entry.
    """

    place: int
    original: Source
    state: str
    is_current: bool


@dataclass(frozen=True)
class Chunk:
    """Tasks, and the run of files that they lie in. It may hold a halo of files with no task."""

    files: Sequence[Source]
    spacing: Spacing | None
    tasks: Sequence[Task]

    def fingerprint(
        self, place: int, settings: str, reach: int, digest: Callable[[int], str]
    ) -> Fingerprint:
        """Of the results for one file. `digest` gives the hash of the file at a place."""
        near = _within(place, reach, len(self.files))
        context = [(i - place, digest(i), self.files[i].distinction) for i in near]
        return Fingerprint(
            settings, digest(place), digest_of(context, len(near) > 1 and self.spacing)[:12]
        )

    def digests(self, opened: Callable[[int], Reader] | None = None) -> Callable[[int], str]:
        """Each file is hashed once, when it is first asked for. `opened` gives its reader."""
        reader = opened or opener(self.files)
        return cache(lambda i: self.files[i].format.digest(self.files[i], partial(reader, i)))


class Ledger:
    """Compares the fingerprint that a result should have with the one that it has.

    | What is there                        | Decision                  |
    | nothing                              | write                     |
    | the same fingerprint                 | skip                      |
    | other neighbours, all else the same  | write                     |
    | anything else                        | refuse, unless overwrite  |

    Where no file's size or times have changed since the record's entry, nothing need be read.

    Attributes:
        refusal: the first reason to refuse that `pending` has met.
    """

    def __init__(self, plan: Plan, record: Record, overwrite: bool) -> None:
        self._plan, self._record, self._overwrite = plan, record, overwrite
        self.refusal: OtherResult | None = None

    def pending(self, stage: Stage, originals: Sequence[Source]) -> Iterator[Chunk]:
        """Each run of the stage's inputs that has work left."""
        plan, step, places = self._plan, stage.step, self._plan.places(stage)
        settings, by_name = cache(step.settings), {each.name: each for each in originals}
        inputs = [plan.input_of(stage, each) for each in originals]
        runs = runs_of_files(inputs) if step.reach else [([each], None) for each in inputs]
        for files, spacing in runs:
            run, states, tasks = Chunk(files, spacing, ()), [*map(_state, files)], []
            digest = run.digests()
            for place, file in enumerate(files):
                original, wanted = by_name[file.name], settings(file.format.units)
                near = [states[i] for i in _within(place, step.reach, len(files))]
                scored = stage.windows and (stage.windows, _state(original))
                state = digest_of(wanted, states[place], near, len(near) > 1 and spacing, scored)
                entry = self._record.get(file.name, stage.name)
                if (
                    entry
                    and (entry.status, entry.source) == ("done", state)
                    and self._vouches(entry)
                ):
                    continue
                outputs = plan.outputs(stage, places, file)
                is_current = any(map(os.path.exists, chain(*outputs))) and self._is_current(
                    stage, file, outputs, entry, run.fingerprint(place, wanted, step.reach, digest)
                )
                tasks.append(Task(place, original, state, is_current))
            if tasks:
                yield replace(run, tasks=tasks)

    def _vouches(self, entry: Entry) -> bool:
        return all(stamp(self._plan.output / name) == old for name, old in entry.outputs.items())

    def _is_current(
        self,
        stage: Stage,
        file: Source,
        outputs: list[list[Path]],
        entry: Entry | None,
        wanted: Fingerprint,
    ) -> bool:
        """Whether all the results are there. If they may not be replaced either, that is noted."""
        is_current, writer = True, stage.step.writer(file.format)
        for paths in outputs:
            there = [path for path in paths if path.exists()]
            if writer.states_origin and paths[0] in there:
                found, is_whole = writer.fingerprint(paths[0]), True
            else:
                found, is_whole = (
                    self._recorded(entry, there),
                    bool(entry and entry.status == "done"),
                )
            is_current &= found == wanted and is_whole and there == paths
            if self._overwrite or self.refusal or not there:
                continue
            if found is None or found.settings != wanted.settings:
                strangers = [path for path in there if not self._recorded(entry, [path])]
                self.refusal = OtherResult(
                    (there if writer.states_origin else strangers or there)[0]
                )
            # A later stage's input is ours, and changes only where the stage before it was allowed.
            elif found.source != wanted.source and stage.parent is None:
                self.refusal = OtherResult(there[0], f"was made before {file.path} changed")
        return is_current

    def _recorded(self, entry: Entry | None, paths: list[Path]) -> Fingerprint | None:
        """The entry's fingerprint, if it says that these files are ours and they are untouched."""
        if not (entry and entry.fingerprint):
            return None
        stamps = (entry.outputs.get(os.path.relpath(p, self._plan.output), "") for p in paths)
        untouched = all(old in (None, stamp(p)) for old, p in zip(stamps, paths, strict=True))
        return Fingerprint.parse(entry.fingerprint) if untouched else None

    def require_unmixed(self, strangers: Callable[[Stage, Path], Iterator[Path]]) -> None:
        """A folder holds the results of one set of settings and one release. Stages may be added.

        With no record, results are known by their headers: `strangers` gives those in a folder.
        """
        if self._overwrite or not self._plan.is_folder:
            return
        now = {stage.name: stage.step.settings() for stage in self._plan.stages}
        changed = any(
            now.get(name) != old.get("settings") for name, old in self._record.stages.items()
        )
        if self._record.stages:
            is_mixed = changed and any(self.left_over(set()))
        else:
            is_mixed = any(any(strangers(s, self._plan.places(s)[0])) for s in self._plan.stages)
        if is_mixed:
            raise InputError(
                f"{self._plan.output} holds results of other settings or of another release; "
                "choose another output, or use --overwrite to replace them"
            )

    def left_over(self, done: set[str]) -> Iterator[Path]:
        """Recorded results that are still there, but for the plan's own of `done` files."""
        stages = {"", *(stage.name for stage in self._plan.stages)}
        entries = self._record.entries(lambda path, stage: path not in done or stage not in stages)
        paths = {self._plan.output / name for entry in entries for name in entry.outputs}
        return (path for path in paths if path.exists())


def _within(place: int, reach: int, count: int) -> range:
    return range(max(place - reach, 0), min(place + reach + 1, count))


def _state(source: Source) -> str:
    """Tools that edit a header can put its modification time back, but not its change time."""
    times = []
    for path in source.format.parts(source.path):
        try:
            status = path.stat()
        except OSError:
            continue
        times.append((status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return f"{source.distinction} {times}"
