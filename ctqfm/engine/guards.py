"""The checks that keep results off the input, off each other, and from being read back as input."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from ctqfm.engine.pipeline import Stage
from ctqfm.engine.plan import Plan
from ctqfm.engine.record import Record
from ctqfm.errors import InputError, UsageError, as_input_error
from ctqfm.formats.search import SPREAD_REASON, Found
from ctqfm.formats.source import Source


def recorded_results(plan: Plan, source: Path, record: Record) -> Callable[[Path], bool] | None:
    """Tells the files that earlier runs wrote to an output folder inside the input."""
    top, root = plan.output.resolve(), source.resolve()
    if any(root == place.resolve() for stage in plan.stages for place in plan.places(stage)):
        raise UsageError(f"the output {plan.output} would overwrite the input")
    if not top.is_relative_to(root):
        return None
    written = {os.path.normpath(top / name) for entry in record for name in entry.outputs}
    return lambda path: str(path) in written


def drop_own_results(plan: Plan, found: Found) -> None:
    """Results that the record lacks are known by their headers, and are not read back either."""
    root = found.root.resolve()
    places = [place.resolve() for stage in plan.stages for place in plan.places(stage)]
    places = [place for place in places if not root.is_relative_to(place)]

    def is_inside(path: Path) -> bool:
        return any(path.resolve().is_relative_to(place) for place in places)

    found.sources = [s for s in found.sources if not (s.made_by_us and is_inside(s.path))]
    for path in [p for p, why in found.skipped.items() if why == SPREAD_REASON and is_inside(p)]:
        del found.skipped[path]


def check_targets(plan: Plan, found: Found, pending: Iterable[tuple[Stage, Source]]) -> set[Path]:
    """Refuse to write over an input or to one name twice, and return the folders written to."""
    places = {stage.name: plan.places(stage) for stage in plan.stages}
    folders, renamed, taken = set(), set(), {}
    for stage, source in pending:
        for target in chain(*plan.outputs(stage, places[stage.name], source)):
            folders.add(target.parent)
            if target in renamed:
                raise InputError(
                    f"two inputs differ only in their extension, and both give {target}"
                )
            if target.name != source.path.name or not source.shape:
                renamed.add(target)
            with suppress(OSError):
                taken[_file_id(target)] = target
    for folder in folders:
        require_writable(folder)
    named = (path for stage in plan.stages for path in stage.step.named_files.values())
    parts = (path for source in found.sources for path in source.format.parts(source.path))
    for path in chain(named, found.skipped, found.failed, parts) if taken else ():
        with suppress(OSError):
            if clash := taken.get(_file_id(path)):
                raise UsageError(f"the output {clash} would overwrite an input file")
    return folders


def other_results(found: Found, stage: Stage, place: Path) -> Iterator[Path]:
    """Images of ours, not made as `stage` would, in the folders that it writes to below `place`."""
    inputs = {*found.skipped, *(source.path for source in found.sources)}
    for folder in {(place / source.name).parent for source in found.sources}:
        for path in sorted(set(folder.iterdir()) - inputs) if folder.is_dir() else ():
            for format in (each for each in stage.step.formats if each.states_origin):
                with suppress(InputError, MemoryError), as_input_error("cannot read"):
                    source = path.is_file() and format.inspect(folder, path.name)
                    if isinstance(source, Source) and source.made_by_us:
                        made = format.fingerprint(path)
                        if not made or made.settings != stage.step.settings(format.units):
                            yield path


def require_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"cannot write to {folder}: {nearest} is a file")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write to {folder}: {nearest} is read-only")


def _file_id(path: Path) -> tuple[int, int]:
    """The same through links, and on file systems that ignore case."""
    status = path.stat()
    return status.st_dev, status.st_ino
