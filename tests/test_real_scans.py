"""Checks on the scans in CTQFM_DATA."""

import json

import numpy as np
import pydicom
import pytest
from scans import hu_of, rms, validation_errors

from ctqfm import denoise, estimate_noise
from ctqfm.quality import soft_tissue

pytestmark = pytest.mark.data


def test_mayos_quarter_dose_is_denoised_as_well_as_published(ctqfm, data, tmp_path):
    assert ctqfm("denoise", data / "mayo/quarter", "-o", tmp_path).status == 0
    before, after = (
        json.loads(ctqfm("evaluate", data / "mayo/full", folder, "--json").out)
        for folder in (data / "mayo/quarter", tmp_path)
    )
    assert after["mean"]["psnr_db"] >= 29.30
    assert after["mean"]["ssim"] >= 0.862
    assert abs(after["mean"]["bias_hu"]) < 1
    for old, new in zip(before["images"], after["images"], strict=True):
        assert new["psnr_db"] > old["psnr_db"] + 3
        assert abs(new["bias_hu"] - old["bias_hu"]) < 0.1


@pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
@pytest.mark.parametrize("command", [["denoise"], ["simulate", "--dose", 0.25]], ids=str)
def test_odd_files_come_out_valid_with_their_padding(ctqfm, data, tmp_path, command):
    result = ctqfm(*command, data / "odd", "-o", tmp_path)
    outputs = [path for path in tmp_path.rglob("[!.]*") if path.is_file()]
    assert (result.status, len(outputs), result.err.count("skipped 1,")) == (0, 18, 2)
    for output in outputs:
        source = data / "odd" / output.relative_to(tmp_path)
        before, after = hu_of(source), hu_of(output)
        assert np.array_equal(before == -3024, after == -3024)
        assert after[0, 0] == before[0, 0] or "two-phases" not in str(source)
        assert rms(after - before) > 0.1 or estimate_noise(before, 0.5).sigma_hu < 3
        assert abs((after - before)[soft_tissue(before)].mean()) < 1
        assert not validation_errors(output) - validation_errors(source)
        assert (
            pydicom.dcmread(output).ImagePositionPatient
            == pydicom.dcmread(source).ImagePositionPatient
        )


def test_crops_of_real_lung_get_their_true_level_and_keep_their_mean(data):
    ratios = []
    for path in sorted((data / "mayo/quarter").rglob("*.IMA")):
        low, full = hu_of(path), hu_of(data / "mayo/full" / path.parent.name / path.name)
        pixel_mm = pydicom.dcmread(path).PixelSpacing[0]
        for row, column in np.ndindex(8, 8):
            crop = np.s_[64 * row : 64 * row + 64, 64 * column : 64 * column + 64]
            if (
                -900 < np.median(full[crop]) < -700
                and (full[crop] > -300).mean() < 0.05
                and 1 < row < 6
                and 0 < column < 7
            ):
                truth = rms(low[crop] - full[crop]) * (4 / 3) ** 0.5
                ratios.append(estimate_noise(low[crop], pixel_mm).sigma_hu / truth)
                assert abs((denoise(low, pixel_mm) - low)[crop].mean()) < 1
    assert len(ratios) > 2
    assert np.median(ratios) == pytest.approx(1, abs=0.15)
