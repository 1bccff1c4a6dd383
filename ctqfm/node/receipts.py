"""What has been sent under each series, so that no slice is ever sent there in a second version.

A result depends on its neighbours, so a slice that comes late changes results that the receiver
already has. A receipt holds only hashes, and outlives the images.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from ctqfm.errors import as_input_error
from ctqfm.formats.dicom.exchange import uid_in_edition
from ctqfm.formats.provenance import digest_of
from ctqfm.io.atomic import atomic_file
from ctqfm.node.spool import sync_folder


class Result(NamedTuple):
    """A file to send.

    Attributes:
        series: its SeriesInstanceUID in the first edition.
        image: its source's name in the spool.
        instance, source, version: hashes of its source's UID and content, and of its own UID.
    """

    path: Path
    sop_class: str
    series: str
    image: str
    instance: str
    source: str
    version: str


class Sent(NamedTuple):
    """A `Result` that the receiver may have. `batch` is an index of `Receipt.batches`."""

    instance: str
    source: str
    version: str
    batch: int
    is_delivered: bool


@dataclass
class Receipt:
    """Of one series of results.

    Attributes:
        batches: for each time that results were added, the images that the spool held.
        sent: by the source's name in the spool.
    """

    path: Path
    batches: list[list[str]] = field(default_factory=list)
    sent: dict[str, Sent] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path, series_uid: str) -> "Receipt":
        if not (path := receipt_path(folder, series_uid)).exists():
            return cls(path)
        with as_input_error(f"cannot read {path}"):
            content = json.loads(path.read_bytes())
            return cls(path, content["batches"], {k: Sent(*v) for k, v in content["sent"].items()})

    def add(self, results: Iterable[Result], held: frozenset[str], is_delivered: bool) -> None:
        sent, batches = dict(self.sent), self.batches
        for result in results:
            if result.image not in sent:
                batches = batches if batches is not self.batches else [*batches, sorted(held)]
                new = (result.instance, result.source, result.version, len(batches) - 1, False)
                sent[result.image] = Sent(*new)
            if is_delivered:
                sent[result.image] = sent[result.image]._replace(is_delivered=True)
        if sent != self.sent:
            with atomic_file(self.path) as file:
                content = {"batches": batches, "sent": sent}
                file.write(json.dumps(content, separators=(",", ":")).encode())
            sync_folder(self.path.parent)
            self.sent, self.batches = sent, batches


def receipt_path(folder: Path, series_uid: str) -> Path:
    return folder / f"{digest_of(series_uid)}.json"


@dataclass
class Parcel:
    """What is to be sent for one source series.

    Attributes:
        held: the images that it was made from.
        left_out: how many results the receiver has in a version that could not be made again.
        is_repeat: whether each of the images has had a result delivered before, in any edition.
        answered: the versions that the receiver has taken since the node started.
    """

    edition: int
    results: list[Result]
    held: frozenset[str]
    receipts: dict[str, Receipt]
    left_out: int = 0
    is_repeat: bool = False
    answered: set[str] = field(default_factory=set)

    def record(self, *, is_delivered: bool) -> None:
        """This is also called before sending: a kill can come between a result and its answer."""
        for series, receipt in self.receipts.items():
            results = (result for result in self.results if result.series == series)
            receipt.add(results, self.held, is_delivered)


Make = Callable[[frozenset[str]], dict[tuple[str, str], Result]]
"""From some of the images to their results as if there were no others, by series and image."""


def pack(held: frozenset[str], make: Make, folder: Path) -> Parcel:
    """The results of the `held` images, for the edition of their series that they agree with.

    That is a new edition if they contradict all that have been sent.
    """
    made = list(make(held).values())
    editions = []
    for number in count(1):
        uids = {series: uid_in_edition(series, number) for series in {r.series for r in made}}
        receipts = {series: Receipt.read(folder, uid) for series, uid in uids.items()}
        new = Parcel(number, made, held, receipts)
        if not any(receipt.sent for receipt in receipts.values()):
            break
        editions.append(new)

    def shared(parcel: Parcel) -> tuple[int, int]:
        return sum(r.image in parcel.receipts[r.series].sent for r in made), parcel.edition

    fitted = (_as_first_sent(each, make) for each in sorted(editions, key=shared, reverse=True))
    sent = (s for each in editions for r in each.receipts.values() for s in r.sent.values())
    known = {each.instance for each in sent if each.is_delivered}
    is_repeat = bool(made) and all(result.instance in known for result in made)
    return replace(next(filter(None, fitted), new), is_repeat=is_repeat)


def _as_first_sent(parcel: Parcel, make: Make) -> Parcel | None:
    """With each result in the version that this edition has, or None if that cannot be."""
    # An image whose position or number was corrected has a new name, and its old UID.
    replaced = {
        sent.instance
        for receipt in parcel.receipts.values()
        for image, sent in receipt.sent.items()
        if image not in parcel.held
    }
    earlier = [(r, parcel.receipts[r.series].sent.get(r.image)) for r in parcel.results]
    if any(sent.source != r.source if sent else r.instance in replaced for r, sent in earlier):
        return None
    results = []
    for result, sent in earlier:
        if sent and sent.version != result.version:
            batch = frozenset(parcel.receipts[result.series].batches[sent.batch])
            result = make(batch & parcel.held).get((result.series, result.image), result)
            if sent.version != result.version:
                if batch <= parcel.held or not sent.is_delivered:
                    return None
                continue
        results.append(result)
    return replace(parcel, results=results, left_out=len(earlier) - len(results))
