"""The speed of `reconstruct_ct` at 60 views: python benchmarks/astra_peer.py [peer|sizes]

`peer` is β-Flow as one would assemble it from open parts: the same prior on one grid, with ODL's
ASTRA operator and plain conjugate gradients, given more of them until it comes within 0.25 dB.
Both sides reconstruct a slice that ASTRA scanned on a finer grid. Times are CPU time on one core.
"""

import sys
import time
from dataclasses import asdict

import numpy as np
import odl
import torch
from common import table
from odl.applications import tomo
from scanned import patient_problems

from ctqfm import Geometry, Method, Projector, body_phantom, reconstruct, reconstruct_ct
from ctqfm.physics import to_attenuation, to_hu
from ctqfm.posterior import tuned
from ctqfm.simulation.acquisition import ROUTINE_PHOTONS, noisy_sinogram
from ctqfm.units import WATER_PER_MM

EQUAL_DB = 0.25
ITERATIONS = (4, 6, 8, 12, 16, 24)


def astra_operator(projector):
    """ODL's images run along (x, y), where ours run along (rows, columns)."""
    geometry, half_mm = projector.geometry, projector.shape[0] * projector.pixel_mm[0] / 2
    step, edge_mm = geometry.arc / geometry.views, geometry.columns * geometry.pitch_mm / 2
    scan = tomo.FanBeamGeometry(
        odl.uniform_partition(-step / 2, geometry.arc - step / 2, geometry.views),
        odl.uniform_partition(-edge_mm, edge_mm, geometry.columns),
        geometry.source_mm,
        geometry.detector_mm - geometry.source_mm,
    )
    space = odl.uniform_discr([-half_mm] * 2, [half_mm] * 2, projector.shape, "float32")
    return tomo.RayTransform(space, scan, impl="astra_cpu")


def timed(work, *arguments, **options):
    start = time.process_time()
    return work(*arguments, **options).mean, time.process_time() - start


def peer():
    problem = patient_problems("scoring", 60)[1]
    problem.solve(Method(steps=4))
    image, ours = timed(problem.solve, Method())
    psnr = problem.score(image)[0]
    rows = [["`reconstruct_ct`", f"{psnr:.2f}", f"{ours:.1f}", ""]]
    settings = asdict(tuned.for_ct("beta-flow", problem.projector))
    sigma = (ROUTINE_PHOTONS * np.exp(-problem.sinogram)).clip(1) ** -0.5
    given = astra_operator(problem.projector), problem.sinogram, sigma, "ct"
    for iterations in ITERATIONS:
        method = Method(**settings | {"iterations": iterations})
        image, theirs = timed(reconstruct, *given, method, scale=WATER_PER_MM)
        reached = problem.score(to_hu(np.rot90(image)))[0]
        name = f"ASTRA, {iterations} plain CG steps"
        rows.append([name, f"{reached:.2f}", f"{theirs:.1f}", f"{theirs / ours:.0f}x"])
        if reached > psnr - EQUAL_DB:
            break
    table(["", "PSNR dB", "Seconds", "Our speed-up"], rows)


def sizes():
    rows = []
    for side in (256, 256, 512, 1024, 2048):  # the first warms up
        hu = torch.from_numpy(body_phantom(side, 358 / side))
        projector = Projector(Geometry(views=60, columns=736 * side // 512), hu.shape, 358 / side)
        clean = projector.forward(to_attenuation(hu))
        sinogram = noisy_sinogram(clean, ROUTINE_PHOTONS, np.random.default_rng(0))
        image, seconds = timed(reconstruct_ct, sinogram, projector, photons=ROUTINE_PHOTONS)
        error = (image - hu).square().mean().sqrt()
        rows.append(
            [f"{side}²", f"{seconds:.1f}", f"{seconds / side**2 * 1e6:.1f}", f"{error:.0f}"]
        )
    table(["Pixels", "Seconds", "Seconds a megapixel", "Error, HU"], rows[1:])


if __name__ == "__main__":
    torch.set_num_threads(1)
    for part in sys.argv[1:] or ("peer", "sizes"):
        {"peer": peer, "sizes": sizes}[part]()
