"""Each of the physicist's measures against a known answer, and then the shipped model by them."""

import json
import math

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.special import ndtr

from ctqfm.quality.observer import channel_outputs, detectability, resampled_detectability
from ctqfm.quality.qa import assess
from ctqfm.quality.resolution import task_transfer
from ctqfm.quality.texture import noise_power_spectrum
from ctqfm.simulation.inserts import PIXEL_MM, Insert, water_phantom
from ctqfm.simulation.scanners import SOFT_KERNEL


def test_the_spectrum_of_blurred_white_noise():
    white = np.random.default_rng(0).normal(0, 10, (400, 64, 64))
    spectrum = noise_power_spectrum(gaussian_filter(white, (0, 1, 1), mode="wrap"), 0.5)
    expected = 10**2 * 0.5**2 * np.exp(-((2 * np.pi * 0.5 * spectrum.per_mm) ** 2))
    assert spectrum.power[1:20] == pytest.approx(expected[1:20], rel=0.06)


@pytest.mark.parametrize("blur_mm", [0.3, 0.6, 1.2])
@pytest.mark.parametrize("contrast", [100, -900])
def test_the_transfer_function_of_a_gaussian_edge(blur_mm, contrast):
    insert = Insert(25, contrast, (3.1, -1.7))
    image = contrast * ndtr((12.5 - insert.distance_mm((96, 96), 0.66)) / blur_mm)
    expected = math.sqrt(math.log(2) / 2) / (math.pi * blur_mm)
    assert task_transfer(image, insert, 0.66).half_per_mm == pytest.approx(expected, rel=0.015)


def test_the_observer_is_ideal_for_a_gaussian_spot_in_white_noise():
    spot, rng = Insert(6, 0), np.random.default_rng(0)
    signal = 5 * np.exp(-np.pi * (spot.distance_mm((32, 32), 1) / 6) ** 2)
    ideal, values, covered = np.linalg.norm(signal) / 10, [], 0
    for seed in range(40):
        noise = rng.normal(0, 10, (100, 32, 32))
        outputs = [channel_outputs(images, spot, 1) for images in (noise + signal, noise)]
        values.append(detectability(*outputs))
        draws = resampled_detectability(*outputs, seed)
        low, high = np.percentile(draws, [2.5, 97.5]) * values[-1] / np.median(draws)
        covered += low < ideal < high
    assert np.mean(values) == pytest.approx(ideal, rel=0.03)
    assert covered >= 35


def test_the_phantom_has_its_hu_and_its_areas():
    insert = Insert(10, 300, (20, -35))
    plain, hu = (water_phantom(each, SOFT_KERNEL) for each in ([], [insert]))
    assert hu[insert.distance_mm(hu.shape, PIXEL_MM) < 2] == pytest.approx(300, abs=0.5)
    assert (hu - plain).sum() * PIXEL_MM**2 == pytest.approx(300 * 25 * np.pi, rel=1e-3)
    assert (plain[168, 168], plain[0, 0]) == pytest.approx((0, -1000), abs=0.01)


def test_doing_nothing_measures_as_no_change():
    for result in assess(doses=[0.25], strengths=[0], repeats=8):
        assert result.denoised.noise_hu == result.noisy.noise_hu
        assert result.noisy.noise_hu == pytest.approx({"soft": 25, "sharp": 60}[result.kernel], 0.1)
        assert max(map(abs, result.denoised.bias_hu.values())) < 0.2
        assert {each[0] for each in result.detectability_ratio.values()} == {1}


def test_the_shipped_model_meets_its_targets_at_quarter_dose():
    for result in assess(doses=[0.25]):
        old, new = result.noisy, result.denoised
        loss = {
            hu: 1 - t.half_per_mm / old.transfer[hu].half_per_mm for hu, t in new.transfer.items()
        }
        assert new.noise_hu < 0.45 * old.noise_hu
        assert abs(new.bias_hu[0]) < 1
        # In the middle of a 10 mm insert, which is a little brighter than its blurred rim.
        assert all(abs(bias) < 0.1 * old.noise_hu for bias in new.bias_hu.values())
        assert loss[900] < 0.05
        assert loss[100] < {"soft": 0.15, "sharp": 0.4}[result.kernel]
        assert min(each[0] for each in result.detectability_ratio.values()) > 0.97


def test_the_command_writes_a_table_json_and_a_page(ctqfm, tmp_path):
    command = ["qa", "--dose", 1, "--repeats", 8, "-o", tmp_path]
    result = ctqfm(*command, "--strength", 0.3, "--strength", 0.9)
    assert "soft, 100%, 0.9" in result.out.splitlines()[0]
    weak, strong, *_ = json.loads((tmp_path / "qa.json").read_text())["results"]
    assert strong["denoised"]["noise_hu"] < weak["denoised"]["noise_hu"]
    assert (tmp_path / "qa.html").read_text("utf-8").count("<img") == 12
    assert ctqfm(*command, "--repeats", 2).refused(2, "repeats")
    (tmp_path / "qa.json").write_text("mine")
    assert ctqfm(*command).refused(1, "--overwrite")
