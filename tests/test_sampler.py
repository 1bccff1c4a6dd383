"""The sampler against cases whose answer is known: Gaussian priors and dense algebra."""

import dataclasses

import numpy as np
import odl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scans import disk, rms

from ctqfm import Geometry, InputError, Method, Projector, reconstruct
from ctqfm.physics import image_operators as problems
from ctqfm.physics.masks import sampling_mask
from ctqfm.physics.mri import mri_operator
from ctqfm.physics.operators import pixel_space, ray_transform
from ctqfm.posterior.conversion import inner, plain_pair, to_tensor
from ctqfm.posterior.measurement import Measurement
from ctqfm.posterior.sampler import transport

SHAPE = (8, 12)
RNG = np.random.default_rng(0)
MAPS = RNG.normal(size=(3, *SHAPE)) + 1j * RNG.normal(size=(3, *SHAPE))
SMALL_CELLS = odl.uniform_discr([0, 0], [1, 3], SHAPE)
WEIGHTED = odl.rn(SHAPE, weighting=RNG.uniform(0.2, 5, SHAPE))


class RunningSum(odl.Operator):
    """A user's own operator, with the adjoint that ODL asks for between weighted spaces."""

    def __init__(self, domain, range, backwards=False):
        super().__init__(domain, range, linear=True)
        self.backwards = backwards

    def _call(self, x):
        if not self.backwards:
            return self.range.element(x.data.cumsum(1))
        weighted = x.data * self.domain.weighting.weight
        return self.range.element(
            weighted[:, ::-1].cumsum(1)[:, ::-1] / self.range.weighting.weight
        )

    @property
    def adjoint(self):
        return RunningSum(self.range, self.domain, backwards=True)


OPERATORS = {
    "denoising": problems.denoising(SHAPE),
    "deblurring": problems.deblurring(SHAPE, 1.0),
    "super-resolution": problems.super_resolution(SHAPE, 2),
    "random inpainting": problems.random_inpainting(SHAPE),
    "box inpainting": problems.box_inpainting(SHAPE, 4),
    "fan beam": ray_transform(Projector(Geometry(views=5, columns=20), SHAPE, 0.7)),
    "limited angle": ray_transform(
        Projector(Geometry(beam="parallel", views=5, columns=20, arc_degrees=60), SHAPE, 0.7)
    ),
    "one coil": mri_operator(sampling_mask(SHAPE, 2), np.exp(1j * MAPS[:1].real)),
    "three coils": mri_operator(sampling_mask(SHAPE, 3, "equispaced"), MAPS / 2),
    "ODL's gradient": odl.Gradient(SMALL_CELLS),
    "ODL's Fourier transform": odl.trafos.DiscreteFourierTransform(
        odl.uniform_discr([0, 0], [1, 3], SHAPE, "complex64"), impl="numpy"
    ),
    "a scaled ray transform": 3
    * ray_transform(Projector(Geometry(views=4, columns=16), SHAPE, 0.5)),
    "weighted spaces": RunningSum(WEIGHTED, SMALL_CELLS),
}
EVERY_OPERATOR = pytest.mark.parametrize("operator", OPERATORS.values(), ids=OPERATORS)


def random_image(space, seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *space.shape))
    return space.element((real + 1j * imaginary if space.is_complex else real).astype(space.dtype))


def gaussian_prior(noisy, sigma):
    """The exact denoiser for x_0 ~ N(0, 1)."""
    return noisy / (1 + sigma**2)


@EVERY_OPERATOR
def test_the_plain_transpose_passes_the_dot_test(operator):
    forward, transpose = plain_pair(operator)
    image, data = (
        to_tensor(random_image(operator.domain)),
        to_tensor(operator(random_image(operator.domain, 1))),
    )
    assert inner(forward(image), data) == pytest.approx(inner(image, transpose(data)), rel=1e-3)


@EVERY_OPERATOR
@pytest.mark.parametrize(("prior_variance", "least_sigma"), [(0.01, 0.3), (2, 0.3), (2, 1)])
def test_the_gain_matches_a_dense_solve(operator, prior_variance, least_sigma):
    space, data = operator.domain, operator(random_image(operator.domain))
    units = np.eye(space.size, dtype=space.dtype).reshape(-1, *SHAPE)
    matrix = np.stack([to_tensor(operator(unit)).flatten() for unit in units], 1).astype(complex)
    sigma = np.random.default_rng(0).uniform(least_sigma, 1, to_tensor(data).shape)
    system = prior_variance * matrix @ matrix.conj().T + np.diag(sigma.ravel() ** 2)
    expected = (
        prior_variance * matrix.conj().T @ np.linalg.solve(system, to_tensor(data).numpy().ravel())
    )
    measurement = Measurement.of(operator, data, sigma)
    gain = measurement.gain(measurement.data, prior_variance, iterations=400)
    assert np.linalg.norm(gain.flatten().numpy() - expected) < 2e-3 * np.linalg.norm(expected)


def test_the_ray_preconditioner_saves_iterations():
    ray = ray_transform(Projector(Geometry(views=20, columns=180), (128, 128), 2.0))
    data = ray(disk((128, 128), 2, 80) - disk((128, 128), 2, 76, (3, 0)))
    ours = Measurement.of(ray, data, 0.5)
    plain = dataclasses.replace(ours, preconditioner=None)
    exact = ours.gain(ours.data, 0.01, 300)
    assert rms(ours.gain(ours.data, 0.01, 3) - exact) < rms(plain.gain(plain.data, 0.01, 6) - exact)


@pytest.mark.parametrize(
    ("beta", "kappa"), [(-0.6, 1), (0, 0.3), (0.7, 2), ("diffusion", 1), (1, 0.5)]
)
def test_a_gaussian_prior_follows_the_exact_mean_and_variance_recursion(beta, kappa):
    observed, value, noise = np.indices((200, 200))[0] < 100, 1.5, 0.4
    method = Method(beta=beta, kappa=kappa, steps=15, sigma_start=5, sigma_end=0.05)
    image = reconstruct(
        problems.inpainting(observed), value * observed, noise, gaussian_prior, method
    ).mean
    sigmas = [*np.geomspace(5, 0.05, 15), 0]
    for seen, pixels in ((1, image[observed]), (0, image[~observed])):
        gains = [seen * kappa * s**2 / (kappa * s**2 + noise**2) for s in sigmas]
        mean, variance = gains[0] * value, sigmas[0] ** 2
        for sigma, following, gain in zip(sigmas, sigmas[1:], gains, strict=False):
            ratio = following / sigma
            kept = ratio if beta == "diffusion" else beta
            slope = (1 - kept * ratio) * (1 - gain) / (1 + sigma**2) + kept * ratio
            mean = slope * mean + (1 - kept * ratio) * gain * value
            variance = slope**2 * variance + following**2 * (1 - kept**2)
        assert pixels.mean() == pytest.approx(mean, abs=0.025)
        assert pixels.var() == pytest.approx(variance, rel=0.04, abs=1e-9)


@given(st.floats(0.1, 0.95), st.floats(0.05, 0.95))
def test_the_step_has_the_limits_of_the_papers_table_1(t, share):
    u = share * t
    (a_t, s_t), (a_u, s_u) = (1 - t, t), (1 - u, u)
    x_t, x_0, z = torch.tensor([0.7, -0.4, 1.3], dtype=torch.float64)

    def step(beta):
        return float(a_u * transport(x_t / a_t, x_0, s_t / a_t, s_u / a_u, beta, z))

    assert step(0) == pytest.approx(float(a_u * x_0 + s_u * z))
    assert step(1) == pytest.approx(float(x_t + (u - t) * (x_t - x_0) / t))  # Euler on the flow
    # The diffusion's q(x_u | x_t, x_0), by conditioning its Markov forward step on x_t.
    forward = a_t / a_u
    added = s_t**2 - forward**2 * s_u**2
    variance = 1 / (1 / s_u**2 + forward**2 / added)
    mean = variance * (a_u * x_0 / s_u**2 + forward * x_t / added)
    assert step("diffusion") == pytest.approx(float(mean + variance**0.5 * z))


@pytest.mark.parametrize("beta", ["diffusion", 1])
def test_with_no_gain_the_sde_and_the_ode_both_sample_the_prior(beta):
    method = Method(beta=beta, kappa=0, steps=300, sigma_start=30, sigma_end=0.02)
    image = reconstruct(
        problems.denoising((100, 100)), np.full((100, 100), 9.0), 0.1, gaussian_prior, method
    ).mean
    assert (image.mean(), image.std()) == pytest.approx((0, 1), abs=0.04)


def test_each_step_evaluates_the_prior_once_without_gradients():
    calls = []

    def counting(noisy, sigma):
        calls.append(torch.is_grad_enabled() or noisy.requires_grad)
        return noisy

    reconstruct(problems.denoising(SHAPE), np.ones(SHAPE), 0.1, counting, Method(steps=7))
    assert calls == [False] * 7


def test_samples_give_their_mean_and_deviation_in_the_datas_units():
    operator, method = (
        problems.box_inpainting((60, 60), 40),
        Method(beta="diffusion", steps=60, sigma_start=20, samples=12),
    )
    result = reconstruct(
        operator, operator(np.full((60, 60), 50.0)), 1, gaussian_prior, method, scale=100
    )
    assert rms(result.std[10:50, 10:50]) == pytest.approx(100, rel=0.08)
    assert rms(result.mean[10:50, 10:50]) == pytest.approx(100 / 12**0.5, rel=0.15)
    assert result.mean[:10].mean() == pytest.approx(50, abs=0.5)


def test_what_cannot_be_sampled_is_refused():
    space, ones = pixel_space(SHAPE), np.ones(SHAPE)
    identity = problems.denoising(SHAPE)
    cases = [
        ((odl.PowerOperator(space, 2), ones, 1), "linear"),
        ((identity, ones.T, 1), "shape"),
        ((identity, ones * np.nan, 1), "NaN"),
        ((identity, ones, 0), "positive"),
    ]
    for arguments, cause in cases:
        with pytest.raises(InputError, match=cause):
            reconstruct(*arguments, gaussian_prior)
    with pytest.raises(InputError, match="beta must be in"):
        Method(beta=1.5)
