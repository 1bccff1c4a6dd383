"""The order of slices, and the planes across them, for series as scanners really lay them out."""

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scans import ct, save, small_scan
from scipy.spatial.transform import Rotation

from ctqfm.formats.runs import Place
from ctqfm.viewer.grid import GAP, Grid
from ctqfm.viewer.inputs import find_series
from ctqfm.viewer.reformats import Reformats
from ctqfm.viewer.shown import Shown

AXIAL = (1, 0, 0, 0, 1, 0)


def grid_at(depths):
    return Grid.of([Place(0, "", (0, 0, z), AXIAL, (1, 1)) for z in depths], 8, 8)


def reformats(shown):
    planes = Reformats(shown)
    while planes.count < len(shown):
        planes.read_next()
    return planes


def test_a_missing_slice_leaves_a_gap_and_a_change_of_spacing_does_not():
    assert grid_at([0, 0.6, 1.3, 1.9, 2.5]).slice_at.tolist() == [0, 1, 2, 3, 4]
    assert grid_at([0, -1, -2, -4, -5]).slice_at.tolist() == [0, 1, 2, GAP, 3, 4]
    assert grid_at([0, 1, 2, 5, 8]).slice_at.tolist() == [0, 1, 2, 2, 3, 3, 3, 4, 4]
    assert "one position" in grid_at([0, 1, 1, 2]).flat


@given(st.lists(st.floats(0.3, 9), min_size=1, max_size=30), st.sampled_from([-1, 1]))
def test_every_slice_lies_in_the_other_planes_in_order(steps, sense):
    depths = sense * np.cumsum([0, *steps])
    grid = grid_at(depths)
    taken = grid.slice_at[grid.slice_at != GAP]
    assert (np.diff(taken) >= 0).all() and set(taken) == set(range(len(depths)))
    assert grid.steps_mm[0, 2] * (grid.shape[0] - 1) == pytest.approx(depths[-1])


@given(st.integers(0, 999))
def test_the_sides_are_the_usual_ones_however_the_slices_lie(seed):
    across, down, normal = (
        Rotation.create_group("O").as_matrix()[seed % 24]
        @ Rotation.from_rotvec(np.random.default_rng(seed).uniform(-0.1, 0.1, 3)).as_matrix()
    )
    places = [Place(0, "", tuple(k * normal), (*across, *down), (1, 1)) for k in range(3)]
    sides = {plane["name"]: plane["sides"] for plane in Grid.of(places, 8, 8).planes()}
    assert sides == {"Axial": [*"ALPR"], "Coronal": [*"SLIR"], "Sagittal": [*"SPIA"]}


def test_a_rod_along_the_table_is_straight_in_a_tilted_series(tmp_path):
    """The rod is at y = 8 mm in every slice. Each also has one mark at the same point in space."""
    down = np.array([0, 0.8, -0.6])
    for index in range(5):
        hu = np.zeros((24, 16))
        hu[10, 4], hu[3 * index, 9] = 500, 100.5
        plane = {"ImageOrientationPatient": [1, 0, 0, *down], "PixelSpacing": [1, 1]}
        save(
            ct(hu, index, slope=0.5, ImagePositionPatient=[0, 0, 5 * index], **plane),
            tmp_path / f"{index}",
        )
    (shown,) = map(Shown, find_series(tmp_path).series)
    grid, planes = shown.grid, reformats(shown)
    voxels = np.argwhere(planes.cut(2, 4).layers["before"] == 500)
    points = grid.origin_mm + np.c_[voxels, [4] * 5] @ grid.steps_mm
    assert points == pytest.approx(np.array([[4, 8, 5 * index - 6] for index in range(5)]))
    assert (planes.cut(1, 12).layers["before"][:, 9] == 100.5).all()
    assert np.isnan(planes.cut(1, 0).layers["before"][0]).all()
    assert grid.planes()[0]["sides"] == ["AS", "L", "PI", "R"]


def test_two_phases_in_one_series_are_parted_and_bolus_tracking_is_not(tmp_path):
    for index in range(6):
        hu, at = np.full((8, 8), index), {"ImagePositionPatient": [0, 0, index % 3]}
        save(ct(hu, index, AcquisitionNumber=index // 3, **at), tmp_path / f"a{index}")
        save(
            ct(hu, 0, "P2", AcquisitionNumber=index, InstanceNumber=9 - index),
            tmp_path / f"b{index}",
        )
    first, second, tracking = map(Shown, find_series(tmp_path).series)
    assert reformats(second).cut(1, 0).layers["before"][:, 0].tolist() == [3, 4, 5]
    assert first.listed.key == second.listed.key.replace(".2", ".1")
    assert [tracking.cut(i).layers["before"][0, 0] for i in range(6)] == [5, 4, 3, 2, 1, 0]
    assert len(tracking.described()["planes"]) == 1


def test_phases_that_interleave_are_parted_and_acquisitions_that_join_are_not(tmp_path):
    for index in range(6):
        hu, acquisition = np.zeros((8, 8)), {"AcquisitionNumber": index // 3}
        at = {"ImagePositionPatient": [0, 0, index % 3 + 0.3 * (index // 3)]}
        save(ct(hu, index, **acquisition, **at), tmp_path / f"a{index}")
        save(ct(hu, index, "P2", **acquisition), tmp_path / f"b{index}")
    assert [len(each.files) for each in find_series(tmp_path).series] == [3, 3, 6]


def test_a_volume_that_states_no_orientation_has_no_sides(tmp_path):
    nib.save(nib.Nifti1Image(small_scan()[..., None] + 1024, None), tmp_path / "stored.nii")
    (shown,) = map(Shown, find_series(tmp_path).series)
    assert not shown.in_hu and [plane["sides"] for plane in shown.described()["planes"]] == [[]]


@pytest.mark.parametrize("missing", ["InstanceNumber", "ImagePositionPatient", "PixelSpacing"])
def test_slices_stay_in_order_without_an_attribute(tmp_path, missing):
    for index, name in enumerate("cab"):
        save(ct(np.full((8, 8), index), index, **{missing: None}), tmp_path / name)
    (shown,) = map(Shown, find_series(tmp_path).series)
    assert [shown.cut(i).layers["before"][0, 0] for i in range(3)] == [0, 1, 2]
    assert shown.described()["numbers"] == [1, 2, 3]
