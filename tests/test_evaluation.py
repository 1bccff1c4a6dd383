import csv
import json

import numpy as np
import pytest
from scans import ct, save, series, small_scan
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from ctqfm import evaluate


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
    assert report["mean"] == {"psnr_db": None, "ssim": 1, "rmse_hu": 0, "bias_hu": 0}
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
