import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scans import abdomen, disk, rms, shared_noise, small_scan, water, with_noise
from scipy.ndimage import gaussian_filter
from skimage.data import shepp_logan_phantom

from ctqfm import body_phantom, estimate_noise, estimate_white_noise, simulate_photons
from ctqfm.noise.sharing import noise_correlation
from ctqfm.quality import soft_tissue
from ctqfm.series import Spacing, as_series
from ctqfm.simulation.scanners import SHARP_KERNEL, SOFT_KERNEL

KERNELS = pytest.mark.parametrize("kernel", [SOFT_KERNEL, SHARP_KERNEL], ids=["soft", "sharp"])


@KERNELS
@pytest.mark.parametrize("sigma_hu", [3, 25, 150])
def test_level_and_texture_are_recovered(kernel, sigma_hu):
    clean, noisy = abdomen(sigma_hu, kernel)
    estimate = estimate_noise(np.rint(noisy), 0.7)
    assert estimate.sigma_hu == pytest.approx(rms((noisy - clean)[soft_tissue(clean)]), rel=0.07)
    expected = kernel.spectrum.mean_frequency((0.7, 0.7))
    assert estimate.spectrum.mean_frequency((0.7, 0.7)) == pytest.approx(expected, rel=0.07)


def test_the_map_follows_photon_noise_that_it_has_no_model_of():
    clean = body_phantom()
    scans = [simulate_photons(clean, 0.7, 5e4, seed=seed) for seed in range(2)]
    truth = np.sqrt(gaussian_filter((scans[0] - scans[1]) ** 2 / 2, 12))
    tissue = soft_tissue(clean)
    ratio = (estimate_noise(scans[0], 0.7).map_hu.numpy() / truth)[tissue]
    assert truth[tissue].max() > 2 * truth[tissue].min()
    assert np.median(ratio) == pytest.approx(1, abs=0.08)
    assert np.log(ratio).std() < 0.1


@KERNELS
@pytest.mark.parametrize(
    ("shape", "pixel_mm"),
    [((512, 512), 0.2), ((256, 256), 1.4), ((301, 447), 0.5), ((160, 300), (1.2, 0.6))],
)
def test_any_matrix_and_pixel_size(kernel, shape, pixel_mm):
    clean = water(shape, pixel_mm)
    noisy = with_noise(clean, pixel_mm, 33, kernel)
    assert estimate_noise(noisy, pixel_mm).sigma_hu == pytest.approx(33, rel=0.1)


@pytest.mark.parametrize("level_hu", [-850, -1000, 900], ids=["lung", "air", "bone"])
def test_a_crop_with_no_soft_tissue_gets_its_true_level(level_hu):
    clean, noisy = abdomen(40)
    noise = (noisy - clean)[200:328, 100:228]
    assert estimate_noise(level_hu + noise, 0.7).sigma_hu == pytest.approx(rms(noise), rel=0.12)


@pytest.mark.parametrize(
    "clean",
    [
        body_phantom(),
        body_phantom(128, 2.8),
        gaussian_filter(body_phantom(), 2),
        2000 * shepp_logan_phantom() - 1000,
        np.linspace(-100, 100, 128) * np.ones((128, 1)),
        np.full((64, 64), -1000.0),
    ],
)
def test_a_noise_free_image_has_no_noise(clean):
    assert estimate_noise(clean, 0.7).sigma_hu < 1


@KERNELS
@pytest.mark.parametrize("label_mm", [0.02, 0.05, 0.1, 0.2, 0.35, 1.2, 2, 5])
def test_the_stated_pixel_size_hardly_matters(kernel, label_mm):
    noisy = np.rint(abdomen(30, kernel)[1])
    expected = estimate_noise(noisy, 0.7).sigma_hu
    assert estimate_noise(noisy, label_mm).sigma_hu == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("fill_hu", [0, 40, -1000])
def test_a_constant_fill_is_left_out(fill_hu):
    clean, noisy = abdomen(30)
    inside = disk((512, 512), 0.7, 60, (-50, -10)) > 0.5
    estimate = estimate_noise(np.where(inside, np.rint(noisy), fill_hu), 0.7)
    assert estimate.sigma_hu == pytest.approx(rms((noisy - clean)[inside]), rel=0.1)
    assert not estimate.map_hu[~inside].any()
    padded = np.pad(np.rint(noisy), ((3, 200), (150, 150)), constant_values=fill_hu)
    assert estimate_noise(padded, 0.7).sigma_hu == pytest.approx(30, rel=0.08)


@pytest.mark.parametrize("sigma_hu", [1.5, 2, 2.5])
def test_a_quiet_head_is_read_and_not_doubted(sigma_hu):
    shape = (512, 512)
    clean = 2000 * disk(shape, 0.45, 90) - 970 * disk(shape, 0.45, 83) - 1000
    clean -= 25 * disk(shape, 0.45, 12, (15, 0)) - 8 * disk(shape, 0.45, 30, (-35, 20))
    estimate = estimate_noise(np.rint(with_noise(clean, 0.45, sigma_hu)), 0.45)
    assert estimate.certain_hu == pytest.approx(sigma_hu, rel=0.15)


@KERNELS
@pytest.mark.parametrize("correlation", [0, 0.3, 0.55, 0.8])
def test_the_noise_that_neighbours_share_is_measured(kernel, correlation):
    clean = body_phantom(256, 1.0)
    noisy = np.rint(clean + 15 * shared_noise(clean, 1.0, 3, correlation, kernel))
    (series,) = as_series(noisy, 1.0, Spacing(1))
    assert [noise_correlation(series, i) for i in range(3)] == pytest.approx(
        [correlation] * 3, abs=0.08
    )


def test_padding_and_metal_do_not_count_as_noise():
    _, noisy = abdomen(30)
    expected = estimate_noise(noisy, 0.7).sigma_hu
    noisy[250:262, 300:312] = 30_000
    noisy[:40] = -3024
    assert estimate_noise(noisy, 0.7).sigma_hu == pytest.approx(expected, rel=0.1)


@given(st.integers(0, 99), st.sampled_from([np.flipud, np.fliplr, np.transpose]))
def test_turning_the_image_does_not_matter(seed, turn):
    hu = small_scan(seed)
    assert estimate_noise(turn(hu), 0.8).sigma_hu == pytest.approx(
        estimate_noise(hu, 0.8).sigma_hu, rel=0.02
    )


@given(st.floats(0.01, 100), st.floats(-1000, 1000))
def test_the_papers_estimator_is_unbiased_for_white_noise(sigma, level):
    image = np.random.default_rng(0).normal(level, sigma, (301, 300))
    assert estimate_white_noise(image) == pytest.approx(sigma, rel=0.02)


def test_the_papers_estimator_on_one_block():
    expected = 0.2 * (9 - 1) / 2.0588 + 0.8 * (5 - 2) / 0.594
    assert estimate_white_noise(np.array([[5, 1], [9, 2]])) == pytest.approx(expected)
