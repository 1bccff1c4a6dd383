"""The shipped model on runs of slices with a known truth."""

import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from scans import disk, rms, shared_noise, water
from scipy.ndimage import gaussian_filter

from ctqfm import body_phantom, denoise
from ctqfm.flow import denoising
from ctqfm.transforms import Denoise

CLEAN = water((192, 192), 0.7)
INSIDE = disk((192, 192), 0.7, 50) == 1
PLACES = [(x, y) for x in (-28, 0, 28) for y in (-28, 0, 28)]


@pytest.fixture(scope="module")
def noisy():
    return CLEAN + 50 * shared_noise(CLEAN, 0.7, 7, 0.3)


def test_neighbours_lower_the_error_and_more_of_them_lower_it_more(noisy):
    alone, among = (denoise(noisy, 0.7, spacing_mm=mm)[:, INSIDE] for mm in (None, 0.8))
    assert rms(among[3]) < rms(among[0]) < 0.95 * rms(alone[0])
    assert rms(among[3]) < 0.85 * rms(alone[3])
    assert abs(among.mean() - noisy[:, INSIDE].mean()) < 0.3


def test_slices_far_apart_stand_alone(noisy):
    assert np.array_equal(denoise(noisy, 0.7, spacing_mm=10), denoise(noisy, 0.7))


@pytest.mark.parametrize("spacing_mm", [0.5, 1, 2.5, 5])
def test_a_calcification_in_one_slice_stays_and_stays_there(noisy, spacing_mm):
    """One of 2 x 2 pixels, the hardest case. Averaging the run would leave a seventh of it."""
    specks, marked = sum(disk(CLEAN.shape, 0.7, 1, at) for at in PLACES) > 0.5, noisy.copy()
    marked[3] += 400 * specks
    with_them, without = (denoise(hu, 0.7, spacing_mm=spacing_mm) for hu in (marked, noisy))
    kept = (with_them - without)[:, specks].mean(1) / 400
    assert kept[3] > (0.9 if spacing_mm > 2 else 0.7)
    assert np.abs(np.delete(kept, 3)).max() < 0.05


@pytest.mark.parametrize("spacing_mm", [0.5, 1, 2.5, 5])
def test_a_faint_sphere_keeps_its_contrast(noisy, spacing_mm):
    radii = np.sqrt(np.maximum(9 - (spacing_mm * (np.arange(7) - 3)) ** 2, 1e-4))
    balls = np.stack([sum(disk(CLEAN.shape, 0.7, r, at) for at in PLACES) > 0.5 for r in radii])
    added = np.subtract(
        *(denoise(hu, 0.7, spacing_mm=spacing_mm) for hu in (noisy - 30 * balls, noisy))
    )
    assert added[3][balls[3]].mean() / -30 > 0.7


@pytest.mark.parametrize("kind", ["other anatomy", "filled", "copies"])
def test_neighbours_that_tell_nothing_do_no_harm(kind):
    clean = body_phantom(256, 1.0)
    stack = clean + 30 * shared_noise(clean, 1.0, 3, 0)
    stack[::2] = {"other anatomy": stack[0].T, "filled": 0, "copies": stack[1]}[kind]
    alone, among = (denoise(stack, 1.0, spacing_mm=mm)[1] - clean for mm in (None, 1))
    assert rms(among) < 1.1 * rms(alone)


def test_the_transform_takes_its_neighbours_from_the_affine_in_either_direction(noisy):
    expected = torch.from_numpy(denoise(noisy, 0.7, spacing_mm=2).T)
    volume = torch.from_numpy(noisy.T.copy())[None]
    for step in (1, -1):
        affine = torch.diag(torch.tensor([0.7, 0.7, 2 * step, 1], dtype=torch.float64))
        flip = [3] * (step < 0)
        result = Denoise()(MetaTensor(volume.flip(flip), affine=affine)).flip(flip)[0]
        assert rms(result.as_tensor() - expected) < 0.01
    assert np.array_equal(Denoise(pixel_mm=0.7)(volume)[0], denoise(noisy, 0.7).T)


def test_skipping_air_leaves_no_seam_and_keeps_a_wire(monkeypatch):
    clean = np.pad(CLEAN, ((160, 32), (0, 0)), constant_values=-1000)
    noisy = clean + 20 * np.random.default_rng(0).normal(size=clean.shape)
    noisy = clean + 2 * gaussian_filter(noisy - clean, 0.6)
    skipped = denoise(noisy, 0.7)
    wired = noisy.copy()
    wired[40, 90] += 1000
    assert (denoise(wired, 0.7) - skipped)[40, 90] > 900
    monkeypatch.setattr(denoising, "occupied", lambda *_: (slice(None), slice(None)))
    whole = denoise(noisy, 0.7)
    assert not np.array_equal(whole[:100], skipped[:100])
    assert rms((whole - skipped)[160:352][INSIDE]) < 0.5
    by_band = (skipped - clean)[:168].reshape(21, -1)
    grey_level_hu = 1500 / 256  # of a lung window
    assert max(np.ptp(by_band.mean(1)), np.ptp(by_band.std(1))) < grey_level_hu


@pytest.mark.parametrize("fill_hu", [0, -1000])
def test_a_masked_image_is_denoised_inside_and_its_fill_comes_back(noisy, fill_hu):
    masked = np.where(INSIDE, np.rint(noisy[0]) + 60, fill_hu)
    result = denoise(masked, 0.7)
    assert (result[~INSIDE] == fill_hu).all()
    assert rms(result[INSIDE] - 60) < 0.5 * rms(masked[INSIDE] - 60)


@pytest.mark.parametrize("label_mm", [0.05, 0.2, 2])
def test_the_stated_pixel_size_costs_under_a_decibel(label_mm):
    clean = body_phantom(320, 0.9)
    noisy = np.rint(clean + 35 * shared_noise(clean, 0.9, 1, 0)[0])
    assert rms(denoise(noisy, label_mm) - clean) < 1.12 * rms(denoise(noisy, 0.9) - clean)
