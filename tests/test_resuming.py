"""Kills, Ctrl-C, a full disk and other settings: nothing is lost and nothing is mixed."""

import errno
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scans import abdomen, contents, ct, process, record, save, series, states, wait_for

from ctqfm.engine.record import Entry, open_record
from ctqfm.formats.dicom import reading, writing

STUDY = "steps:\n- simulate: {dose: 0.5}\n- denoise\n- evaluate"


def images(folder):
    return {name: data for name, data in contents(folder).items() if name.suffix == ".dcm"}


@pytest.fixture
def study(ctqfm, tmp_path):
    """The command up to its output, and what an unbroken run writes."""
    for patient in range(4):
        series(tmp_path / "in" / str(patient), 15, f"P{patient}")
    (tmp_path / "p.yaml").write_text(STUDY)
    command = ["run", tmp_path / "p.yaml", tmp_path / "in", "-o"]
    assert ctqfm(*command, tmp_path / "whole").status == 0
    return command, contents(tmp_path / "whole")


def test_kills_at_random_moments_lose_nothing(ctqfm, study, tmp_path):
    (command, whole), out, rng = study, tmp_path / "out", np.random.default_rng(0)
    for how in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGKILL):
        before = len(images(out))
        with process(*command, out) as running:
            wait_for(lambda count=before: len(list(out.rglob("*.dcm"))) > count)
            time.sleep(rng.uniform(0, 0.03))
            running.send_signal(how)
            errors = running.communicate()[1]
        assert running.returncode == (130 if how == signal.SIGINT else -how)
        assert "Traceback" not in errors
        assert images(out).items() < whole.items()
    assert ctqfm(*command, out).status == 0
    assert contents(out) == whole
    assert all(line["sigma_hu"] > 0 for line in states(out).values())


@pytest.mark.parametrize("call", ["fsync", "write"], ids=["an image", "the record"])
def test_a_full_disk_stops_the_run_and_a_rerun_finishes(ctqfm, study, tmp_path, monkeypatch, call):
    (command, whole), out, real, calls = study, tmp_path / "out", getattr(os, call), []

    def filling(descriptor, *data):
        calls.append(descriptor)
        if len(calls) > 9:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(descriptor, *(part[: 20 if len(calls) == 9 else None] for part in data))

    with monkeypatch.context() as patch:
        patch.setattr(os, call, filling)
        assert ctqfm(*command, out).refused(1, "No space left", "run the same command again")
    assert contents(out).items() < whole.items()
    assert ctqfm(*command, out).status == 0
    assert contents(out) == whole
    assert len(states(out)) == 60


def test_a_disk_that_fills_inside_the_pixels_stops_the_run(ctqfm, tmp_path, monkeypatch):
    command = ["denoise", series(tmp_path / "in")]
    monkeypatch.setattr(
        writing, "atomic_file", lambda path, full=Path("/dev/full").open: full("wb")
    )
    assert ctqfm(*command).refused(1, "No space left on device; make room")


def test_a_rerun_with_nothing_to_do_decodes_no_pixels(ctqfm, study, tmp_path, monkeypatch):
    monkeypatch.delattr(reading.DicomReader, "__init__")
    assert "0 processed, 60 already there" in ctqfm(*study[0], tmp_path / "whole").err
    assert len(record(tmp_path / "whole")) == 60


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9000), st.booleans()), max_size=20))
def test_the_record_gives_back_each_files_last_entry(tmp_path_factory, changes):
    folder, expected = tmp_path_factory.mktemp("record"), {}
    for name, size, is_torn in changes:
        with open_record(folder, to_write=True) as opened:
            assert {entry.path: entry for entry in opened} == expected
            expected[str(name)] = Entry(str(name), "failed", reason="x" * (size + 1))
            opened.add(expected[str(name)])
            assert {entry.path: entry for entry in opened} == expected
        with (folder / ".ctqfm-record.jsonl").open("ab") as file:
            file.write(b'{"kind": "fi' * is_torn)


def test_a_lost_record_is_made_again_without_rewriting(ctqfm, study, tmp_path):
    before = states(tmp_path / "whole")
    (tmp_path / "whole/.ctqfm-record.jsonl").unlink()
    assert "60 already there" in ctqfm(*study[0], tmp_path / "whole").err
    assert states(tmp_path / "whole") == before


def test_a_record_in_format_1_is_read_and_a_later_one_refused(ctqfm, tmp_path):
    source, out = series(tmp_path / "in", 1), tmp_path / "out"
    save(ct(), out / "old.dcm")
    text = (
        '{"kind": "run", "format": 1, "stages": {"": {"descriptions": ["old"]}}}\n'
        '{"kind": "file", "path": "old.dcm", "status": "done", "outputs": {"old.dcm": "1 2"}}\n'
    )
    (out / ".ctqfm-record.jsonl").write_text(text)
    assert ctqfm("denoise", source, "-o", out).refused(1, "other settings")
    (out / ".ctqfm-record.jsonl").write_text(text.replace('"format": 1', '"format": 2'))
    assert ctqfm("denoise", source, "-o", out, "--overwrite").refused(1, "format 2")


def test_other_settings_are_not_mixed_in_under_other_names(ctqfm, tmp_path):
    first, out = series(tmp_path / "a", 1), tmp_path / "out"
    second = save(ct(name="P2"), tmp_path / "b" / "other.dcm").parent
    ctqfm("denoise", first, "-o", out)
    assert ctqfm("denoise", second, "-o", out, "--strength", 0.5).refused(1, "other settings")
    result = ctqfm("denoise", second, "-o", out, "--strength", 0.5, "--overwrite")
    assert "1 files of earlier runs were not replaced" in result.err


def test_overwrite_keeps_what_is_done(ctqfm, tmp_path):
    command = ["denoise", series(tmp_path / "in"), "--overwrite"]
    ctqfm(*command)
    assert "0 denoised, 3 already there" in ctqfm(*command).err


def test_a_changed_source_or_result_is_noticed(ctqfm, tmp_path):
    source, out = series(tmp_path / "in"), tmp_path / "in_denoised"
    ctqfm("denoise", source)
    whole = contents(out)
    (out / "0.dcm").write_bytes(b"mine")
    assert ctqfm("denoise", source).refused(1, "0.dcm exists")
    assert ctqfm("denoise", source, "--overwrite").status == 0
    assert contents(out) == whole
    save(ct(np.zeros((96, 96)), 1), source / "1.dcm")
    assert ctqfm("denoise", source).refused(1, "1.dcm exists and was made before", "changed")


def test_arrays_are_vouched_for_by_the_record(ctqfm, tmp_path):
    source = series(tmp_path / "in", 2)
    command = [
        "simulate",
        source,
        "--photons",
        1e5,
        "--views",
        20,
        "--sinogram",
        "-o",
        source / "s",
    ]
    assert ctqfm(*command).status == 0
    whole, path = contents(source), source / "s/.ctqfm-record.jsonl"
    assert "2 already there" in ctqfm(*command).err
    # As if killed after the files were written, and before that was recorded.
    path.write_text("".join(x for x in path.read_text().splitlines(True) if '"done"' not in x))
    result = ctqfm(*command)
    assert (result.status, "skipped" in result.err, contents(source)) == (0, False, whole)
    (source / "s/0.yaml").write_text("mine")
    assert ctqfm(*command).refused(1, "0.yaml exists")


def test_pixels_do_not_depend_on_the_threads_left_for_a_slice(ctqfm, tmp_path):
    for index in range(2):
        save(ct(abdomen(30, seed=index)[1], index), tmp_path / "in" / f"{index}.dcm")
    (tmp_path / "p.yaml").write_text(STUDY)
    command, cores = ["run", tmp_path / "p.yaml", tmp_path / "in", "-o"], torch.get_num_threads()
    try:
        for threads in (1, 6):
            torch.set_num_threads(threads)
            assert ctqfm(*command, tmp_path / str(threads)).status == 0
    finally:
        torch.set_num_threads(cores)
    assert images(tmp_path / "1") == images(tmp_path / "6")


def test_two_runs_into_one_folder_take_turns(study, tmp_path):
    runs = [process(*study[0], tmp_path / "out") for _ in range(2)]
    summaries = sorted(run.communicate()[1].split(",")[0] for run in runs)
    assert summaries == ["0 processed", "60 processed"]
    assert contents(tmp_path / "out") == study[1]
