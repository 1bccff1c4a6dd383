"""Projections in the files that scanners and laboratories write."""

import h5py
import numpy as np
import pytest
import tifffile
from discs import HALF_TURN, discs_hu, scan
from scans import rms
from scipy.io import loadmat, savemat

from ctqfm.formats.sinograms import read_sinogram
from ctqfm.physics.counts import from_counts, without_stripes

PER_PIXEL = (discs_hu(80) / 1000 + 1) * 0.0192 * 5
FLAT = 4e4 * (1 + 0.2 * np.random.default_rng(1).random(80))
INTEGRALS = scan() / 2
COUNTS = 100 + FLAT * np.exp(-INTEGRALS)


def fbp(ctqfm, path, *options):
    result = ctqfm("reconstruct", "ct", path, "--method", "fbp", "--overwrite", *options)
    assert result.status == 0, result.err
    return result.err


def data_exchange(path, theta=HALF_TURN, units="degrees", axes=None):
    counts = np.stack([COUNTS, 100 + FLAT * np.exp(-2 * INTEGRALS)], 1)
    with h5py.File(path, "w") as file:
        file["exchange/data"] = counts.swapaxes(0, 1) if axes else counts
        file["exchange/data_white"] = np.broadcast_to(100 + FLAT, (3, 2, 80))
        file["exchange/data_dark"] = np.full((1, 2, 80), 100, np.uint16)
        if axes:
            file["exchange/data"].attrs["axes"] = axes
        if theta is not None:
            file["exchange/theta"] = theta
            file["exchange/theta"].attrs["units"] = units
    return path


@pytest.mark.parametrize(
    "layout",
    [{}, {"theta": np.radians(HALF_TURN), "units": ""}, {"theta": None}, {"axes": "y:theta:x"}],
)
def test_data_exchange_gives_attenuation_per_pixel_and_says_so(ctqfm, tmp_path, layout):
    assert "per pixel, not HU" in fbp(ctqfm, data_exchange(tmp_path / "a.h5", **layout))
    with h5py.File(tmp_path / "a_reconstructed.h5") as file:
        assert file["reconstruction"].attrs["units"] == "attenuation per pixel"
        half, whole = file["reconstruction"]
    assert rms(2 * half - PER_PIXEL) < 0.005 > rms(whole - PER_PIXEL)


def test_a_geometry_file_adds_a_size_and_slices_take_a_part(ctqfm, tmp_path):
    (tmp_path / "a.yaml").write_text("column_mm: 5\nimage_size: 64\npixel_mm: 5")
    fbp(ctqfm, data_exchange(tmp_path / "a.h5"), "--slices", 1, "-o", tmp_path / "b.npy")
    (image,) = np.load(tmp_path / "b.npy")
    assert rms(image - discs_hu()) < 50


@pytest.mark.parametrize("key", ["effectivePixelSizePost", "effectivePixelSize"])
def test_the_helsinki_struct_brings_its_geometry(ctqfm, tmp_path, key):
    angles = np.linspace(0, 360, 91)
    parameters = {"distanceSourceOrigin": 595, "distanceSourceDetector": 1086, "angles": angles}
    struct = {
        "sinogram": scan(angles, fan="flat"),
        "parameters": parameters | {key: 8 * 595 / 1086},
    }
    savemat(tmp_path / "a.mat", {"CtData": struct})
    (tmp_path / "a.yaml").write_text("image_size: 64\npixel_mm: 5")
    fbp(ctqfm, tmp_path / "a.mat")
    assert rms(loadmat(tmp_path / "a_reconstructed.mat")["reconstruction"] - discs_hu()) < 60


@pytest.mark.parametrize(("unit", "mm"), [("cm", 10), ("Micrometres", 0.001), ("furlong", None)])
def test_a_structs_lengths_may_be_in_any_known_unit(ctqfm, tmp_path, unit, mm):
    angles = np.linspace(0, 360, 91)
    lengths = {"distanceSourceOrigin": 595, "distanceSourceDetector": 1086, "pixelSize": 8}
    parameters = {name: length / (mm or 1) for name, length in lengths.items()}
    parameters["effectivePixelSize"] = parameters.pop("pixelSize") * 595 / 1086
    parameters |= {"angles": angles, "distanceUnit": unit}
    struct = {"sinogram": scan(angles, fan="flat"), "parameters": parameters}
    savemat(tmp_path / "a.mat", {"CtData": struct})
    if mm is None:
        assert ctqfm("reconstruct", "ct", tmp_path / "a.mat").refused(1, "distanceUnit")
    else:
        assert read_sinogram(tmp_path / "a.mat")[1].geometry.column_mm == pytest.approx(8)


def test_any_other_matlab_file_needs_its_variable(ctqfm, tmp_path):
    savemat(tmp_path / "a.mat", {"m": scan(), "other": np.eye(3)})
    assert ctqfm("reconstruct", "ct", tmp_path / "a.mat").refused(1, "--variable", "m, other")
    assert ctqfm("reconstruct", "ct", tmp_path / "a.mat", "--variable", "x").refused(1, "named x")
    fbp(ctqfm, tmp_path / "a.mat", "--variable", "m", "-o", tmp_path / "b.npy")
    assert rms(np.load(tmp_path / "b.npy") - PER_PIXEL) < 0.005


def test_counts_with_flats_and_darks_in_files_of_their_own(ctqfm, tmp_path):
    for name, values in {"a": COUNTS, "flat": [100 + FLAT] * 4, "dark": np.full(80, 100)}.items():
        np.save(tmp_path / f"{name}.npy", values)
    fields = ["--flats", tmp_path / "flat.npy", "--darks", tmp_path / "dark.npy"]
    assert "1 reconstructed" in fbp(ctqfm, tmp_path, *fields, "-o", tmp_path / "out")
    assert rms(2 * np.load(tmp_path / "out/a.npy") - PER_PIXEL) < 0.005


@pytest.mark.parametrize(("arc", "ends"), [(180, False), (360, False), (360, True)])
def test_bare_counts_with_zeros_and_dead_columns(tmp_path, arc, ends):
    angles = np.linspace(0, arc, 90, endpoint=ends)
    integrals = scan(angles, shift=4) / 2
    counts = (4e4 * np.exp(-integrals)).astype(np.uint16)
    counts[:, 30], counts[:, 50], counts[::3, 41], counts[7, 60], counts[:, 0] = 0, 65535, 0, 0, 0
    tifffile.imwrite(tmp_path / "a.tif", counts)
    sinogram, projector = read_sinogram(tmp_path / "a.tif")
    assert np.abs(sinogram - integrals).max() < 0.15
    assert np.degrees(projector.geometry.angles) == pytest.approx(angles)
    assert projector.geometry.axis == pytest.approx(43.5, abs=0.2)


def test_no_counts_behind_a_dense_object_are_not_taken_for_dead_cells(tmp_path):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).poisson(1e3 * np.exp(-2 * scan())))
    assert read_sinogram(tmp_path / "a.npy")[0][:, 35:45].mean() > 7
    counts = np.full((60, 80), 1000)
    for view, start in enumerate(np.round(38 + 20 * np.cos(np.radians(HALF_TURN))).astype(int)):
        counts[view, start : start + 5] = 0
    assert from_counts(counts, None, None)[1] == 0


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2)], ids=["sinograms", "radiographs"])
def test_a_stack_is_known_either_way(tmp_path, axes):
    stack = INTEGRALS * np.linspace(0.6, 1, 6)[:, None, None]
    np.save(tmp_path / "a.npy", (1e4 * np.exp(-stack)).transpose(axes))
    assert rms(read_sinogram(tmp_path / "a.npy", index=5)[0] - INTEGRALS) < 0.002


def test_an_empty_slice_gives_an_empty_image(ctqfm, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.003, (60, 80))
    np.save(tmp_path / "a.npy", [0 * noise, noise, scan()])
    assert ctqfm("reconstruct", "ct", tmp_path / "a.npy").status == 0
    assert np.abs(np.load(tmp_path / "a_reconstructed.npy")[:2]).max() < 0.003


def test_stripes_are_removed_on_request():
    integrals, stripes = scan(2 * HALF_TURN), np.zeros(80)
    stripes[[5, 22, 57]] = 0.3, -0.3, 0.3
    mended = without_stripes(integrals + stripes) - integrals
    assert np.abs(mended.mean(0)[[5, 22, 57]]).max() < 0.2


@pytest.mark.parametrize("suffix", [".h5", ".mat", ".tif", ".npy"])
def test_a_cut_file_gets_one_line(ctqfm, tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    writers = {".h5": data_exchange, ".mat": lambda path: savemat(path, {"m": COUNTS})}
    write = tifffile.imwrite if suffix == ".tif" else np.save
    writers.get(suffix, lambda path: write(path, COUNTS))(path)
    path.write_bytes(path.read_bytes()[:9000])
    assert ctqfm("reconstruct", "ct", path).refused(1, path.name)


def test_a_scan_past_the_limit_is_refused_unread(ctqfm, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("exchange/data", (1500, 2048, 2048), "u2", chunks=(1, 64, 2048))
    assert ctqfm("reconstruct", "ct", tmp_path / "a.h5").refused(1, "--slices")
