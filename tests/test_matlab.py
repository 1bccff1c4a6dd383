"""The MATLAB reader against SciPy's writer, and on damaged files."""

import struct
import zlib

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from ctqfm import InputError
from ctqfm.formats.arrays import read_dataset, read_images, write_array
from ctqfm.formats.matlab import read_matlab

VALUES = np.arange(24.0).reshape(2, 3, 4)
CONTENT = {
    "k": (VALUES * (1 + 2j)).astype(np.complex64),
    "scan": {"n": np.uint8(7), "more": {"unit": "mm", "values": VALUES}, "cell": np.array([{}])},
}


@pytest.mark.parametrize("compressed", [False, True])
def test_it_reads_what_scipy_writes(tmp_path, compressed):
    savemat(tmp_path / "a.mat", CONTENT, do_compression=compressed)
    found = read_matlab(tmp_path / "a.mat")
    assert np.array_equal(found["k"], CONTENT["k"])
    assert np.array_equal(found["scan.more.values"], VALUES)
    assert (found["scan.n"].item(), found["scan.more.unit"]) == (7, "mm")


def test_it_reads_version_7_3(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["scan/values"], file["scan/unit"] = VALUES.T, np.array([[109], [109]], np.uint16)
        file["scan/unit"].attrs["MATLAB_class"] = np.bytes_("char")
    with (tmp_path / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    found = read_matlab(tmp_path / "a.mat")
    assert np.array_equal(found["scan.values"], VALUES)
    assert found["scan.unit"] == "mm"


def test_any_wrong_byte_gives_an_error_or_a_result(tmp_path):
    savemat(tmp_path / "a.mat", CONTENT)
    whole, rng, refused = (tmp_path / "a.mat").read_bytes(), np.random.default_rng(0), 0
    for at in range(124, len(whole)):
        (tmp_path / "b.mat").write_bytes(whole[:at] + rng.bytes(1) + whole[at + 1 :])
        try:
            read_matlab(tmp_path / "b.mat")
        except InputError:
            refused += 1
    assert refused > 100


def test_sizes_are_checked_before_inflating(tmp_path):
    savemat(tmp_path / "a.mat", {"a": VALUES}, do_compression=True)
    whole, bomb = (
        (tmp_path / "a.mat").read_bytes(),
        zlib.compress(struct.pack("<II", 14, 2**32 - 1)),
    )
    (tmp_path / "a.mat").write_bytes(whole + struct.pack("<II", 15, len(bomb)) + bomb)
    with pytest.raises(InputError, match="limit of 4 GiB"):
        read_matlab(tmp_path / "a.mat")


def test_hdf5_is_never_read_from_other_files_or_past_the_limit(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["linked"] = h5py.ExternalLink(str(tmp_path / "b.h5"), "/")
        file.create_dataset("outside", (9,), "u1", external=[(str(tmp_path / "b"), 0, 9)])
        file.create_dataset("huge", (2**20, 2**20), "f4", chunks=(8, 8))
        for name, cause in (
            ("linked/a", "link"),
            ("outside", "other files"),
            ("huge", "must hold"),
        ):
            with pytest.raises(InputError, match=cause):
                read_dataset(file, name)
        assert read_dataset(file, "huge", np.s_[:2, :3]).shape == (2, 3)


@pytest.mark.parametrize("suffix", [".npy", ".tif", ".h5", ".mat"])
def test_results_come_back(tmp_path, suffix):
    write_array(VALUES.astype(np.float32), tmp_path / f"a{suffix}", "HU")
    assert np.array_equal(read_images(tmp_path / f"a{suffix}").slice(1).values, VALUES[1])
