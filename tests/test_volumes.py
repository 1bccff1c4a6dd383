"""NIfTI, NRRD and MetaImage."""

import json

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scans import contents, ct, hu_of, outside_circle, rms, save, small_scan

from ctqfm.cli import run

SUFFIXES = [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"]
SHAPE = (96, 112)
HU = np.stack([np.where(outside_circle(SHAPE), -3024, small_scan(i, SHAPE)) for i in range(3)])


def volume(path, values=HU, dtype=np.int16, spacing=(0.8, 0.7, 2.5), direction=None):
    image = sitk.GetImageFromArray(values.astype(dtype), isVector=False)
    if values.ndim == 3:
        image.SetSpacing(spacing)
        image.SetOrigin((-40.0, 12.5, 300.0))
        image.SetDirection(direction or (0.8, -0.6, 0, 0.6, 0.8, 0, 0, 0, 1))
    path.parent.mkdir(exist_ok=True)
    sitk.WriteImage(image, path)
    return path


def pixels(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def through_dicom(folder, down_mm=0):
    """`HU` denoised as DICOM files, each `down_mm` lower in its plane than the last."""
    for index, hu in enumerate(HU):
        place = [0, down_mm * index, 2.5 * index]
        dataset = ct(hu, index, PixelSpacing=[0.7, 0.8], ImagePositionPatient=place)
        save(dataset, folder / "in" / f"{index}.dcm")
    assert run(["denoise", str(folder / "in")]) == 0
    return np.stack([hu_of(folder / "in_denoised" / f"{index}.dcm") for index in range(3)])


@pytest.fixture(scope="module")
def by_dicom(tmp_path_factory):
    return through_dicom(tmp_path_factory.mktemp("dicom"))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_volume_gets_dicoms_pixels_and_keeps_its_geometry(ctqfm, tmp_path, by_dicom, suffix):
    source, output = volume(tmp_path / f"a{suffix}"), tmp_path / f"a_denoised{suffix}"
    assert ctqfm("denoise", source).out.strip() == str(output)
    before, after = sitk.ReadImage(source), sitk.ReadImage(output)
    assert np.array_equal(pixels(output), by_dicom)
    for name in ("GetSpacing", "GetOrigin", "GetDirection", "GetPixelID"):
        assert getattr(after, name)() == getattr(before, name)()
    assert "1 already there" in ctqfm("denoise", source).err
    assert ctqfm("denoise", source, "--strength", 0.5).refused(1, "--overwrite")
    assert ctqfm("denoise", output).refused(1, "already denoised")
    assert not list(tmp_path.glob(".*"))


def test_rows_stored_bottom_up_and_scaled_give_the_same_pixels(ctqfm, tmp_path):
    """As dcm2niix writes them, with a gantry tilt in the sform."""
    affine = np.diag([-0.8, 0.7, 2.5, 1])
    image = nibabel.Nifti1Image((HU[:, ::-1].T + 1024).astype(np.int16), affine)
    image.set_qform(affine, 1)
    affine[1, 2] = 0.9
    image.set_sform(affine, 2)
    image.header.set_slope_inter(1, -1024)
    image.to_filename(tmp_path / "a.nii.gz")
    assert ctqfm("denoise", tmp_path / "a.nii.gz").status == 0
    result = nibabel.load(tmp_path / "a_denoised.nii.gz")
    assert np.array_equal(result.get_fdata().T[:, ::-1], through_dicom(tmp_path, -0.9))
    assert np.allclose(result.affine, affine)
    assert result.header["sform_code"] == 2


def test_the_scanners_plane_is_found_by_its_square_pixels(ctqfm, tmp_path):
    straight, turned = (1, 0, 0, 0, 1, 0, 0, 0, 1), (1, 0, 0, 0, 0, 1, 0, 1, 0)
    hu = np.tile(HU, (3, 1, 1))
    volume(tmp_path / "in/a.mha", hu, spacing=(0.8, 0.8, 3), direction=straight)
    volume(tmp_path / "in/b.mha", hu.swapaxes(0, 1), spacing=(0.8, 3, 0.8), direction=turned)
    assert ctqfm("denoise", tmp_path / "in").status == 0
    first, second = (pixels(tmp_path / "in_denoised" / name) for name in ("a.mha", "b.mha"))
    assert np.array_equal(first, second.swapaxes(0, 1))


@pytest.mark.parametrize(
    "values", [HU[0], HU + 0.25, np.stack([HU, HU])], ids=["2-D", "float", "4-D"]
)
def test_other_shapes_and_fractions_and_formats(ctqfm, tmp_path, values):
    source = volume(tmp_path / "a.nrrd", values, np.float32)
    assert ctqfm("denoise", source, "-o", tmp_path / "b.nii").status == 0
    result = pixels(tmp_path / "b.nii")
    assert result.shape == values.shape
    assert rms(result[..., 35:60, 40:70]) < 0.6 * rms(values[..., 35:60, 40:70])
    assert (result == np.rint(result)).all() == (values == np.rint(values)).all()


def test_the_other_commands_take_volumes(ctqfm, tmp_path):
    source = volume(tmp_path / "in/a.nii").parent
    assert ctqfm("simulate", source, "--dose", 0.25).status == 0
    sigmas = [
        [image["sigma_hu"] for image in json.loads(ctqfm("estimate", path, "--json").out)["images"]]
        for path in (source, tmp_path / "in_simulated")
    ]
    assert np.divide(*sigmas) == pytest.approx([0.5] * 3, rel=0.2)
    assert ctqfm("reconstruct", "ct", source, "--method", "fbp", "--views", 400).status == 0
    scores = ctqfm("evaluate", source, tmp_path / "in_reconstructed", "--json")
    assert abs(json.loads(scores.out)["mean"]["bias_hu"]) < 3


def test_masks_and_mr_are_skipped(ctqfm, tmp_path):
    source = volume(tmp_path / "in/ct.mhd").parent
    volume(source / "mask.nrrd", HU > 0, np.uint8)
    volume(source / "mr.nii", abs(HU))
    for _ in range(2):
        result = ctqfm("denoise", source, "-o", source / "out")
        assert (result.status, result.err.count("skipped 2, not CT in HU")) == (0, 1)
        assert "not DICOM" not in result.err
    assert sorted(map(str, contents(source / "out"))) == ["ct.mhd", "ct.raw"]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("kept", [0, 100, -50])
def test_a_cut_volume_fails_by_name(ctqfm, tmp_path, suffix, kept):
    source = volume(tmp_path / f"a{suffix}")
    data = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    data.write_bytes(data.read_bytes()[:kept])
    assert ctqfm("denoise", source).refused(1, source, "cut short")


def test_an_enormous_claim_is_refused(ctqfm, tmp_path):
    source = volume(tmp_path / "a.mha")
    source.write_bytes(source.read_bytes().replace(b"112 96 3", b"4000 4000 4000"))
    assert ctqfm("denoise", source).refused(1, "limit")


def test_a_volumes_data_file_is_never_overwritten(ctqfm, tmp_path):
    source, before = volume(tmp_path / "a.mhd"), contents(tmp_path)
    assert ctqfm("denoise", source, "-o", tmp_path / "a.nhdr", "--overwrite").refused(2, "input")
    assert contents(tmp_path) == before


def test_formats_do_not_cross(ctqfm, tmp_path):
    dicom = save(ct(), tmp_path / "a.dcm")
    assert ctqfm("denoise", dicom, "-o", tmp_path / "b.nii").refused(2, "DICOM stays DICOM")
    source = volume(tmp_path / "a.nii")
    assert ctqfm("denoise", source, "-o", tmp_path / "b.dcm").refused(2, "must end in")
