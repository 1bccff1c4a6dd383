import csv
import json

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image
from pydicom.data import get_testdata_file
from scans import ct, save, series, small_scan
from scipy import stats
from scipy.ndimage import gaussian_filter
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from ctqfm import evaluate
from ctqfm.formats.arrays import write_array


def test_scores_are_scikit_images_in_the_named_window():
    reference, test = small_scan(0), small_scan(1) + 3
    first, second = (((hu + 160) / 400).clip(0, 1) for hu in (reference, test))
    scores = evaluate(reference, test)
    assert scores.psnr_db == pytest.approx(peak_signal_noise_ratio(first, second, data_range=1))
    assert scores.ssim == pytest.approx(structural_similarity(first, second, data_range=1))
    assert scores.bias_hu == pytest.approx(3, abs=1)


def test_a_known_offset_in_two_windows():
    narrow, wide = (
        evaluate(np.zeros((9, 9)), np.full((9, 9), 4), w) for w in ("aapm", "-2000,2000")
    )
    assert (narrow.psnr_db, narrow.rmse_hu, narrow.bias_hu) == pytest.approx((40, 4, 4), rel=1e-4)
    assert wide.psnr_db == pytest.approx(60, rel=1e-4)


def test_equal_images_give_valid_json(ctqfm, tmp_path):
    folder = series(tmp_path / "a", 1)
    report = json.loads(ctqfm("evaluate", folder, folder, "--json").out)
    same = {"psnr_db": None, "ssim": 1, "rmse_hu": 0, "bias_hu": 0, "vif": pytest.approx(1)}
    assert {name: report["mean"][name] for name in same} == same
    assert report["window"] == {"name": "aapm", "low_hu": -160, "high_hu": 240}


def download(folder, dose, offset_hu, name):
    """Two patients at two kernels and two thicknesses, all at the same two positions."""
    for number, (patient, kernel, thickness, index) in enumerate(np.ndindex(2, 2, 2, 2)):
        dataset = ct(
            np.full((16, 16), 10.0 * number + offset_hu),
            index,
            f"{dose}{patient}{kernel}{thickness}",
            PatientID="Anonymous",
            PatientName=f"L00{patient}_{dose}_{thickness}_1",
            ConvolutionKernel=["B30f", "D45f"][kernel],
            SliceThickness=["1", "3" if dose == "FD" else "3.000"][thickness],
        )
        save(dataset, folder / name(number))
    return folder


@pytest.mark.parametrize(
    "name",
    [lambda n: f"QD/{n * 7 % 16}.IMA", lambda n: f"{15 - n}.IMA"],
    ids=["other names", "misleading names"],
)
def test_a_download_like_mayos_is_paired_by_its_headers(ctqfm, tmp_path, name):
    full = download(tmp_path / "full", "FD", 0, lambda n: f"{n}.IMA")
    result = ctqfm("evaluate", full, download(tmp_path / "quarter", "QD", 2, name), "--json")
    assert result.status == 0
    assert [image["bias_hu"] for image in json.loads(result.out)["images"]] == [2] * 16


def test_repeated_positions_need_equal_paths(ctqfm, tmp_path):
    for folder, names in (("a", "xy"), ("b", "xy"), ("c", "uv")):
        for name in names:
            save(ct(), tmp_path / folder / name)
    assert ctqfm("evaluate", tmp_path / "a", tmp_path / "b").status == 0
    assert ctqfm("evaluate", tmp_path / "a", tmp_path / "c").refused(1, "ambiguous")


def test_other_patients_are_never_paired(ctqfm, tmp_path):
    first, second = series(tmp_path / "a"), series(tmp_path / "b", name="P2")
    assert ctqfm("evaluate", first, second).refused(1, "no images pair up")


def test_an_image_with_no_reference_is_named(ctqfm, tmp_path):
    result = ctqfm("evaluate", series(tmp_path / "a", 2), series(tmp_path / "b", 3))
    assert result.refused(1, "2.dcm", "no reference")
    assert "mean of 2" in result.out


def test_ldct_benchmarks_convention():
    """DICOM's window of centre 40 and width 80, and RMSE from -1024 to 1900 HU."""
    reference = np.full((16, 16), 30.0)
    reference[:8] = 1800
    scores = evaluate(reference, reference + np.where(reference > 99, 500, 7.9), "ldct-head")
    assert scores.psnr_db == pytest.approx(20 + 10 * np.log10(2))
    assert scores.rmse_hu == pytest.approx(np.hypot(100, 7.9) / 2**0.5)


def test_series_means_and_a_table_that_stays_text(ctqfm, tmp_path):
    for name, offset in (("=cmd()", 4), ("b", 8)):
        for index in range(2):
            hu = np.zeros((16, 16))
            save(ct(hu, index, name), tmp_path / "reference" / name / str(index))
            save(ct(hu + offset + 2 * index, index, name), tmp_path / "test" / name / str(index))
    command = ["evaluate", tmp_path / "reference", tmp_path / "test", "--csv", tmp_path / "t.csv"]
    assert [row["bias_hu"] for row in json.loads(ctqfm(*command, "--json").out)["series"]] == [5, 9]
    assert "series 2 in b: 2 images" in ctqfm(*command).out
    with (tmp_path / "t.csv").open(newline="") as file:
        rows = [(row["level"], row["path"], row["bias_hu"]) for row in csv.DictReader(file)]
    assert rows[0] == ("image", "'=cmd()/0", "4.0")
    assert rows[4:] == [("series", "'=cmd()", "5.0"), ("series", "b", "9.0"), ("all", "", "7.0")]


def test_a_table_of_release_0_2_is_replaced(ctqfm, tmp_path):
    table, folder = tmp_path / "t.csv", series(tmp_path / "a", 1)
    table.write_text("level,stage,series,path,images,window,psnr_db,ssim,rmse_hu,bias_hu\r\n")
    assert ctqfm("evaluate", folder, folder, "--csv", table).status == 0


def textured():
    rng = np.random.default_rng(0)
    first = rng.normal(0, 40, (64, 64)).cumsum(1).astype(np.float32)
    return first, (0.8 * first + rng.normal(0, 30, first.shape)).astype(np.float32)


def test_vif_is_torchmetrics_and_in_its_windows_ldct_benchmarks():
    """The value is from torchmetrics 1.9. ldct-benchmark gives it the reference as `preds`."""
    reference, test = textured()
    assert evaluate(reference, test).vif == pytest.approx(0.3981, abs=1e-4)
    assert evaluate(test, reference, "ldct-chest").vif == pytest.approx(0.3981, abs=1e-4)
    assert np.isnan(evaluate(reference[:40], test[:40]).vif)


@pytest.mark.parametrize("form", ["slices of one file", "files"])
def test_each_mean_has_students_interval(ctqfm, tmp_path, form):
    offsets = np.array([2.0, 3, 5, 10])
    hu = np.repeat(small_scan(0)[None], 4, 0)
    for name, values in (("a", hu), ("b", hu + offsets[:, None, None])):
        (tmp_path / name).mkdir()
        for index, part in enumerate(values if form == "files" else [values]):
            np.save(tmp_path / name / f"{index}.npy", part)
    command = ["evaluate", tmp_path / "a", tmp_path / "b"]
    expected = pytest.approx(list(stats.ttest_1samp(offsets, 0).confidence_interval()), abs=1e-3)
    report = json.loads(ctqfm(*command, "--json").out)
    assert report["window"]["name"] == "aapm"
    assert report["interval"]["bias_hu"] == expected
    assert list(evaluate(hu, hu + offsets[:, None, None]).intervals["bias_hu"]) == expected
    assert "95% interval, low" in ctqfm(*command).out


SAVERS = {
    "npy": np.save,
    "tif": lambda path, values: tifffile.imwrite(path, values, photometric="minisblack"),
    "h5": lambda path, values: write_array(values, path),
    "nii.gz": lambda path, values: nibabel.save(nibabel.Nifti1Image(values.T, np.eye(4)), path),
}


@pytest.mark.parametrize("suffix", SAVERS)
@pytest.mark.parametrize("scale", [1e-5, 900])
def test_mr_in_any_file_and_scale_is_scored_by_its_peak(ctqfm, tmp_path, suffix, scale):
    shape = np.hypot(*np.ogrid[-24:24, -24:24]) < np.array([15, 20])[:, None, None]
    reference = np.float32(scale * shape * np.random.default_rng(0).uniform(0.2, 1, shape.shape))
    test = reference + np.float32(0.01 * reference.max())
    paths = [tmp_path / f"{name}.{suffix}" for name in "ab"]
    for path, values in zip(paths, (reference, test), strict=True):
        SAVERS[suffix](path, values)
    report = json.loads(ctqfm("evaluate", *paths, "--json", "--report", tmp_path / "r.html").out)
    assert (report["window"]["name"], report["in_hu"]) == ("peak", False)
    assert report["mean"]["psnr_db"] == pytest.approx(40, abs=1e-3)
    assert report["mean"]["rmse_hu"] == pytest.approx(0.01 * reference.max(), rel=1e-3)
    assert evaluate(reference, test, "peak").ssim == pytest.approx(report["mean"]["ssim"])
    assert "HU" not in ctqfm("evaluate", *paths).out


def test_mr_dicom_is_scored_but_not_in_a_window_of_hu(ctqfm, tmp_path):
    mr = get_testdata_file("MR_small.dcm")
    assert json.loads(ctqfm("evaluate", mr, mr, "--json").out)["mean"]["ssim"] == 1
    assert ctqfm("evaluate", mr, mr, "--window", "aapm").refused(1, "no HU")


def test_colour_pictures_and_other_extensions_pair_up(ctqfm, tmp_path):
    colours = np.random.default_rng(0).integers(0, 256, (32, 40, 3), np.uint8)
    for name, file, values in (("a", "x.png", colours), ("b", "x.tif", colours ^ 1)):
        (tmp_path / name).mkdir()
        Image.fromarray(values).save(tmp_path / name / file)
    report = json.loads(ctqfm("evaluate", tmp_path / "a", tmp_path / "b", "--json").out)
    assert report["mean"]["psnr_db"] == pytest.approx(20 * np.log10(255), abs=1e-3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [(lambda hu: (hu + 1000) / 2000, "not HU"), (np.ravel, "holds"), (lambda hu: hu[1:], "shape")],
)
def test_an_array_that_does_not_fit_its_reference_is_refused(ctqfm, tmp_path, change, cause):
    np.save(tmp_path / "a.npy", small_scan(0))
    np.save(tmp_path / "b.npy", change(small_scan(0)))
    assert ctqfm("evaluate", tmp_path / "a.npy", tmp_path / "b.npy").refused(1, cause)


@pytest.mark.parametrize("dose", [0.5, 0.25])
def test_detectability_follows_the_dose_and_no_blur_buys_it_back(dose):
    own, added = np.random.default_rng(0).normal(0, 15, (2, 4, 256, 256))
    full, low = 40 + own, 40 + own + added * (1 / dose - 1) ** 0.5
    plain, blurred = (
        evaluate(full, each, pixel_mm=0.8) for each in (low, gaussian_filter(low, (0, 1, 1)))
    )
    assert blurred.psnr_db > plain.psnr_db
    assert plain.detectability == pytest.approx(dose**0.5, rel=0.05)
    assert blurred.detectability < 1.02 * plain.detectability
