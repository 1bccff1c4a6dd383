"""`ctqfm qa SERIES`, on cylinders whose answers are known."""

import json
from functools import cache

import nibabel
import numpy as np
import pytest
from phantoms import Phantom
from scans import ct, save
from scipy.ndimage import gaussian_filter
from scipy.special import j1

from ctqfm import InputError, body_phantom, measure_phantom
from ctqfm.formats.dicom.stack import read_stack

ACR_LIKE = {"rods_hu": (-1000, -95, 120, 955), "rod_mm": 25, "background_hu": 0}
SMALL = Phantom(**ACR_LIKE, side=192, pixel_mm=1.25, blur_mm=0.8, grain_per_mm=0.2)
CASES = {
    "like a Catphan": Phantom(noise_hu=2),
    "like the ACR's, sharp": Phantom(**ACR_LIKE, blur_mm=0.4, grain_per_mm=0.7, noise_hu=5, turn=2),
    "askew, with rods throughout": Phantom(**ACR_LIKE, lean_mm=0.3, modules=("rods",) * 5),
    "crowded": Phantom(
        rod_mm=18,
        radius_mm=55,
        pixel_mm=0.45,
        noise_hu=1,
        modules=("rods",) * 2 + ("uniform",) * 12,
    ),
    "wider than the image": Phantom(**ACR_LIKE, pixel_mm=0.6, centre_mm=(3, -2), turn=0.8),
}


@cache
def scan(phantom, seed=0):
    return phantom.scan(seed)


def true_detectability(phantom, contrast_hu):
    """The NPWE observer as a template on a grid, where the product integrates over rings."""
    every = np.fft.fftfreq(1024, phantom.pixel_mm)
    per_mm = np.hypot(every[:, None], every) + 1e-9
    signal = contrast_hu * 2.5 * j1(5 * np.pi * per_mm) / per_mm * phantom.transfer(per_mm)
    per_degree = per_mm * 500 * np.tan(np.pi / 180)
    template = signal * per_degree**3 * np.exp(-1.96 * per_degree**0.68)
    return (
        (template * signal).sum() * every[1] / np.sqrt((template**2 * phantom.power(per_mm)).sum())
    )


@pytest.mark.parametrize("phantom", CASES.values(), ids=CASES)
def test_each_measure_is_within_5_percent_off_centre_and_turned(phantom):
    measures = measure_phantom(scan(phantom), phantom.pixel_mm)
    assert measures.regions.is_uniform == ("uniform" in phantom.modules)
    assert measures.noise_hu.value == pytest.approx(phantom.noise_hu, rel=0.05)
    assert measures.nps_mean_per_mm.value == pytest.approx(phantom.nps_mean_per_mm, rel=0.05)
    assert [each.hu.value for each in measures.inserts] == pytest.approx(phantom.rods_hu, abs=1)
    for insert, hu in zip(measures.inserts, phantom.rods_hu, strict=True):
        expected = true_detectability(phantom, hu - phantom.background_hu)
        assert insert.ttf50_per_mm.value == pytest.approx(phantom.ttf50_per_mm, rel=0.05)
        assert insert.detectability.value == pytest.approx(expected, rel=0.05)


def test_the_intervals_hold_the_truth():
    regions, held = measure_phantom(scan(SMALL), SMALL.pixel_mm).regions, []
    for seed in range(1, 13):
        measures = measure_phantom(SMALL.scan(seed), SMALL.pixel_mm, regions)
        pairs = [(measures.noise_hu, SMALL.noise_hu)]
        for insert, hu in zip(measures.inserts[1:3], SMALL.rods_hu[1:3], strict=True):
            pairs += [(insert.hu, hu), (insert.ttf50_per_mm, SMALL.ttf50_per_mm)]
        held.append([each.low < truth < each.high for each, truth in pairs])
    assert np.mean(held) > 0.85


def test_shading_is_no_noise_and_water_has_no_inserts():
    water = Phantom(side=192, pixel_mm=1.25, background_hu=0, modules=("uniform",) * 3)
    cupping = 15 * np.hypot(*np.ogrid[-1:1:192j, -1:1:192j]) ** 2 + np.linspace(0, 20, 192)
    measures = measure_phantom(scan(water) + cupping, water.pixel_mm)
    assert measures.noise_hu.value == pytest.approx(water.noise_hu, rel=0.03)
    assert measures.inserts == []


def test_a_result_with_nothing_left_has_no_figures_but_its_hu():
    regions = measure_phantom(scan(SMALL), SMALL.pixel_mm).regions
    measures = measure_phantom(np.zeros(regions.shape), SMALL.pixel_mm, regions)
    assert (measures.noise_hu.value, measures.inserts[0].hu.value) == (0, 0)
    assert np.isnan([measures.nps_mean_per_mm.value, measures.inserts[0].detectability.value]).all()


def write(folder, hu, pixel_mm=SMALL.pixel_mm):
    """With names that do not follow the slices' order."""
    for index, image in enumerate(hu):
        dataset = ct(image, index, folder.name, PixelSpacing=[pixel_mm] * 2)
        save(dataset, folder / f"{index * 7 % len(hu)}.dcm")
    return folder


def test_series_stand_side_by_side_in_a_table_json_and_a_page(ctqfm, tmp_path):
    plain = write(tmp_path / "plain", scan(SMALL))
    smooth, affine = tmp_path / "smooth.nii.gz", np.diag([-1.25, -1.25, 2, 1])
    nibabel.save(nibabel.Nifti1Image(gaussian_filter(scan(SMALL), (0, 1, 1)).T, affine), smooth)
    result = ctqfm("qa", plain, smooth, "-o", tmp_path / "qa")
    assert result.out.split()[:4] == ["Series", "1", "Series", "2"]
    first, second = json.loads((tmp_path / "qa/qa.json").read_text())["series"]
    assert first["noise_hu"] == pytest.approx(SMALL.noise_hu, rel=0.05)
    assert second["nps_mean_per_mm"] < first["nps_mean_per_mm"]
    assert first["inserts"][0]["slices"] == list(range(2, 10))
    wider = SMALL.ttf50_per_mm * SMALL.blur_mm / np.hypot(SMALL.blur_mm, SMALL.pixel_mm)
    assert [each["ttf50_per_mm"] for each in second["inserts"]] == pytest.approx([wider] * 4, 0.05)
    page = (tmp_path / "qa/qa.html").read_text("utf-8")
    assert page.count("<img") == 7
    assert str(tmp_path) not in page


def test_the_floors_stand_beside_a_denoiser(ctqfm, tmp_path):
    (tmp_path / "own.py").write_text("from ctqfm.quality.floors import blur\nsoft = blur(1.5)\n")
    command = ["qa", write(tmp_path / "a", scan(SMALL)), "--denoiser", f"{tmp_path}/own.py:soft"]
    columns = json.loads(ctqfm(*command, "--floors", "--json").out)["series"]
    plain, own, blur, slab, eraser = columns
    assert own["denoiser"] == "own.py:soft"
    assert blur["noise_hu"] == pytest.approx(own["noise_hu"], rel=0.02)
    assert slab["noise_hu"] == pytest.approx(plain["noise_hu"] / 3**0.5, rel=0.15)
    assert eraser["inserts"][0]["ttf50_per_mm"] < 0.7 * plain["inserts"][0]["ttf50_per_mm"]


def test_what_is_no_phantom_is_refused(ctqfm, tmp_path):
    noise = np.random.default_rng(0).normal(0, 10, (3, 256, 256))
    patient = write(tmp_path / "all/patient", body_phantom(256) + noise, 1.4)
    assert ctqfm("qa", patient).refused(1, patient, "no phantom")
    assert ctqfm("qa", patient, "--dose", 0.5).refused(2, "--dose")
    write(tmp_path / "all/phantom", scan(SMALL))
    both = ctqfm("qa", tmp_path / "all", "--json")
    assert (both.status, len(json.loads(both.out)["series"])) == (0, 1)
    assert "skipped 1" in both.err
    ball = np.hypot(*np.ogrid[-128:128, -128:128]) < np.array([60, 64, 68])[:, None, None]
    for hu in (noise - 1000, 1030 * ball - 1000 + noise):
        with pytest.raises(InputError, match="no phantom"):
            measure_phantom(hu, 1)
    with pytest.raises(InputError, match="square"):
        measure_phantom(scan(SMALL), (1, 1.25))


@pytest.mark.data
def test_the_real_acr_scan_agrees_with_plain_regions(data):
    hu = read_stack(data / "ct/acr-phantom").hu
    measures = measure_phantom(hu, 0.41015625)
    centres = [(368, 368), (148, 150), (368, 150), (148, 368)]
    plain = [hu[8:15, y - 10 : y + 10, x - 10 : x + 10].mean() for y, x in centres]
    assert [each.hu.value for each in measures.inserts] == pytest.approx(plain, abs=3)
    assert measures.noise_hu.value == pytest.approx(hu[38:42, 206:306, 206:306].std(), rel=0.05)


@pytest.mark.data
def test_no_real_patient_passes_for_a_phantom(data):
    for folder in sorted((data / "ct/runs").glob("*/*/01")):
        stack = read_stack(folder)
        with pytest.raises(InputError, match="no phantom"):
            measure_phantom(stack.hu[:4], np.linalg.norm(stack.affine[:3, 0]))
