"""Where output goes, what is refused, and that nothing is lost."""

import errno
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from scans import contents, ct, hu_of, rms, save, series, small_scan

from ctqfm import estimate_noise


@pytest.fixture
def source(tmp_path):
    """A series that the test must leave as it is."""
    folder = series(tmp_path / "in")
    before = contents(folder)
    yield folder
    assert before.items() <= contents(folder).items()


def test_the_demo_scores_and_pictures_a_phantom(ctqfm, tmp_path):
    for _ in range(2):
        result = ctqfm("demo", "-o", tmp_path)
        assert result.status == 0
    noisy, denoised = (float(line.split()[0]) for line in result.out.splitlines()[2:4])
    assert denoised > noisy + 5
    assert "[-160, 240]" in result.out
    with Image.open(tmp_path / "demo.png") as picture:
        assert picture.width == 3 * 512


def test_output_mirrors_the_folder_beside_it(ctqfm, source, tmp_path, monkeypatch):
    save(ct(name="P2"), source / "deep" / "er" / "IM1")
    monkeypatch.chdir(source)
    assert ctqfm("denoise", ".").status == 0
    assert contents(tmp_path / "in_denoised").keys() == contents(source).keys()
    assert rms(hu_of(tmp_path / "in_denoised" / "0.dcm")[30:66, 30:66]) < 14


@pytest.mark.parametrize(
    ("name", "expected"), [("a.IMA", "a_denoised.IMA"), ("1.2.840.7", "1.2.840.7_denoised")]
)
def test_a_files_output_is_a_file(ctqfm, tmp_path, name, expected):
    assert ctqfm("denoise", save(ct(), tmp_path / name)).out.strip() == str(tmp_path / expected)
    assert (tmp_path / expected).is_file()


def test_a_rerun_finishes_the_job(ctqfm, source, tmp_path):
    ctqfm("denoise", source, "-o", tmp_path / "out")
    whole = contents(tmp_path / "out")
    (tmp_path / "out" / "1.dcm").unlink()
    assert "1 denoised, 2 already there" in ctqfm("denoise", source, "-o", tmp_path / "out").err
    assert contents(tmp_path / "out") == whole


def test_other_results_are_replaced_only_on_request(ctqfm, source, tmp_path):
    command = ["denoise", source, "-o", tmp_path / "out"]
    ctqfm(*command)
    (tmp_path / "out" / "0.dcm").unlink()
    before = contents(tmp_path / "out")
    assert ctqfm(*command, "--strength", 0.5).refused(1, "--overwrite")
    assert contents(tmp_path / "out") == before
    assert ctqfm(*command, "--strength", 0.5, "--overwrite").status == 0
    assert not contents(tmp_path / "out").items() & before.items()


def test_a_result_of_other_pixels_is_not_taken_as_done(ctqfm, tmp_path):
    ctqfm("denoise", save(ct(), tmp_path / "a"), "-o", tmp_path / "b")
    save(ct(small_scan(9)), tmp_path / "a")
    assert ctqfm("denoise", tmp_path / "a", "-o", tmp_path / "b").refused(1, "--overwrite")


def test_an_input_is_never_overwritten(ctqfm, source, tmp_path):
    (tmp_path / "link").symlink_to(source)
    series(source / "sub", name="P2")
    before = contents(source)
    first = source / "0.dcm"
    for given, output in [
        (source, source),
        (source, tmp_path / "link"),
        (source, source / "sub"),
        (first, first),
        (first, source),
    ]:
        assert ctqfm("denoise", given, "-o", output, "--overwrite").refused(2, "overwrite", "input")
    assert contents(source) == before


def test_an_output_inside_the_input_is_not_read_back(ctqfm, source):
    for _ in range(2):
        assert ctqfm("simulate", source, "--dose", 0.5, "-o", source / "low").status == 0
    assert len(contents(source)) == 6


def test_denoised_images_are_not_denoised_again(ctqfm, source, tmp_path):
    ctqfm("denoise", source)
    assert ctqfm("denoise", tmp_path / "in_denoised").refused(1, "3 already denoised")


def test_a_full_disk_leaves_no_partial_file(ctqfm, source, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    result = ctqfm("denoise", source, "-o", tmp_path / "out")
    assert (result.status, contents(tmp_path / "out")) == (1, {})
    assert "No space left" in result.err


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("denoise absent", 1, "no such file or folder: absent"),
        ("denoise empty", 1, "no CT images"),
        ("denoise junk.dcm", 1, "junk.dcm: the file is empty, cut short or not DICOM"),
        ("denoise in --model absent", 1, "no such model file"),
        ("denoise in --model junk.dcm", 1, "not a ctqfm model"),
        ("denoise in -o junk.dcm", 1, "is a file"),
        ("denoise in --strength 1.5", 2, "strength must be in [0, 1]"),
        ("denoise in --sigma nan", 2, "sigma"),
        ("denoise in --schedule x", 2, "adaptive, paper"),
        ("denoise in --device tpu", 2, "cpu, cuda"),
        ("denoise in --device cuda:99", 2, "not usable"),
        ("denoise in --bogus", 2, "--bogus"),
        ("simulate in", 2, "either a dose or a photon count"),
        ("simulate in --dose 25", 2, "dose must be in (0, 1]"),
        ("simulate in --dose 0", 2, "dose must be in (0, 1]"),
        ("simulate in --dose 0.5 --photons 9", 2, "either"),
        ("simulate in --dose 0.5 --gaussian 9", 2, "photon count"),
        ("simulate in --photons 9 --geometry junk.dcm", 1, "key: value"),
        ("evaluate in in --window lung", 2, "LOW,HIGH"),
    ],
)
def test_bad_input_gets_one_line(ctqfm, source, tmp_path, monkeypatch, arguments, status, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "junk.dcm").write_text("junk")
    before = contents(tmp_path)
    assert ctqfm(*arguments.split()).refused(status, cause)
    assert contents(tmp_path) == before


def test_a_files_name_cannot_steer_the_terminal(ctqfm, tmp_path):
    (tmp_path / "a\x1b[2J\n.dcm").write_text("junk")
    assert ctqfm("denoise", tmp_path).refused(1, r"a\x1b[2J\n.dcm")


def test_estimate_prints_the_functions_figures(ctqfm, source):
    images = json.loads(ctqfm("estimate", source, "--json").out)["images"]
    assert [image["path"] for image in images] == [str(source / f"{i}.dcm") for i in range(3)]
    assert images[1]["sigma_hu"] == pytest.approx(estimate_noise(small_scan(1), 0.8).sigma_hu)
    white = save(ct(np.random.default_rng(0).normal(0, 20, (200, 200))), source / "white")
    assert float(ctqfm("estimate", white, "--method", "white").out.split()[2]) == pytest.approx(
        20, rel=0.03
    )


def test_help_does_not_import_torch():
    code = "import sys, ctqfm.cli as c; c.run(['denoise', '-h']); assert 'torch' not in sys.modules"
    assert "--strength" in subprocess.check_output([sys.executable, "-c", code], text=True)


@pytest.mark.parametrize("words", [("denoise", ""), ("denoise", "in", "-o", ""), ("estimate", "")])
def test_an_empty_path_does_not_mean_the_working_folder(ctqfm, tmp_path, monkeypatch, words):
    monkeypatch.chdir(series(tmp_path / "in", 1).parent)
    assert ctqfm(*words).refused(2, "the path is empty")
