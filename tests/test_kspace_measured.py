"""k-space as scanners give it, and data that does not fit."""

import numpy as np
import pytest
import torch
from kspaces import IMAGE, MASK, PHASE, X, coil_images, coil_maps, kspace_of, noise_like
from scans import rms
from scipy.ndimage import binary_erosion

from ctqfm import InputError, Method, reconstruct_mri
from ctqfm.physics.kspace import standard_order
from ctqfm.physics.mri import Encoding, mri_operator, to_image

KSPACE = kspace_of(coil_images(), 3)
QUICK, ZERO_FILLED = Method(steps=8), Method("zero-filled")


def error(kspace, mask=MASK, truth=IMAGE, method=QUICK, **options):
    return rms(np.abs(reconstruct_mri(kspace, mask, method, **options).mean) - truth)


@pytest.fixture(scope="module")
def control():
    return reconstruct_mri(KSPACE, MASK, QUICK)


@pytest.fixture(scope="module")
def control_error(control):
    return rms(np.abs(control.mean) - IMAGE)


def test_lines_that_are_held_back_are_predicted(control):
    assert control.fit.held_back == "4 of 43 lines"
    assert 0.5 * control.fit.noise < control.fit.misfit < 0.7
    assert control.fit.problem is None


def test_measured_samples_are_kept_unless_they_are_to_be_denoised():
    noisy = kspace_of(coil_images(), 20)
    plain = np.abs(reconstruct_mri(noisy, None, ZERO_FILLED).mean)
    assert error(noisy, None, plain) < 0.01
    assert error(noisy, None, denoise=True) < rms(plain - IMAGE) / 2


def test_an_echo_off_centre_changes_only_the_phase(control_error):
    result = reconstruct_mri(np.roll(KSPACE, 9, 1), MASK, QUICK)
    assert rms(np.abs(result.mean) - IMAGE) < 1.1 * control_error
    assert "the echo is off centre" in result.notes


def test_an_asymmetric_echo_gives_what_its_samples_would_with_every_line(control_error):
    short = KSPACE[:, 30:]
    whole = np.abs(reconstruct_mri(short, None, ZERO_FILLED).mean)
    assert error(short, MASK[0], whole) < 1.5 * control_error


def test_an_object_that_folds_over_leaves_no_ghost():
    images = coil_images()
    folded = images[..., 22:-22].copy()
    folded[..., :22] += images[..., -22:]
    folded[..., -22:] += images[..., :22]
    columns = np.arange(folded.shape[-1])
    mask = (columns % 2 == 0) | (abs(columns - 42) < 10)
    result, truth = (
        reconstruct_mri(kspace_of(folded, 1), mask, QUICK),
        np.linalg.norm(folded, axis=0),
    )
    assert "a second set of coil maps was used" in result.notes
    assert rms((np.abs(result.mean) - truth)[:, 30:54]) < 0.02 * truth.mean()


def test_noise_that_the_coils_share_is_taken_out():
    shared = 40 * noise_like(IMAGE, 1) * np.exp(1j * np.arange(8) ** 2)[:, None, None]
    noisy, scan = KSPACE + shared, (3 * noise_like(KSPACE, 2) + shared)[:, :8].reshape(8, -1)
    as_if_white = error(noisy, denoise=True, noise_sigma=40.0)
    assert error(noisy, denoise=True) < 0.8 * as_if_white
    assert error(noisy, denoise=True, noise_scan=scan) < 0.8 * as_if_white


def test_a_dead_coil_does_no_harm(control_error):
    assert error(np.concatenate([0 * KSPACE[:1], KSPACE])) < 1.1 * control_error


def test_a_noisy_single_coil_gets_no_bright_specks():
    noise = 60
    result = reconstruct_mri(kspace_of(IMAGE * PHASE, noise), MASK, denoise=True)
    assert np.abs(result.mean)[binary_erosion(IMAGE < 1, iterations=4)].max() < 2 * noise


def test_given_maps_need_no_centre_and_set_the_images_units_and_phase():
    maps, mask = 1e-3 * (2 + X) * coil_maps(8), np.arange(128) % 3 == 0
    result = reconstruct_mri(kspace_of(IMAGE * PHASE * maps, 1e-3), mask, QUICK, maps=maps)
    assert rms(np.abs(result.mean - IMAGE * PHASE)) < 0.03 * rms(IMAGE)


def test_maps_come_from_a_separate_calibration_scan():
    scan = kspace_of(np.sqrt(IMAGE) * coil_maps(8)) * (abs(np.arange(128) - 64) < 12)
    assert error(KSPACE, np.arange(128) % 3 == 0, calibration=scan) < 0.05 * rms(IMAGE)


@pytest.mark.parametrize("wrong", [np.conj, np.flip, lambda maps: maps[::-1]])
def test_wrong_maps_fail_the_check_of_fit(wrong):
    maps, method = wrong(coil_maps(8)), Method(steps=1)
    with pytest.raises(InputError, match=r"coil maps are not those.*--ignore-fit"):
        reconstruct_mri(KSPACE, MASK, method, maps=maps)
    assert reconstruct_mri(KSPACE, MASK, method, maps=maps, ignore_fit=True).fit.problem


def test_swapped_quadrants_are_named():
    swapped = np.fft.fftshift(np.fft.fft2(coil_images()), (1, 2))
    with pytest.raises(InputError, match="quadrants are swapped"):
        reconstruct_mri(swapped)
    mended = swapped * (-1.0) ** np.indices(IMAGE.shape).sum(0) / IMAGE.size**0.5
    assert error(mended, None, method=ZERO_FILLED) < 0.01


@pytest.mark.parametrize("coils", [1, 2, 8, 32])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1), (2, 3, 1, 0)])
def test_rows_and_columns_are_found_among_the_axes(coils, order):
    kspace = kspace_of(coil_images(coils), 3) * MASK
    stack = np.stack([kspace, 2 * kspace, 3 * kspace])
    assert np.array_equal(standard_order(stack.transpose(order)), stack)
    assert np.array_equal(standard_order(np.moveaxis(kspace, 0, -1))[0], kspace)


@pytest.mark.parametrize("coils", [1, 8])
def test_a_slice_of_noise_is_only_transformed(coils):
    result = reconstruct_mri(noise_like(KSPACE[:coils]), MASK, Method(samples=2))
    assert rms(np.abs(result.mean)) == pytest.approx((2 * coils * MASK.mean()) ** 0.5, rel=0.05)
    assert "no signal" in result.notes[0]


@pytest.mark.parametrize(
    ("method", "calibrated"),
    [
        (Method(samples=2), True),
        (Method(beta="diffusion", samples=2), False),
        (Method("flower", steps=2, samples=2), False),
    ],
)
def test_only_the_defaults_spread_is_called_calibrated(method, calibrated):
    result = reconstruct_mri(KSPACE[:, 20:-20, 32:-32], np.arange(64) != 3, method)
    assert result.calibrated == calibrated
    assert any("samples' own" in note for note in result.notes) != calibrated


def test_the_operator_takes_batches_and_passes_gradients():
    maps = torch.tensor(coil_maps(3), dtype=torch.complex64, requires_grad=True)
    operator = mri_operator(MASK, maps)
    images = torch.tensor(noise_like(np.empty((2, 3, *IMAGE.shape))), dtype=torch.complex64)
    kspace = operator.forward(images.requires_grad_())
    expected = kspace_of(images.detach().numpy()[1, 2] * coil_maps(3)) * MASK
    assert np.allclose(kspace[1, 2].detach(), expected, atol=1e-4)
    (kspace.abs().square().sum() / 2).backward()
    assert torch.allclose(images.grad, operator.transpose(kspace), atol=1e-4)
    assert maps.grad.abs().min() > 0


@pytest.mark.parametrize("along", [(1, 9), (7, 1), (7, 9), (1, 1)])
def test_the_quick_encoding_has_the_operators_normal_equations(along):
    mask = torch.from_numpy(np.random.default_rng(2).random(along) < 0.6).expand(7, 9)
    maps, image = (
        torch.tensor(noise_like(np.empty(shape)), dtype=torch.complex64)
        for shape in ((3, 7, 9), (7, 9))
    )
    plain, quick = mri_operator(mask, maps), Encoding(mask, maps[None])
    expected = plain.transpose(plain.forward(image))
    assert torch.allclose(quick.transpose(quick.forward(image[None]))[0], expected, atol=1e-4)
    data = quick.measure(to_image(plain.forward(image)))
    assert torch.allclose(quick.transpose(data)[0], expected, atol=1e-4)
