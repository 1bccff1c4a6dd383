"""Volumes as other programs write them, and comparisons that must not be made."""

import json
from itertools import permutations

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scans import ct, outside_circle, rms, save, series, small_scan
from scipy.ndimage import zoom
from scipy.spatial.transform import Rotation

XYZ = np.stack([small_scan(seed) for seed in range(9)]).T.astype(np.int16)
PLAIN = np.diag([-0.8, -0.8, 2, 1])
OUTSIDE = outside_circle((96, 96))[..., None]


@pytest.fixture
def denoised(ctqfm, tmp_path):
    def call(values, affine=PLAIN, kind=nib.Nifti1Image, name="a"):
        source = tmp_path / f"{name}.nii.gz"
        nib.save(values if isinstance(values, nib.Nifti1Image) else kind(values, affine), source)
        result = ctqfm("denoise", source)
        return nib.load(result.out.strip()) if result.status == 0 else result

    return call


def test_nan_is_padding_and_comes_back(denoised):
    result = denoised(np.where(OUTSIDE, np.nan, XYZ).astype("f4")).get_fdata()
    padded = denoised(np.where(OUTSIDE, -3024, XYZ).astype("i2"), name="b").get_fdata()
    assert np.array_equal(result, np.where(OUTSIDE, np.nan, padded), equal_nan=True)


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
@pytest.mark.parametrize("values", [XYZ, XYZ[..., None]], ids=["3 axes", "4 axes"])
def test_the_header_and_the_axes_are_kept(denoised, tmp_path, kind, values):
    turn, skew = np.eye(4), np.eye(4)
    turn[:3, :3], skew[1, 2] = Rotation.from_euler("xyz", [4, 2, 3], True).as_matrix(), 1e-3
    result = denoised(values, turn @ skew @ PLAIN, kind)
    source = nib.load(tmp_path / "a.nii.gz")
    assert type(result) is kind
    for key in ("dim", "pixdim", "srow_x", "srow_y", "srow_z", "sform_code", "datatype"):
        assert np.array_equal(result.header[key], source.header[key])
    assert np.array_equal(result.get_fdata().squeeze(), denoised(XYZ, name="b").get_fdata())


def resampled_mr(gain):
    return zoom(gain * (XYZ + 1000.0).clip(0) * (XYZ > -500), (1.3, 1.3, 1)).astype("f4")


@pytest.mark.parametrize(
    "values",
    [
        np.where(OUTSIDE, -2000, XYZ + 1024).astype("i2"),
        (XYZ + 1100).astype("u2"),
        resampled_mr(0.5),
        resampled_mr(20),
        ((XYZ - XYZ.mean()) / XYZ.std()).astype("f4"),
        XYZ - 1024,
    ],
    ids=["stored, padded", "stored", "MR", "bright MR", "z-scored", "intercept applied twice"],
)
def test_values_that_are_not_hu_are_refused_by_cause(denoised, values):
    assert denoised(values).refused(1, "HU")


@pytest.mark.parametrize(
    "values",
    [
        XYZ[28:68, 28:68] - 850,
        XYZ[28:68, 28:68] - 1000,
        XYZ[28:68, 28:68] + 110,
        (XYZ + 40).clip(-160, 240),
        (XYZ // 4 + 35).clip(0, 80),
        (XYZ + 100) * (XYZ > -200),
    ],
    ids=["lung", "air", "liver", "windowed", "brain window", "masked"],
)
def test_real_ct_is_not_refused(denoised, values):
    assert rms(denoised(values.astype("i2")).get_fdata() - values) > 1


def test_cubic_voxels_give_one_result_in_any_axis_order(denoised):
    image = nib.Nifti1Image(XYZ, np.diag([-0.8, -0.8, 0.8, 1]))
    expected = nib.as_closest_canonical(denoised(image)).get_fdata()
    for number, order in enumerate(permutations(range(3))):
        turned = image.as_reoriented(np.c_[order, [1, (-1) ** number, -1]])
        result = nib.as_closest_canonical(denoised(turned, name=f"t{number}"))
        assert np.array_equal(result.get_fdata(), expected)


@pytest.mark.parametrize(("unit", "mm"), [("cm", 10), ("microns", 0.001), ("furlong", None)])
def test_an_nrrds_unit_is_converted(ctqfm, denoised, tmp_path, unit, mm):
    image, path = sitk.GetImageFromArray(XYZ.T), tmp_path / "u.nrrd"
    image.SetSpacing(np.divide((0.8, 0.8, 2), mm or 1))
    sitk.WriteImage(image, path)
    line = f'space units: "{unit}" "{unit}" "{unit}"\nkinds:'
    path.write_bytes(path.read_bytes().replace(b"kinds:", line.encode(), 1))
    result = ctqfm("denoise", path)
    if mm is None:
        assert result.refused(1, "furlong")
        return
    written = sitk.ReadImage(result.out.strip())
    assert written.GetSpacing() == pytest.approx((0.8, 0.8, 2))
    assert np.array_equal(sitk.GetArrayFromImage(written).T, denoised(XYZ).get_fdata())


@pytest.mark.parametrize("name", ["a %d.mhd", "dose25%.mhd", "%s.nhdr", "LIST.mhd"])
def test_a_name_that_the_format_would_misread_is_refused(ctqfm, tmp_path, name):
    nib.save(nib.Nifti1Image(XYZ, PLAIN), tmp_path / "a.nii")
    assert ctqfm("denoise", tmp_path / "a.nii", "-o", tmp_path / name).refused(2, name)
    assert ctqfm("denoise", tmp_path / "a.nii", "-o", tmp_path / "25% %d.mha").status == 0


def test_volumes_are_compared_where_they_lie(ctqfm, tmp_path):
    image, paths = nib.Nifti1Image(XYZ, PLAIN), [tmp_path / f"{name}.nii" for name in "abc"]
    turned = image.as_reoriented([[2, -1], [0, -1], [1, 1]])
    for each, path in zip(
        (image, turned, nib.Nifti1Image(XYZ, PLAIN + np.eye(4, k=3) * 5)), paths, strict=True
    ):
        nib.save(each, path)
    assert json.loads(ctqfm("evaluate", *paths[:2], "--json").out)["mean"]["rmse_hu"] == 0
    assert ctqfm("evaluate", paths[0], paths[2]).refused(1, "5 mm from its reference")


def test_other_pixel_sizes_are_refused_and_unused_references_counted(ctqfm, tmp_path):
    full, low = series(tmp_path / "full", 8), series(tmp_path / "low", 2)
    result = ctqfm("evaluate", full, low)
    assert (result.status, "skipped 6, reference with no test image" in result.err) == (0, True)
    other = save(ct(PixelSpacing=[0.6, 0.6]), tmp_path / "other.dcm")
    assert ctqfm("evaluate", full / "0.dcm", other).refused(1, "0.6 x 0.6 mm")


@pytest.mark.parametrize(("unit", "mm"), [("cm", 10), ("mm", 1), ("?", 1)])
def test_a_metaimages_unit_is_converted(ctqfm, tmp_path, unit, mm):
    image, path = sitk.GetImageFromArray(XYZ.T[:2]), tmp_path / "u.mha"
    image.SetSpacing(np.divide((0.8, 0.8, 2), mm))
    sitk.WriteImage(image, path)
    line = f"DistanceUnits = {unit}\nDimSize"
    path.write_bytes(path.read_bytes().replace(b"DimSize", line.encode(), 1))
    written = sitk.ReadImage(ctqfm("denoise", path).out.strip())
    assert written.GetSpacing() == pytest.approx((0.8, 0.8, 2))


@pytest.mark.parametrize("names", [("a.nii", "b.nii.gz"), ("a.nii.gz", "b.nii")])
def test_a_nifti_is_read_whether_or_not_its_name_says_that_it_is_packed(ctqfm, tmp_path, names):
    right, wrong = (tmp_path / name for name in names)
    nib.save(nib.Nifti1Image(XYZ[..., :2], PLAIN), right)
    wrong.write_bytes(right.read_bytes())
    results = [nib.load(ctqfm("denoise", path).out.strip()).get_fdata() for path in (right, wrong)]
    assert np.array_equal(*results)
