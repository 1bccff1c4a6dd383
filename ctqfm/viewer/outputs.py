"""The results in an output folder, with the sources that its record names."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from ctqfm.engine.record import Entry, open_record
from ctqfm.formats.provenance import Fingerprint
from ctqfm.formats.search import Found
from ctqfm.formats.source import RECORD_NAME, Source
from ctqfm.progress import Track
from ctqfm.viewer import words
from ctqfm.viewer.images import find_images, open_alone, open_source, with_result, with_spread
from ctqfm.viewer.listing import Offer, Opened, Pairing, list_series


class Output:
    """The finished results at or below `path`, in the output folder `top`."""

    def __init__(self, top: Path, path: Path) -> None:
        self._top, below = top, path.relative_to(top).parts
        self._entries: dict[str, dict[str, Entry]] = defaultdict(dict)
        with open_record(top, to_write=False) as record:
            self._input, self._stages = Path(record.input or ""), record.stages
            for entry in record.entries(lambda _, stage: stage in record.stages):
                is_done = entry.status == "done" and entry.outputs
                if is_done and Path(_result(entry)).parts[: len(below)] == below:
                    self._entries[entry.stage][entry.path] = entry

    @classmethod
    def holding(cls, path: Path) -> "Output | None":
        """The output that `path` is, or is part of, if any."""
        path = path.resolve()
        top = next((each for each in (path, *path.parents) if (each / RECORD_NAME).is_file()), None)
        output = top and cls(top, path)
        return output if output and output._entries else None

    def offer(self, track: Track) -> Offer:
        """A result is shown alone if its source has gone, or if either of them is raw data."""
        names = {name for entries in self._entries.values() for name in entries}
        offer, sources, alone = Offer(), [], 0
        if self._input.exists():
            offer.searches.append(_find_named(self._input, names, track))
            sources = offer.searches[0].sources
        for number, (stage, described) in enumerate(self._stages.items(), 1):
            entries, step = self._entries[stage], _step(described)
            paired = [each for each in sources if _pairs(each, step, entries.get(each.name))]
            named = words.of_step(step, "HU")
            pairing = Pairing(partial(self._open, stage), named, str(number) * bool(stage), stage)
            offer.series.extend(list_series(paired, pairing))
            if rest := entries.keys() - {each.name for each in paired}:
                results = (os.path.relpath(_result(entries[name]), stage or ".") for name in rest)
                offer.searches.append(found := _find_named(self._top / stage, results, track))
                pairing = replace(pairing, opens=partial(open_alone, found), words=words.ALONE)
                offer.series.extend(list_series(found.sources, pairing))
                alone += len(found.sources)
        if alone:
            offer.remarks.append(
                f"{alone} results are shown alone, as {self._input} holds no image to compare them "
                "with; if their source has moved, give it before the results"
            )
        return offer

    def _open(self, stage: str, source: Source) -> Opened:
        """A pipeline's stage is named after its parent, whose results it worked on."""
        entry = self._entries[stage][source.name]
        if parents := [name for name in self._stages if stage.startswith(f"{name}_")]:
            source = source.result_at(self._top / max(parents, key=len), source.name)
        source, opened = open_source(source)
        # Outputs of another name are a volume's data files.
        paths = (Path(os.path.normpath(self._top / name)) for name in entry.outputs)
        result, *spread = (path for path in paths if path.name == source.path.name)
        made = Fingerprint.parse(entry.fingerprint or "")
        if made and made.source != source.format.digest(source, lambda: opened.before):
            return opened._replace(note=f"{source.path} has changed since {result} was made.")
        opened = with_result(opened, source, result)
        return with_spread(opened, source, spread[0]) if spread else opened


def _result(entry: Entry) -> str:
    return next(iter(entry.outputs))


def _find_named(root: Path, names: Iterable[str], track: Track) -> Found:
    """No other file's header is read."""
    folder, real = root if root.is_dir() else root.parent, cache(Path.resolve)
    wanted = {real(path.parent) / path.name for path in map(folder.joinpath, names)}
    return find_images(root, track, lambda path: path not in wanted)


def _step(described: dict[str, list[str]]) -> str:
    """A description begins as in "ctqfm 0.2.0 denoise: "."""
    return "".join(described["descriptions"][:1]).partition(":")[0].rpartition(" ")[2]


def _pairs(source: Source, step: str, entry: Entry | None) -> bool:
    """Whether it has a result, and neither of them is raw data."""
    if entry is None or (step == "reconstruct" and not source.format.states_origin):
        return False
    return Path(_result(entry)).name == source.path.name
