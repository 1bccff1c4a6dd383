"""One UID is one image, and a result is current only if all that it came from is unchanged."""

import os
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pydicom
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scans import changed, contents, ct, hu_of, record, save, series, small_scan, states

from ctqfm.cli import run
from ctqfm.engine import chunks
from ctqfm.steps import denoising

STORED = Path(__file__).parent / "stored" / "0.2.0"


def edit(path, **attributes):
    """As careful tools do, this leaves the file's modification time as it was."""
    status = path.stat()
    changed(pydicom.dcmread(path), **attributes).save_as(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def uids(folder):
    return {path.name: pydicom.dcmread(path).SOPInstanceUID for path in folder.glob("*.dcm")}


@pytest.mark.parametrize(
    "correction",
    [
        {"PatientName": "ANON01", "PatientID": "ANON01"},
        {"RescaleIntercept": 9},
        {"PixelSpacing": [0.7, 0.7]},
        {"StudyDate": "20200101"},
    ],
    ids=str,
)
@pytest.mark.parametrize("command", [["denoise"], ["simulate", "--dose", 0.5]], ids=str)
def test_a_corrected_header_is_refused_and_then_made_again(ctqfm, tmp_path, command, correction):
    source, out = series(tmp_path / "in", name="SECRET"), tmp_path / "out"
    ctqfm(*command, source, "-o", out)
    before, old = contents(out), uids(out)
    for path in source.iterdir():
        edit(path, **correction)
    assert ctqfm(*command, source, "-o", out).refused(1, "changed", "--overwrite")
    assert contents(out) == before
    assert ctqfm(*command, source, "-o", out, "--overwrite").status == 0
    ctqfm(*command, source, "-o", tmp_path / "fresh")
    assert contents(out) == contents(tmp_path / "fresh")
    assert not set(old.values()) & set(uids(out).values())
    assert all(pydicom.dcmread(out / "0.dcm").get(k) == v for k, v in correction.items())


def test_old_results_of_renamed_files_are_counted(ctqfm, tmp_path):
    source = series(tmp_path / "in")
    ctqfm("denoise", source)
    (source / "0.dcm").rename(source / "anonymous.dcm")
    for options in ([], ["--overwrite"]):
        assert "1 files of earlier runs were not" in ctqfm("denoise", source, *options).err


def test_a_touched_or_moved_archive_is_not_made_again(ctqfm, tmp_path):
    ctqfm("denoise", series(tmp_path / "in"))
    copy = shutil.copytree(tmp_path / "in", tmp_path / "copy", copy_function=shutil.copyfile)
    assert "0 denoised, 3 already" in ctqfm("denoise", copy, "-o", tmp_path / "in_denoised").err


def test_added_slices_remake_only_the_results_whose_neighbours_changed(ctqfm, tmp_path):
    (tmp_path / "p.yaml").write_text("steps:\n- simulate: {dose: 0.5}\n- denoise")
    command, source = ["run", tmp_path / "p.yaml"], series(tmp_path / "in", 10)
    ctqfm(*command, source, "-o", tmp_path / "out")
    assert (
        "8 processed, 4 already" in ctqfm(*command, series(source, 12), "-o", tmp_path / "out").err
    )
    ctqfm(*command, source, "-o", tmp_path / "fresh")
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")


@pytest.fixture(scope="module")
def seen():
    """Every file that the property test has had written, by its UID."""
    return {}


@settings(max_examples=40)
@given(
    command=st.sampled_from(
        ["denoise", "denoise --strength 0.5", "denoise --no-neighbours", "simulate --dose 0.5"]
    ),
    missing=st.sets(st.integers(0, 6), max_size=3),
    header=st.sampled_from([{}, {}, {"PatientID": "P2"}, {"RescaleIntercept": 1}]),
    other_pixels=st.sampled_from([None, None, 2]),
    bfloat16=st.sampled_from("01"),
    chunk=st.sampled_from([1, 2, 32]),
    threads=st.integers(1, 3),
    names=st.permutations("abcdefg"),
)
def test_one_uid_is_one_image(
    tmp_path_factory, seen, command, missing, header, other_pixels, bfloat16, chunk, threads, names
):
    def written(out, names, chunk, threads):
        source, cores = out.with_name(f"{out.name}-in"), torch.get_num_threads()
        for index in set(range(7)) - missing:
            hu = small_scan(index + 9 * (index == other_pixels), (48, 48))
            save(ct(hu, index, **(header if index == 3 else {})), source / names[index])
        torch.set_num_threads(threads)
        try:
            with mock.patch.object(chunks, "MOST_FILES", chunk):
                assert run([*command.split(), str(source), "-o", str(out)]) == 0
        finally:
            torch.set_num_threads(cores)
        return {pydicom.dcmread(out / n).SOPInstanceUID: data for n, data in contents(out).items()}

    folder = tmp_path_factory.mktemp("uid")
    with mock.patch.dict(os.environ, CTQFM_BF16=bfloat16):
        files = written(folder / "a", names, chunk, threads)
        assert files == written(folder / "b", "abcdefg", 32, 1)
    assert len(files) == 7 - len(missing)
    assert all(seen.setdefault(uid, data) == data for uid, data in files.items())


@pytest.mark.parametrize("command", [["denoise"], ["reconstruct", "ct", "--steps", 2]], ids=str)
def test_a_file_alone_and_in_its_folder_share_a_uid_only_with_their_pixels(
    ctqfm, tmp_path, command
):
    source = series(tmp_path / "in")
    ctqfm(*command, source, "-o", tmp_path / "all")
    ctqfm(*command, source / "1.dcm", "-o", tmp_path / "one.dcm")
    one, among = (pydicom.dcmread(tmp_path / name) for name in ("one.dcm", "all/1.dcm"))
    assert one.SOPInstanceUID != among.SOPInstanceUID or one.PixelData == among.PixelData


@pytest.mark.parametrize(
    ("command", "variants"),
    [
        ("denoise", ["--strength 0.5", "--sigma 20", "--schedule paper", "--no-neighbours"]),
        ("simulate --dose 0.5", ["--seed 1", "--views 200"]),
        ("reconstruct ct --steps 2", ["--kappa 2", "--seed 1", "--views 20"]),
    ],
)
def test_a_list_of_series_tells_settings_apart(ctqfm, tmp_path, command, variants):
    source, labels = save(ct(SeriesDescription="x" * 64), tmp_path / "a.dcm"), set()
    for index, options in enumerate(["", *variants]):
        ctqfm(*command.split(), *options.split(), source, "-o", tmp_path / f"{index}.dcm")
        labels.add(pydicom.dcmread(tmp_path / f"{index}.dcm").SeriesDescription)
    assert len(labels) == len(variants) + 1
    assert max(map(len, labels)) <= 64


def test_measured_data_is_recorded_as_measured(ctqfm, tmp_path):
    ctqfm("simulate", series(tmp_path / "in", 1), "--photons", 1e4, "--views", 90, "--sinogram")
    (tmp_path / "k").mkdir()
    np.save(
        tmp_path / "k/a.npy", np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(small_scan() + 1e3)))
    )
    for kind, name, method in (("ct", "in_sinogram", "fbp"), ("mri", "k", "zero-filled")):
        assert (
            ctqfm("reconstruct", kind, tmp_path / name, "--method", method, "--report").status == 0
        )
        out = tmp_path / f"{name}_reconstructed"
        for text in (str(record(out, "run")), (out / "report.html").read_text("utf-8")):
            assert "all of the" in text
            assert not any(claim in text for claim in ("views 60", "60 VIEWS", "100000.0", "at 4x"))


def test_a_dose_is_not_simulated_from_a_denoised_series(ctqfm, tmp_path):
    ctqfm("denoise", series(tmp_path / "in"))
    assert ctqfm("simulate", tmp_path / "in_denoised", "--dose", 0.25).refused(1, "3 denoised")
    assert ctqfm("simulate", tmp_path / "in_denoised", "--photons", 1e5, "--views", 90).status == 0


def test_an_image_that_could_not_be_denoised_says_so(ctqfm, tmp_path):
    save(ct(np.zeros((96, 96)), 3), series(tmp_path / "in") / "3.dcm")
    result, out = ctqfm("denoise", tmp_path / "in"), tmp_path / "in_denoised"
    assert (result.status, "written 1, NOT DENOISED" in result.err) == (0, True)
    assert "NOT DENOISED" in pydicom.dcmread(out / "3.dcm").ImageComments
    assert [name for name, line in states(out).items() if "reason" in line] == ["3.dcm"]
    assert not hu_of(out / "3.dcm").any()


def test_our_own_bug_is_named_as_ours_with_its_traceback(ctqfm, tmp_path, monkeypatch):
    monkeypatch.setattr(denoising, "estimate_slice", lambda image: image.SECRET)
    result = ctqfm("denoise", series(tmp_path / "in", 1))
    assert (result.status, "a bug in ctqfm" in result.err, "Traceback" in result.err) == (
        1,
        True,
        False,
    )
    assert "denoising.py" in states(tmp_path / "in_denoised")["0.dcm"]["traceback"]
    monkeypatch.setenv("CTQFM_TRACEBACK", "1")
    assert "Traceback" in ctqfm("denoise", tmp_path / "in").err


@pytest.mark.parametrize("has_record", [True, False])
@pytest.mark.parametrize("name", ["0.dcm", "other.dcm"])
def test_a_folder_of_the_last_releases_results_is_never_mixed_with_new_ones(
    ctqfm, tmp_path, name, has_record
):
    out = shutil.copytree(STORED / "denoised", tmp_path / "out")
    if not has_record:
        (out / ".ctqfm-record.jsonl").unlink()
    source, before = save(ct(), tmp_path / "in" / name).parent, contents(out)
    assert ctqfm("denoise", source, "-o", out).refused(1, "another release")
    assert contents(out) == before
    assert ctqfm("denoise", out).refused(1, "already denoised")
    assert ctqfm("denoise", source, "-o", out, "--overwrite").status == 0
