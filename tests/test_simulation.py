import numpy as np
import pytest
import torch
from scans import abdomen, disk, outside_circle, rms, shared_noise, small_scan, water, with_noise
from scipy.ndimage import gaussian_filter

from ctqfm import Geometry, InputError, reduce_dose, simulate_photons
from ctqfm.quality import soft_tissue
from ctqfm.simulation.acquisition import noisy_sinogram
from ctqfm.simulation.scanners import SHARP_KERNEL, SOFT_KERNEL

QUICK = Geometry(views=180, columns=160)


def neighbour_correlation(noise):
    return (
        np.mean(noise[1:] * noise[:-1] + (noise[:, 1:] * noise[:, :-1]).T) / 2 / np.mean(noise**2)
    )


@pytest.mark.parametrize("electronic", [0, 30])
def test_a_ray_has_the_variance_of_its_log_count(electronic):
    sinogram = noisy_sinogram(
        torch.full((300, 300), 3.0), 2e4, np.random.default_rng(0), electronic
    )
    count = 2e4 * np.exp(-3)
    assert float(sinogram.var()) == pytest.approx((count + electronic**2) / count**2, rel=0.03)
    assert float(sinogram.mean()) == pytest.approx(3, abs=0.002)


def test_photon_noise_falls_with_the_root_of_the_count_and_water_stays_water():
    clean, middle = water(), disk((96, 96), 0.8, 25) == 1
    scans = [simulate_photons(clean, 0.8, photons, geometry=QUICK) for photons in (1e14, 4e4, 1e4)]
    assert rms((scans[2] - scans[0])[middle]) / rms((scans[1] - scans[0])[middle]) == pytest.approx(
        2, rel=0.06
    )
    assert abs(scans[0][middle].mean()) < 1


def test_gaussian_noise_is_added_in_the_image():
    without, with_it = (
        simulate_photons(water(), 0.8, 1e5, gaussian_hu=hu, geometry=QUICK) for hu in (0, 20)
    )
    assert rms(with_it - without) == pytest.approx(20, rel=0.03)
    assert abs(neighbour_correlation(with_it - without)) < 0.03


def test_starved_rays_stay_finite():
    metal = water() + 30_000 * disk((96, 96), 0.8, 15)
    assert np.isfinite(simulate_photons(metal, 0.8, 10, electronic=5, geometry=QUICK)).all()


@pytest.mark.parametrize("kernel", [SOFT_KERNEL, SHARP_KERNEL], ids=["soft", "sharp"])
@pytest.mark.parametrize(("dose", "geometry"), [(0.5, None), (0.1, Geometry())])
def test_added_noise_has_the_scans_own_level_and_texture(kernel, dose, geometry):
    clean, routine = abdomen(15, kernel)
    tissue = soft_tissue(clean)
    own, added = (
        (routine - clean) * tissue,
        (reduce_dose(routine, 0.7, dose, seed=1, geometry=geometry) - routine) * tissue,
    )
    # The excess is the detector's noise, which grows as the dose falls.
    assert 0.97 < rms(added) / rms(own) / np.sqrt(1 / dose - 1) < 1.05 + 0.012 / dose
    assert neighbour_correlation(added) == pytest.approx(neighbour_correlation(own), abs=0.06)
    assert abs(added[tissue].mean()) < 0.2
    local = np.sqrt(gaussian_filter(added**2, 20) / gaussian_filter(own**2, 20).clip(1e-9))
    assert local[tissue].std() < 0.08 * local[tissue].mean()


def test_electronic_noise_adds_to_a_large_patients_level_alone():
    excess = []
    for width_mm in (150, 440):
        pixel_mm = width_mm / 400
        clean = water((400, 400), pixel_mm)
        routine = with_noise(clean, pixel_mm, 15)
        added = reduce_dose(routine, pixel_mm, 0.25) - routine
        excess.append(rms(added[clean == 0]) / rms((routine - clean)[clean == 0]) / 3**0.5)
    assert excess[0] == pytest.approx(1, abs=0.05)
    assert 1.1 < excess[1] < 1.45


@pytest.mark.parametrize("correlation", [0, 0.35, 0.75])
def test_neighbours_share_added_noise_as_they_share_their_own(correlation):
    clean = water((160, 160))
    routine = clean + 15 * shared_noise(clean, 0.8, 8, correlation)
    added = (reduce_dose(routine, 0.8, 0.25, spacing_mm=1) - routine)[:, clean == 0]
    assert np.diag(np.corrcoef(added), 1) == pytest.approx([correlation] * 7, abs=0.1)
    assert added.std(1) == pytest.approx([15 * 3**0.5] * 8, rel=0.1)


def test_a_filled_slice_or_part_is_left_alone():
    inside = disk((96, 96), 0.8, 25) > 0.5
    stack = np.stack([small_scan(), np.zeros((96, 96)), (small_scan(1) + 50) * inside])
    added = reduce_dose(stack, 0.8, 0.25, spacing_mm=1) - stack
    assert not added[1].any()
    assert not added[2][~inside].any()
    assert rms(added[2][inside]) == pytest.approx(25 * 3**0.5, rel=0.2)


def test_full_dose_changes_nothing():
    for hu in (small_scan(), water()):
        assert np.array_equal(reduce_dose(hu, 0.8, 1), hu)


def test_a_seed_repeats_and_equal_slices_get_independent_noise():
    stack = np.stack([small_scan()] * 2)
    first = reduce_dose(stack, 0.8, 0.25, seed=3)
    assert np.array_equal(first, reduce_dose(stack, 0.8, 0.25, seed=3))
    assert not np.array_equal(first, reduce_dose(stack, 0.8, 0.25, seed=4))
    assert abs(np.corrcoef((first - stack).reshape(2, -1))[0, 1]) < 0.06


def test_padding_gets_no_noise():
    padding = outside_circle((96, 96))
    hu = np.where(padding, -3024, small_scan())
    for result in (reduce_dose(hu, 0.8, 0.25), simulate_photons(hu, 0.8, 1e4, geometry=QUICK)):
        assert (result[padding] == -3024).all()
        assert result[~padding].min() > -1400


def test_a_share_of_no_noise_is_refused():
    with pytest.raises(InputError, match="photon count"):
        reduce_dose(water(), 0.8, 0.25)


@pytest.mark.parametrize("dose", [0, -1, 1.01, float("nan")])
def test_a_dose_outside_its_range_is_refused(dose):
    with pytest.raises(InputError, match=r"dose must be in \(0, 1\]"):
        reduce_dose(small_scan(), 0.8, dose)


def test_a_slice_of_clipped_air_and_table_is_not_refused():
    hu = np.full((96, 96), -1024.0)
    hu[80:82] = 200
    assert np.array_equal(reduce_dose(hu, 0.8, 0.25), hu)
