"""Reconstruction against deepinv's solvers, given our prior and our projector.

It needs `pip install deepinv`, and so a build of torch that torchvision works with. Each solver is
tuned on a tuning slice, and then given more steps on the scoring slices until it matches our PSNR,
stops improving, or has taken twice our time.
"""

import itertools
import math
import sys
import time

import deepinv
import numpy as np
import torch
from common import table
from problems import CtProblem, ct_problems, mr_problems

from ctqfm import Method, load_model
from ctqfm.flow.prior import magnitude_scale, prior_denoiser
from ctqfm.physics.mri import to_image
from ctqfm.units import WATER_PER_MM

EQUAL_DB = 0.1
STEPS, TUNING_STEPS = (10, 20, 40, 80, 160, 320), 20
NOISE, HEADROOM = 0.001, 2.5


class Prior(torch.nn.Module):
    """For MRI it sets the imaginary part to 0, which is more than `reconstruct_mri` is told."""

    def __init__(self, kind):
        super().__init__()
        self.denoiser = prior_denoiser(load_model(None, kind))

    def forward(self, x, sigma):
        result = torch.zeros_like(x)
        result[0, 0] = self.denoiser(x[0, 0].float(), float(sigma))
        return result


def in_deepinv(problem, inner):
    """The data, physics, prior and first image, and the way back to the problem's units."""
    if isinstance(problem, CtProblem):
        projector = problem.projector
        ones = torch.ones(projector.shape)
        norm = float(projector.forward(ones).norm() / ones.norm())
        # Each ray is weighted by its count, within a range that conjugate gradients can manage.
        trust = torch.from_numpy(problem.sinogram).clamp(min=2).sub(4).mul(-0.5).exp() / norm
        physics = deepinv.physics.LinearPhysics(
            lambda x, **_: trust * projector.forward(x),
            lambda y, **_: projector.transpose(trust * y),
            max_iter=inner,
            tol=1e-8,
            implicit_backward_solver=False,
        )
        data = torch.from_numpy(problem.sinogram)[None, None] / WATER_PER_MM
        return (
            trust * data,
            physics,
            Prior("prior-ct"),
            projector.fbp(data),
            lambda x: 1000 * x - 1000,
        )
    mask = torch.from_numpy(np.broadcast_to(problem.mask, problem.truth.shape).copy())
    kspace = torch.from_numpy(problem.kspace) * mask
    scale = magnitude_scale(to_image(kspace).abs())
    physics = deepinv.physics.MRI(mask.float())
    data = torch.view_as_real(kspace / scale).movedim(-1, 0)[None]
    return data, physics, Prior("prior-mr"), physics.A_adjoint(data), lambda x: scale * x


def hqs(data, physics, prior, first, steps, start, weight, end):
    """DPIR's method, with its schedule set free."""
    sigmas = np.geomspace(start, end, steps)
    solver = deepinv.optim.optim_builder(
        "HQS",
        max_iter=steps,
        params_algo={"stepsize": (weight * sigmas**2).tolist(), "g_param": sigmas.tolist()},
        data_fidelity=deepinv.optim.L2(),
        prior=deepinv.optim.PnP(prior),
    )
    return solver(data, physics, init=(first, first))


def diffpir(data, physics, prior, first, steps, zeta, weight):
    """It clips images to [0, 1], so they are shrunk to fit."""

    def shrunk(x, sigma):
        return prior(HEADROOM * x, HEADROOM * sigma) / HEADROOM

    penalty = 2 / (weight * (HEADROOM * NOISE) ** 2)
    solver = deepinv.sampling.DiffPIR(shrunk, deepinv.optim.L2(), NOISE, steps, zeta, penalty)
    return HEADROOM * solver(data / HEADROOM, physics, seed=1, x_init=first / HEADROOM)


def ddrm(data, physics, prior, first, steps, start, eta):
    solver = deepinv.sampling.DDRM(prior, np.geomspace(start, 0.005, steps), eta)
    physics.noise_model = deepinv.physics.GaussianNoise(1e-3)
    return solver(data, physics, seed=1)


# The last of a solver's settings is its number of conjugate-gradient steps.
GRIDS = {
    "ct": {
        hqs: [(0.2, 0.4, 1), (3e5, 1e6, 4e6, 2e7), (0.01, 0.02, 0.04), (4, 10)],
        diffpir: [(0.6, 1), (3e4, 3e5, 3e6, 3e7), (6,)],
    },
    "mri": {
        hqs: [(0.1, 0.2, 0.6), (1e5, 1e6, 1e7), (0.005, 0.01, 0.03), (0,)],
        diffpir: [(0.3, 0.7, 1), (1e3, 1e4, 1e5, 1e6), (0,)],
        ddrm: [(0.1, 0.3, 1), (0.5, 0.85, 1), (0,)],
    },
}


def timed(problems, solve):
    """The mean PSNR, and the seconds a slice."""
    start = time.perf_counter()
    images = [solve(problem) for problem in problems]
    elapsed = (time.perf_counter() - start) / len(problems)
    psnr = np.mean([p.score(image)[0] for p, image in zip(problems, images, strict=True)])
    return (psnr if math.isfinite(psnr) else 0), elapsed


def peer(solver, steps, settings):
    def solve(problem):
        *parts, back = in_deepinv(problem, settings[-1])
        with torch.no_grad():
            return back(solver(*parts, steps, *settings[:-1])[0, 0].nan_to_num()).numpy()

    return solve


def main(kind):
    make, amount = (ct_problems, 60) if kind == "ct" else (mr_problems, 4)
    tuning, scoring = make("tuning", amount)[1:2], make("scoring", amount)[:2]
    scoring[0].solve(Method(steps=2))
    target, ours = timed(scoring, lambda problem: problem.solve(Method()).mean)
    rows = [["`reconstruct`", "", "", f"{target:.2f}", f"{ours:.1f}", ""]]
    for solver, grid in GRIDS[kind].items():
        candidates = itertools.product(*grid)
        best = max(candidates, key=lambda each: timed(tuning, peer(solver, TUNING_STEPS, each))[0])
        runs = []
        for steps in STEPS:
            runs.append((*timed(scoring, peer(solver, steps, best)), steps))
            psnr, elapsed, _ = runs[-1]
            if psnr > target - EQUAL_DB or elapsed > 2 * ours or psnr < max(runs)[0]:
                break
        psnr, elapsed, steps = max(runs)
        ratio = f"{elapsed / ours:.1f}x" if psnr > target - EQUAL_DB else "not matched"
        rows.append([solver.__name__, best, steps, f"{psnr:.2f}", f"{elapsed:.1f}", ratio])
    table([kind.upper(), "Settings", "Steps", "PSNR dB", "Seconds", "Our speed-up"], rows)


if __name__ == "__main__":
    main(sys.argv[1])
