"""Untidy series: which slices are neighbours, and that every image is processed all the same."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scans import ct, enhanced, hu_of, opened, save, small_scan, states, values_of

from ctqfm import denoise
from ctqfm.formats.opening import runs_of_files
from ctqfm.formats.runs import Place, find_runs
from ctqfm.formats.search import find_sources
from ctqfm.series import Spacing

AXIAL = (1, 0, 0, 0, 1, 0)


def at(z, index=0, hu=None, **attributes):
    return ct(hu, index, ImagePositionPatient=[0, 0, z], **attributes)


def runs_in(folder):
    runs = runs_of_files(find_sources(folder).sources)
    return sorted([source.name for source in sources] for sources, _ in runs)


@given(st.lists(st.integers(0, 14), min_size=1, max_size=20), st.sampled_from([0.5, 0.625, 3]))
def test_every_slice_is_in_one_run_of_even_steps_and_no_repeat_has_neighbours(steps, mm):
    places = [Place("", "", (0, 0, round(mm * step, 1)), AXIAL, (1, 1)) for step in steps]
    runs = find_runs(places)
    assert sorted(index for indices, _ in runs for index in indices) == [*range(len(steps))]
    for indices, spacing in runs:
        assert (spacing is None) == (len(indices) == 1)
        if spacing:
            depths = [places[index].position_mm[2] for index in indices]
            assert np.diff(depths) == pytest.approx(spacing.mm, rel=0.21)
            assert all(steps.count(steps[index]) == 1 for index in indices)


UNTIDY = {
    "shuffled names": ({"c": at(0), "a": at(1, 1), "b": at(2, 2)}, ["cab"]),
    "a gap": ({n: at(z, z) for n, z in zip("abcde", (0, 1, 2, 4, 5), strict=True)}, ["abc", "de"]),
    "far apart": ({"a": at(0), "b": at(10, 1)}, ["a", "b"]),
    "a repeat": (
        {n: at(z, i) for i, (n, z) in enumerate(zip("abcdef", (0, 1, 2, 2, 3, 4), strict=True))},
        ["ab", "c", "d", "ef"],
    ),
    "two phases": (
        {n: at(i // 2, i, AcquisitionNumber=i % 2) for i, n in enumerate("abcd")},
        ["ac", "bd"],
    ),
    "mixed matrices": (
        {"a": at(0), "b": at(1, 1), "c": at(2, 2, small_scan(shape=(64, 64)))},
        ["ab", "c"],
    ),
    "no position": ({"a": ct(ImagePositionPatient=None), "b": at(1, 1)}, ["a", "b"]),
}


@pytest.mark.parametrize(("files", "runs"), UNTIDY.values(), ids=UNTIDY)
def test_each_run_is_denoised_as_if_it_were_alone(ctqfm, tmp_path, files, runs):
    for name, dataset in files.items():
        save(dataset, tmp_path / "in" / name)
    assert ["".join(run) for run in runs_in(tmp_path / "in")] == sorted(runs)
    assert ctqfm("denoise", tmp_path / "in").status == 0
    for run in runs:
        before, after = (
            np.stack([hu_of(tmp_path / folder / name) for name in run])
            for folder in ("in", "in_denoised")
        )
        assert np.abs(after - denoise(before, 0.8, spacing_mm=1)).max() < 0.6


def test_a_series_over_folders_is_one_run_and_its_copy_another(tmp_path):
    for index in range(4):
        save(at(index, index), tmp_path / "spread" / "xy"[index % 2] / str(index))
        for folder in "xy":
            save(at(index, index), tmp_path / "twice" / folder / str(index))
    assert runs_in(tmp_path / "spread") == [["x/0", "y/1", "x/2", "y/3"]]
    assert runs_in(tmp_path / "twice") == [[f"{each}/{i}" for i in range(4)] for each in "xy"]


@pytest.mark.parametrize("command", [["denoise"], ["simulate", "--dose", 0.25]], ids=str)
def test_a_damaged_slice_splits_its_run_until_it_is_mended(ctqfm, tmp_path, command):
    for index in range(7):
        whole = save(at(index, index), tmp_path / "in" / str(index)).read_bytes()
        if index == 3:
            (tmp_path / "in/3").write_bytes(whole[:-99])
        else:
            save(at(index, index), tmp_path / "gap" / str(index))
    assert ctqfm(*command, tmp_path / "in", "-o", tmp_path / "a").status == 1
    ctqfm(*command, tmp_path / "gap", "-o", tmp_path / "b")
    assert states(tmp_path / "a")["3"]["status"] == "failed"
    for name in "012456":
        assert np.array_equal(hu_of(tmp_path / "a" / name), hu_of(tmp_path / "b" / name))
    save(at(3, 3), tmp_path / "in/3")
    assert ctqfm(*command, tmp_path / "in", "-o", tmp_path / "a").err.startswith("7 ")


def test_a_tilt_moves_neighbours_in_their_plane(tmp_path):
    cos, sin = 0.8, 0.6
    for index in range(3):
        tilted = at(4 * index, index, ImageOrientationPatient=[1, 0, 0, 0, cos, -sin])
        save(tilted, tmp_path / str(index))
    ((_, spacing),) = runs_of_files(find_sources(tmp_path).sources)
    # The next slice starts 2.4 mm farther up its own plane, so anatomy lies 3 rows lower in it.
    assert spacing == Spacing(3.2, (-3, 0))


def test_the_frames_of_one_file_are_neighbours_in_any_order(ctqfm, tmp_path):
    frames = np.stack([small_scan(seed) for seed in range(4)])
    dataset, order = enhanced(frames, [1] * 4), [2, 0, 3, 1]
    for group, z in zip(dataset.PerFrameFunctionalGroupsSequence, order, strict=True):
        group.PlanePositionSequence[0].ImagePositionPatient = [0, 0, z]
    assert opened(save(dataset, tmp_path / "a.dcm")).runs() == [([1, 3, 0, 2], Spacing(1))]
    ctqfm("denoise", tmp_path / "a.dcm")
    expected = denoise(frames[np.argsort(order)], 0.8, spacing_mm=1)[order]
    assert np.abs(values_of(tmp_path / "a_denoised.dcm") - expected).max() < 0.6
