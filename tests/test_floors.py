"""Useless denoisers must fail the measures that ours is judged by."""

import json

import numpy as np
import pytest
import torch
from scans import ct, save
from scipy.ndimage import gaussian_filter

from ctqfm import InputError, search_lesions
from ctqfm.formats.dicom.stack import read_stack
from ctqfm.quality import floors
from ctqfm.quality.lesions import Lesion
from ctqfm.quality.qa import assess
from ctqfm.quality.qa_output import qa_json, qa_table
from ctqfm.quality.search import INPUT

SHAPE = (10, 144, 144)
BODY = np.float32(np.where(np.hypot(*np.ogrid[-72:72, -72:72]) < 68, 60, -1000) * np.ones(SHAPE))


def noise(rng, shape=SHAPE):
    white = rng.normal(0, 70, shape)
    return gaussian_filter(white, (0, 0.6, 0.6)) - gaussian_filter(white, (0, 2, 2))


def specks(hu, pixel_mm):
    seeds = np.random.default_rng(0).choice([-1.0, 0, 1], hu.shape, p=[1e-3, 0.998, 1e-3])
    return hu + floors.blur(1.2)(torch.from_numpy(seeds), pixel_mm) * 2000 / pixel_mm**2


USELESS = {
    "erases all": floors.eraser(strength=1),
    "erases lesions": lambda hu, mm: torch.where(hu > -100, floors.blur(6)(hu.clamp(0), mm), hu),
    "draws specks": specks,
}


def assert_useless_ones_rank_below_the_input(results):
    for findings in results.values():
        assert 0.3 < findings[INPUT].found.value < 0.8
    for name in USELESS:
        gains = [findings[name].gain for findings in results.values()]
        assert min(gain.high for gain in gains) < 0, name
        assert sum(gain.value for gain in gains) < -0.2, name
    faint = next(iter(results.values()))
    assert max(faint[name].gain.high for name in ("erases lesions", "draws specks")) < 0


def test_erasing_and_specks_rank_below_the_input_and_less_noise_above():
    drawn = []

    def remembered(rng):
        drawn.append(noise(rng))
        return drawn[-1]

    others = {
        "the same": floors.unchanged,
        "four times the dose": lambda hu, mm: hu - torch.from_numpy(drawn[-1] / 2),
        "blur": floors.blur(1.5),
        "slab": floors.slab(),
    }
    results = search_lesions(BODY, 1, 2.5, USELESS | others, noise=remembered, trials=6)
    assert_useless_ones_rank_below_the_input(results)
    for findings in results.values():
        assert findings["the same"].gain == (0, 0, 0)
        assert findings["four times the dose"].gain.low > 0.1
    calcifications = list(results.values())[1]
    assert max(calcifications[name].gain.high for name in ("blur", "slab")) < 0


@pytest.mark.data
def test_they_rank_below_the_input_in_real_anatomy(data):
    hu = read_stack(data / "ct/runs/val/HCC-015/01").hu
    results = search_lesions(
        hu, 0.664, 2.5, USELESS, noise=lambda rng: noise(rng, hu.shape), trials=6
    )
    assert_useless_ones_rank_below_the_input(results)


def test_a_plain_lesion_is_always_found_and_an_invisible_one_by_chance_alone():
    results = search_lesions(BODY, 1, 2.5, {}, lesions=[Lesion(6, 200), Lesion(6, 1)], noise=noise)
    plain, invisible = (findings[INPUT].found.value for findings in results.values())
    assert plain == 1
    assert invisible < 0.1
    with pytest.raises(InputError, match="soft tissue"):
        search_lesions(np.minimum(BODY, -800), 1, 2.5, {})


def test_a_lesion_holds_its_volume_in_slices_of_any_thickness():
    for thickness_mm in (0.5, 5):
        voxel_mm = np.array([thickness_mm, 0.7, 0.7])
        _, hu = Lesion(8, -30).drawn(np.array([15.3, 20.2, 19.6]), (30, 40, 40), voxel_mm)
        assert hu.sum() * voxel_mm.prod() == pytest.approx(-30 * np.pi / 6 * 8**3, rel=0.04)


def test_the_command_searches_a_series(ctqfm, tmp_path):
    for index, image in enumerate(BODY + noise(np.random.default_rng(0)) / 2):
        save(ct(image, index, PixelSpacing=[1, 1]), tmp_path / "a" / f"{index}.dcm")
    command = ["qa", tmp_path / "a", "--search", "--repeats", 2, "--floors", "-o", tmp_path]
    assert "Gain, points" in ctqfm(*command).out
    rows = json.loads((tmp_path / "qa.json").read_text())["search"]
    assert [row["denoiser"] for row in rows[2:5]] == [floors.BLUR, floors.SLAB, floors.ERASER]
    assert ctqfm("qa", "--search").refused(2, "SERIES")


def test_no_floor_meets_the_phantom_targets_that_the_shipped_model_is_held_to():
    """Those of `test_qa.py`: under 45% of the noise left, and under 5% of a strong edge lost."""
    useless = {"blur": floors.blur(1.2), "nothing": floors.unchanged}
    results = list(assess(doses=[0.25], repeats=8, denoiser=useless, floors=True))
    assert len(results) == 8
    for result in results:
        old, new = result.noisy, result.denoised
        kept = new.transfer[900].half_per_mm / old.transfer[900].half_per_mm
        assert not (new.noise_hu < 0.45 * old.noise_hu and kept > 0.95), result.denoiser
    assert results[2].denoised.noise_hu == pytest.approx(results[0].denoised.noise_hu, rel=0.02)


def test_a_denoiser_that_leaves_nothing_is_measured_as_such():
    result = next(assess(doses=[1], repeats=8, denoiser=lambda hu, mm: hu * 0))
    assert {each[0] for each in result.detectability_ratio.values()} == {0}
    assert json.dumps(qa_json([result], None), allow_nan=False)
    assert "nan" in str(qa_table([result]))
