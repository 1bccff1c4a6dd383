"""The rule for late, repeated and corrected slices, on a model of the engine."""

import json
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from ctqfm.node.receipts import Result, pack, receipt_path

SLICES = st.dictionaries(st.integers(0, 7), st.sampled_from("aaaaaaab"), min_size=1)


def engine(spool):
    """A result follows from its slice's content, and from that of any adjacent slice."""

    def make(names):
        near = {int(name): spool[int(name)] for name in names}
        versions = {i: str([i, *(near.get(i + k) for k in (-1, 0, 1))]) for i in near}
        return {
            ("1.2", str(i)): Result(Path(), "CT", "1.2", str(i), f"uid {i}", near[i], version)
            for i, version in versions.items()
        }

    return make


@settings(max_examples=150)
@given(st.lists(st.tuples(SLICES, st.none() | st.integers(0, 8)), max_size=6))
def test_no_series_gets_two_versions_of_a_slice_and_no_slice_is_lost(tmp_path_factory, turns):
    """In each turn slices arrive, and their delivery ends or breaks off after a few."""
    folder, spool, archive = tmp_path_factory.mktemp("sent"), {}, {}
    for arrived, breaks_after in turns:
        spool |= arrived
        parcel = pack(frozenset(map(str, spool)), engine(spool), folder)
        parcel.record(is_delivered=False)
        for result in parcel.results[:breaks_after]:
            assert archive.setdefault((parcel.edition, result.image), result) == result
        if breaks_after is None:
            parcel.record(is_delivered=True)
            assert all(archive[parcel.edition, str(i)].source == spool[i] for i in spool)
            spool = {}
    if not any("b" in arrived.values() for arrived, _ in turns):
        assert {edition for edition, _ in archive} <= {1}


def test_a_receipt_of_format_1_is_understood(tmp_path):
    sent = {"0": ["uid 0", "a", "[0, None, 'a', None]", 0, True]}
    path = tmp_path / "d06009ec0a29c99e1367.json"
    path.write_text(json.dumps({"batches": [["0"]], "sent": sent}))
    parcel = pack(frozenset("01"), engine({0: "a", 1: "a"}), tmp_path)
    assert path == receipt_path(tmp_path, "1.2")
    assert {each.version for each in parcel.results} == {sent["0"][2], "[1, 'a', 'a', None]"}
