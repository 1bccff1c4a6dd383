"""The checks, made before any work, that keep results off inputs and apart from other results."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path

from ctqfm.batch.plan import Node, Plan
from ctqfm.batch.record import Entry, Record, stamp
from ctqfm.errors import InputError, OtherResult, UsageError
from ctqfm.io.files import VOLUME_SUFFIXES, File, has_suffix
from ctqfm.io.header import Header
from ctqfm.io.images import Mark, is_volume, read_mark
from ctqfm.io.search import SPREAD_REASON, Found


def recorded_results(plan: Plan, source: Path, record: Record) -> Callable[[Path], bool] | None:
    """Tells the files that earlier runs wrote to an output folder inside the input."""
    top, root = plan.output.path.resolve(), source.resolve()
    for node in plan.nodes:
        if any(root == each.path.resolve() for each in node.destinations):
            raise UsageError(f"the output {plan.output.path} would overwrite the input")
    if not top.is_relative_to(root):
        return None
    written = {os.path.normpath(top / name) for entry in record for name in entry.outputs}
    return lambda path: str(path) in written


def drop_own_results(plan: Plan, found: Found) -> None:
    """Results that the record lacks are known by their headers, and are not read back either."""
    root = found.root.resolve()
    places = [each.path.resolve() for node in plan.nodes for each in node.destinations]
    places = [place for place in places if not root.is_relative_to(place)]

    def is_inside(path: Path) -> bool:
        return any(path.resolve().is_relative_to(place) for place in places)

    found.images = [f for f in found.images if not (f.made_by_us and is_inside(f.path))]
    found.others = [f for f in found.others if not (f.made_by_us and is_inside(f.path))]
    for path in [p for p, why in found.skipped.items() if why == SPREAD_REASON and is_inside(p)]:
        del found.skipped[path]


def check_settings(plan: Plan, record: Record, overwrite: bool) -> None:
    """A folder holds the results of one set of settings. Stages may be added to it."""
    if overwrite or all(plan.settings.get(name) == old for name, old in record.settings.items()):
        return
    if any((plan.output.path / name).exists() for entry in record for name in entry.outputs):
        raise InputError(
            f"{plan.output.path} holds results of other settings or of another release; "
            "choose another output, or use --overwrite to replace them"
        )


def check_targets(
    plan: Plan,
    found: Found,
    pending: list[File],
    earlier: Callable[[File], Entry | None],
    overwrite: bool,
) -> set[Path]:
    """Refuse what the `pending` files' results must not replace, and return their folders.

    `earlier` gives a file's entry if that was made from the same source with the same settings.
    """
    folders, renamed, taken = set(), set(), []
    for file in pending:
        targets = plan.targets(file)
        folders |= {target.parent for target in targets}
        if not isinstance(file, Header) or plan.nodes[0].step.converts(file):
            for target in targets:
                if (name := str(target)) in renamed:
                    raise InputError(
                        f"two inputs differ only in their extension, and both give {name}"
                    )
                renamed.add(name)
        if (
            is_volume(file)
            and plan.nodes[0].step.apply
            and not has_suffix(targets[0], VOLUME_SUFFIXES)
        ):
            raise UsageError(f"the output {targets[0]} must end in {' or '.join(VOLUME_SUFFIXES)}")
        if any(map(os.path.exists, targets)):
            taken.append(file)
    for folder in folders:
        require_writable(folder)
    if taken:
        sources = chain.from_iterable(map(plan.sources, found.files))
        inputs = chain(plan.named_files, found.skipped, found.failed, sources)
        require_not_input((target for file in taken for target in plan.targets(file)), inputs)
    for file in [] if overwrite else taken:
        _require_ours(plan, file, earlier(file))
    return folders


def require_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"cannot write to {folder}: {nearest} is a file")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write to {folder}: {nearest} is read-only")


def require_not_input(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    taken = {_file_id(target): target for target in targets if target.exists()}
    for path in inputs:
        with suppress(OSError):
            if target := taken.get(_file_id(path)):
                raise UsageError(f"the output {target} would overwrite an input file")


def _file_id(path: Path) -> tuple[int, int]:
    """The same through links, and on file systems that ignore case."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _require_ours(plan: Plan, file: File, entry: Entry | None) -> None:
    """An image says what settings made it. Any other result must be vouched for by the record."""
    for node in plan.nodes:
        for index, paths in enumerate(node.outputs(file)):
            if paths[0].exists() and not node.step.converts(file):
                mark = read_mark(paths[0], is_volume(file))
                if mark is None or mark.settings != _expected(plan, node, index, file):
                    raise OtherResult(paths[0])
                continue
            for path in filter(Path.exists, paths):
                name = os.path.relpath(path, plan.output.path)
                if not (entry and entry.outputs.get(name, "") in (None, stamp(path))):
                    raise OtherResult(path)


def _expected(plan: Plan, node: Node, index: int, file: File) -> str:
    derivation, parent = node.step.derivations[index], node.stage.parent
    if isinstance(file, Header) and parent is not None:
        return derivation.series_uid(_expected(plan, plan.nodes[parent], 0, file))
    return Mark.of(file, "", derivation).settings


def check_own_file(path: Path, suffixes: tuple[str, ...], start: str, overwrite: bool) -> None:
    """A report or a table may replace an earlier one, which begins with `start`."""
    if not has_suffix(path, suffixes):
        raise UsageError(f"{path} must end in {' or '.join(suffixes)}")
    require_writable(path.parent)
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if path.exists() and not overwrite and not begins_with(path, start):
        raise OtherResult(path)


def begins_with(path: Path, start: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(start.encode())) == start.encode()
