"""From the paths that `ctqfm view` is given to the series that it offers."""

from functools import partial
from pathlib import Path

from ctqfm.formats.pairing import pair_sources
from ctqfm.formats.search import Found
from ctqfm.formats.source import Source
from ctqfm.progress import Track, untracked
from ctqfm.viewer import words
from ctqfm.viewer.images import find_images, open_alone, open_source, with_own_spread, with_result
from ctqfm.viewer.listing import Listed, Offer, Opened, Pairing, list_series
from ctqfm.viewer.outputs import Output


def find_series(before: Path, after: Path | None = None, track: Track = untracked) -> Offer:
    """One path is shown alone or, if it holds a run's results, with their sources."""
    if after is not None:
        return _compared(_search(before, track), _search(after, track))
    if (output := Output.holding(before)) and (offer := output.offer(track)).series:
        return offer
    found = _search(before, track)
    return Offer(_alone(found, found.sources), [found])


def _search(root: Path, track: Track) -> Found:
    found = find_images(root, track)
    if not found.sources:
        raise found.nothing_to_do()
    return found


def _compared(befores: Found, afters: Found) -> Offer:
    """Series that pair up come first. No image is left out for want of a partner."""
    partner = pair_sources(befores, afters)
    after_of = {before: after for after, before in partner.items()}
    paired = {before.series for before in after_of}

    def opens(file: Source) -> Opened:
        source, opened = open_source(file)
        if (after := after_of.get(file)) is None:
            return opened._replace(note=f"{afters.root} has no image that pairs with this one.")
        # Two volumes must be cut into slices alike.
        kind = source if type(after.format) is type(source.format) else after
        return with_own_spread(with_result(opened, kind, after.path), kind, afters, after)

    both = (each for each in befores.sources if each.series in paired)
    series = [
        *list_series(both, Pairing(opens, words.COMPARED)),
        *_alone(befores, [each for each in befores.sources if each.series not in paired], "before"),
        *_alone(afters, [each for each in afters.sources if each not in partner], "after"),
    ]
    return Offer(series, [befores, afters])


def _alone(found: Found, sources: list[Source], side: str = "") -> list[Listed]:
    label = side and f"only {side}"
    return list_series(sources, Pairing(partial(open_alone, found), words.ALONE, side, label))
