"""The shipped model, on scans with a known truth."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scans import abdomen, disk, outside_circle, rms, small_scan, water, with_noise
from scipy.ndimage import binary_dilation, gaussian_filter

from ctqfm import InputError, body_phantom, denoise, load_model
from ctqfm.flow import Model
from ctqfm.quality import soft_tissue
from ctqfm.series import as_slice
from ctqfm.simulation.scanners import SHARP_KERNEL, SOFT_KERNEL, reformat_noise

QUARTER_DOSE = pytest.mark.parametrize(
    ("kernel", "sigma_hu"), [(SOFT_KERNEL, 25), (SHARP_KERNEL, 60)], ids=["soft", "sharp"]
)


def noise_left(clean, noisy, result):
    tissue = soft_tissue(clean)
    return rms((result - clean)[tissue]) / rms((noisy - clean)[tissue])


@pytest.mark.parametrize("kernel", [SOFT_KERNEL, SHARP_KERNEL], ids=["soft", "sharp"])
@pytest.mark.parametrize("sigma_hu", [3, 25, 127, 400])
def test_noise_is_halved_without_bias_even_above_sigma_max(kernel, sigma_hu):
    clean, noisy = abdomen(sigma_hu, kernel)
    result = denoise(noisy, 0.7)
    assert noise_left(clean, noisy, result) < (0.7 if sigma_hu == 3 else 0.5)
    assert abs((result - noisy)[soft_tissue(clean)].mean()) < max(0.3, sigma_hu / 150)


@pytest.mark.parametrize("clean", [body_phantom(), np.rint(body_phantom(200, 1.8)), water()])
def test_a_noise_free_phantom_comes_back_unchanged(clean):
    assert np.array_equal(denoise(clean, 0.7), clean)


@pytest.mark.parametrize("level_hu", [-3024, -1000, 0])
def test_an_empty_slice_comes_back_unchanged(level_hu):
    empty = np.full((64, 64), level_hu)
    assert np.array_equal(denoise(empty, 0.7), empty)


@QUARTER_DOSE
def test_a_faint_lesion_keeps_its_contrast(kernel, sigma_hu):
    noisy = with_noise(water((320, 320), 0.7), 0.7, sigma_hu, kernel)
    steps = range(-48, 49, 24)
    lesions = sum(disk((320, 320), 0.7, 3, (x, y)) for x in steps for y in steps) > 0.5
    kept = (denoise(noisy - 30 * lesions, 0.7) - denoise(noisy, 0.7))[lesions].mean() / -30
    assert kept > 0.8


@QUARTER_DOSE
@pytest.mark.parametrize(
    ("shape", "pixel_mm"),
    [
        ((512, 512), 0.2),
        ((768, 768), 0.45),
        ((256, 256), 1.2),
        ((131, 257), 0.7),
        ((200, 300), (1, 0.3)),
    ],
)
def test_any_matrix_and_pixel_size(kernel, sigma_hu, shape, pixel_mm):
    clean = water(shape, pixel_mm)
    noisy = with_noise(clean, pixel_mm, sigma_hu, kernel)
    assert noise_left(clean, noisy, denoise(noisy, pixel_mm)) < 0.5


def test_very_heavy_noise_leaves_no_specks_and_a_calcification_stays():
    clean, inside = water((400, 400), 0.7), disk((400, 400), 0.7, 100) == 1
    noisy = with_noise(clean, 0.7, 95)
    plain = denoise(noisy, 0.7)
    assert (plain - clean)[inside].max() < 130 < np.percentile((noisy - clean)[inside], 95)
    steps = range(-48, 49, 24)
    specks = sum(disk((400, 400), 0.7, 1.2, (x, y)) for x in steps for y in steps) > 0.5
    assert (denoise(noisy + 600 * specks, 0.7) - plain)[specks].mean() > 0.9 * 600


def test_fine_pixels_leave_no_worms():
    """Worms are noise kept in streaks, which gives what is left heavy tails."""
    clean = water((512, 512), 0.2)
    left = denoise(with_noise(clean, 0.2, 33), 0.2)[disk((512, 512), 0.2, 36) == 1]
    assert np.mean(left**4) / np.mean(left**2) ** 2 < 3.6


@pytest.mark.parametrize("thickness_mm", [0.8, 2.5])
def test_a_coronal_reformat_is_denoised_evenly(thickness_mm):
    clean = np.full((600, 400), -1000, np.float32)
    clean[:, 40:360] = 40
    clean[40:220, 70:180] = clean[40:220, 220:330] = -850
    image = as_slice(clean, 0.8)
    noise = 30 * reformat_noise(image, SOFT_KERNEL, thickness_mm, np.random.default_rng(0)).numpy()
    left = (denoise(clean + noise, 0.8) - clean)[240:600, 50:350]
    blocks = left.reshape(6, 60, 5, 60).std((1, 3)) / 30
    assert blocks.max() < 0.75
    assert blocks.std() < 0.15 * blocks.mean()


@pytest.mark.parametrize("floor_hu", [-1024, -np.inf], ids=["clipped", "unclipped"])
def test_noisy_lung_keeps_its_mean(floor_hu):
    lung = disk((320, 320), 0.7, 50)
    noisy = with_noise(water((320, 320), 0.7) - 850 * lung, 0.7, 127, SHARP_KERNEL).clip(floor_hu)
    change = (denoise(noisy, 0.7) - noisy)[disk((320, 320), 0.7, 45) == 1]
    assert rms(change) > 40
    assert abs(change.mean()) < 1


def test_metal_keeps_its_value_and_spoils_nothing_around_it():
    clean, noisy = abdomen(30)
    metal = 30_000 * disk((512, 512), 0.7, 5, (60, 0))
    result = denoise(noisy + metal, 0.7)
    ring = binary_dilation(metal > 0, iterations=12) & (metal == 0)
    assert np.abs(result - noisy - metal).max() < 7 * 30
    assert rms((result - clean)[ring]) < rms((noisy - clean)[ring])


@QUARTER_DOSE
def test_a_second_pass_takes_only_the_noise_that_was_left(kernel, sigma_hu):
    _, noisy = abdomen(sigma_hu, kernel)
    once = denoise(noisy, 0.7)
    assert rms(denoise(once, 0.7) - once) < 0.35 * rms(once - noisy)


def test_fine_anatomy_in_a_clean_image_is_left_alone():
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(256), np.fft.fftfreq(256))) + 0.01
    white = np.fft.rfft2(np.random.default_rng(0).normal(size=(256, 256)))
    texture = gaussian_filter(np.fft.irfft2(white / frequency**1.5), 0.5)
    clean = water((256, 256), 0.7) + 40 * texture / texture.std()
    assert rms(denoise(clean, 0.7) - clean) < 1


def test_padding_comes_back_exactly_and_leaves_no_rim():
    padding = outside_circle((200, 200))
    noise = with_noise(np.zeros((200, 200), np.float32), 0.7, 25)
    result = denoise(np.where(padding, -3024, noise), 0.7)
    rim = binary_dilation(padding, iterations=2) & ~padding
    assert (result[padding] == -3024).all()
    assert abs((result - noise)[rim].mean()) < 2
    assert rms(result[rim]) < rms(noise[rim])


def test_strength_and_sigma_set_how_much_is_removed():
    noisy = small_scan()
    removed = [rms(denoise(noisy, 0.8, strength=share) - noisy) for share in (0, 0.4, 0.8, 1)]
    assert removed[0] == 0
    assert removed == sorted(set(removed))
    assert rms(denoise(noisy, 0.8, sigma_hu=5) - noisy) < removed[2] / 3
    assert np.array_equal(denoise(noisy, 0.8, sigma_hu=0), noisy)


def test_the_papers_schedule_denoises_too():
    clean, noisy = abdomen(50)
    assert noise_left(clean, noisy, denoise(noisy, 0.7, schedule="paper")) < 0.5


def test_a_stack_is_its_slices_and_keeps_its_type():
    stack = np.stack([small_scan(0), small_scan(1, sigma_hu=60)]).astype(np.int16)
    before = stack.copy()
    result = denoise(torch.from_numpy(stack)[None], 0.8)
    assert result.shape == (1, 2, 96, 96)
    assert np.allclose(result[0, 1], denoise(stack[1], 0.8), atol=0.01)
    assert np.array_equal(stack, before)


def test_float32_bfloat16_and_integers_agree(monkeypatch):
    noisy = abdomen(30)[1]
    default = denoise(noisy, 0.7)
    monkeypatch.setenv("CTQFM_INT8", "0")
    halves = denoise(noisy, 0.7)
    monkeypatch.setenv("CTQFM_BF16", "0")
    exact = denoise(noisy, 0.7)
    assert rms(halves - exact) < 0.5
    assert rms(default - exact) < 1


@pytest.mark.gpu
def test_the_gpu_agrees_with_the_cpu():
    noisy = torch.from_numpy(abdomen(30)[1])
    result = denoise(noisy.cuda(), 0.7)
    assert result.is_cuda
    assert rms(result.cpu() - denoise(noisy, 0.7)) < 1


@given(
    arrays(np.int16, st.tuples(st.integers(8, 40), st.integers(8, 40))),
    st.tuples(st.floats(0.01, 20), st.floats(0.01, 20)),
    st.sampled_from([0, 1, 3000]),
)
def test_any_pixels_give_a_finite_result_or_are_refused_as_not_hu(hu, pixel_mm, sigma_hu):
    noisy = hu + np.random.default_rng(0).normal(0, sigma_hu, hu.shape)
    try:
        assert np.isfinite(denoise(noisy, pixel_mm)).all()
    except InputError as error:
        assert "not HU" in str(error)


def test_a_non_finite_input_or_result_is_an_error():
    with pytest.raises(InputError, match="image holds NaN"):
        denoise(np.where(outside_circle((96, 96)), np.nan, small_scan()), 0.8)
    shipped = load_model()
    overflowing = {name: 1e30 * weight for name, weight in shipped.tensors.items()}
    unbounded = replace(shipped.design, eight_bit=False)
    with pytest.raises(InputError, match="result holds NaN"):
        denoise(small_scan(), 0.8, model=Model("qfm-ct", unbounded, overflowing, {}, ""))
