"""`reconstruct mri` with the shipped prior."""

import h5py
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from kspaces import IMAGE, MASK, PHASE, coil_maps, kspace_of
from scans import contents, ct, rms, save, validation_errors

from ctqfm import InputError, Method, reconstruct_mri
from ctqfm.defaults import MASKS, SAMPLERS
from ctqfm.flow.model import shipped
from ctqfm.physics.masks import sampling_mask


def error(kspace, mask, name="beta-flow"):
    return rms(np.abs(reconstruct_mri(kspace, mask, Method(name)).mean) - IMAGE)


@given(st.integers(64, 200), st.integers(64, 200), st.floats(1, 8), st.sampled_from(MASKS))
def test_a_mask_takes_its_share_and_the_centre(rows, columns, acceleration, kind):
    mask = sampling_mask((rows, columns), acceleration, kind)
    assert mask.mean() == pytest.approx(1 / acceleration, abs=0.03)
    assert mask[rows // 2, columns // 2 - 1 : columns // 2 + 2].all()


@pytest.mark.parametrize("kind", MASKS)
def test_a_complex_image_is_recovered_with_its_phase(kind):
    kspace, mask = kspace_of(IMAGE * PHASE, 3), sampling_mask(IMAGE.shape, 3, kind)
    zero_filled = reconstruct_mri(kspace, mask, Method("zero-filled")).mean
    assert np.linalg.norm(
        reconstruct_mri(kspace, mask).mean - IMAGE * PHASE
    ) < 0.6 * np.linalg.norm(zero_filled - IMAGE * PHASE)


@pytest.mark.parametrize("name", SAMPLERS[1:])
def test_every_method_beats_zero_filling(name):
    assert error(kspace_of(IMAGE), MASK, name) < error(kspace_of(IMAGE), MASK, "zero-filled")


@pytest.mark.parametrize("count", [4, 16])
def test_several_coils_are_combined_through_estimated_maps(count):
    kspace = kspace_of(IMAGE * PHASE * coil_maps(count), 3)
    assert error(kspace, MASK) < error(kspace, MASK, "zero-filled") / 3


@pytest.mark.parametrize("unit", [1e-12, 1e9])
def test_the_datas_units_do_not_matter(unit):
    kspace, method = kspace_of(IMAGE * PHASE, 3) * MASK, Method(steps=10)
    results = [
        np.abs(reconstruct_mri(scale * kspace, None, method).mean) / scale for scale in (1, unit)
    ]
    assert rms(results[0] - results[1]) < 2


def test_too_small_a_calibration_region_is_named():
    with pytest.raises(InputError, match="several need 8 x 8"):
        reconstruct_mri(kspace_of(IMAGE * coil_maps(2)), sampling_mask(IMAGE.shape, 8))


def test_measured_kspace_is_used_whole_unless_an_acceleration_is_typed(ctqfm, tmp_path):
    np.save(tmp_path / "k.npy", kspace_of(IMAGE * PHASE, 1))
    errors = []
    for options in ([], ["--acceleration", 6], ["--complex"]):
        assert ctqfm("reconstruct", "mri", tmp_path / "k.npy", "--overwrite", *options).status == 0
        result = np.load(tmp_path / "k_reconstructed.npy")
        errors.append(np.abs(result - IMAGE * PHASE ** np.iscomplexobj(result)).mean())
    assert max(errors[0], errors[2]) < 3 < errors[1]


def test_a_fastmri_file_comes_back_cropped_as_its_header_says(ctqfm, tmp_path):
    with h5py.File(tmp_path / "k.h5", "w") as file:
        file["kspace"] = np.stack([kspace_of(IMAGE), kspace_of(2 * IMAGE)]).astype(np.complex64)
        file["ismrmrd_header"] = b"<reconSpace>\n <matrixSize><x>64</x><y>100</y><z>1</z>"
    assert ctqfm("reconstruct", "mri", tmp_path / "k.h5", "--samples", 2, "--steps", 10).status == 0
    with (
        h5py.File(tmp_path / "k_reconstructed.h5") as mean,
        h5py.File(tmp_path / "k_reconstructed_std.h5") as std,
    ):
        assert rms(mean["reconstruction"][1] - 2 * IMAGE[20:84, 14:114]) < 20
        assert std["reconstruction"].shape == (2, 64, 100)


def nifti(path, slices):
    image = sitk.GetImageFromArray(np.stack(slices).astype(np.int16))
    image.SetSpacing((0.7, 0.9, 4))
    image.SetOrigin((5, -6, 7))
    sitk.WriteImage(image, path)
    return path


def test_nifti_comes_back_with_its_geometry_and_units(ctqfm, tmp_path):
    source = nifti(tmp_path / "a.nii.gz", [IMAGE, 0 * IMAGE])
    assert ctqfm("reconstruct", "mri", source).status == 0
    before, after = sitk.ReadImage(source), sitk.ReadImage(tmp_path / "a_reconstructed.nii.gz")
    assert (after.GetSpacing(), after.GetOrigin()) == (before.GetSpacing(), before.GetOrigin())
    first, empty = sitk.GetArrayFromImage(after)
    assert rms(first - IMAGE) < 0.7 * error(
        kspace_of(IMAGE), sampling_mask(IMAGE.shape, 4), "zero-filled"
    )
    assert not empty.any()


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_a_cut_nifti_file_is_refused(ctqfm, tmp_path, name):
    path = nifti(tmp_path / name, [IMAGE] * 4)
    path.write_bytes(path.read_bytes()[:-2000])
    assert ctqfm("reconstruct", "mri", path).refused(1, "cut short")


def test_mr_dicom_comes_back_as_a_derived_mr_image_and_ct_is_skipped(ctqfm, tmp_path):
    mr = {
        "SOPClassUID": pydicom.uid.MRImageStorage,
        "Modality": "MR",
        "RescaleSlope": None,
        "RescaleIntercept": None,
    }
    source = save(ct(IMAGE, dtype="<u2", **mr), tmp_path / "in" / "mr")
    save(ct(), tmp_path / "in" / "ct")
    result = ctqfm(
        "reconstruct", "mri", tmp_path / "in", "--acceleration", 2, "-o", tmp_path / "out"
    )
    assert result.status == 0
    assert "not MR" in result.err
    written = pydicom.dcmread(tmp_path / "out" / "mr")
    assert rms(written.pixel_array - IMAGE) < 20
    assert written.SeriesDescription.startswith("BETA-FLOW 2X")
    assert not validation_errors(tmp_path / "out" / "mr") - validation_errors(source)


@pytest.mark.parametrize(
    ("values", "options", "status", "cause"),
    [
        (np.zeros((32, 32), complex), [], 1, "mask is empty"),
        (kspace_of(IMAGE) * np.nan, [], 1, "NaN"),
        (np.fft.fft2(IMAGE), [], 1, "not centred"),
        (IMAGE, [], 1, "must be complex"),
        (kspace_of(IMAGE), ["--model", shipped("prior-ct")], 1, "needs a prior-mr"),
        (kspace_of(IMAGE), ["--acceleration", 0.5], 2, "acceleration"),
    ],
)
def test_bad_input_gets_one_line(ctqfm, tmp_path, values, options, status, cause):
    np.save(tmp_path / "k.npy", values)
    assert ctqfm("reconstruct", "mri", tmp_path / "k.npy", *options).refused(status, cause)
    assert len(contents(tmp_path)) == 1


def test_a_prior_trains_on_nifti_split_by_subject(ctqfm, tmp_path):
    for name in ("sub-01_T1w", "sub-01_T2w", "sub-02_T1w", "sub-02_T2w"):
        nifti(tmp_path / f"{name}.nii", [IMAGE] * 3)
    (tmp_path / "c.yaml").write_text("kind: prior-mr\nsteps: 2\nbatch: 1\nbank_slices: 2")
    result = ctqfm(
        "train", tmp_path / "c.yaml", "--data", tmp_path, "--init", "shipped", "-o", tmp_path / "m"
    )
    assert "6 images to train on and 6 to validate on" in result.err
    assert (
        ctqfm(
            "reconstruct",
            "mri",
            tmp_path / "sub-01_T1w.nii",
            "--model",
            tmp_path / "m",
            "--steps",
            2,
        ).status
        == 0
    )
