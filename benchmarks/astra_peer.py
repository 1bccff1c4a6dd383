"""One 512² slice from 60 views, against the same sampler on ODL's ASTRA operator with plain CG."""

import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
import odl
from common import command, data, seconds, table
from odl.applications import tomo
from problems import ct_problems

from ctqfm import Method, reconstruct
from ctqfm.physics import to_hu
from ctqfm.posterior import tuned
from ctqfm.simulation.acquisition import ROUTINE_PHOTONS
from ctqfm.units import WATER_PER_MM

EQUAL_DB = 0.25
ITERATIONS = (4, 8, 12, 16, 24, 32, 48)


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


def main():
    problem = ct_problems("scoring", 60)[1]
    ours, psnr = (
        seconds(lambda: problem.solve(Method())),
        problem.score(problem.solve(Method()).mean)[0],
    )
    rows = [["`reconstruct_ct`", f"{psnr:.2f}", f"{ours:.1f}", ""]]
    operator, settings = (
        astra_operator(problem.projector),
        asdict(tuned.for_ct("beta-flow", problem.projector)),
    )
    # Each side inverts data from its own projector, with the same noise.
    attenuation = (problem.truth / 1000 + 1).clip(0) * WATER_PER_MM
    noise = problem.sinogram - problem.projector.forward(attenuation)
    sinogram = operator(np.rot90(attenuation, -1).copy()).data + noise
    sigma = (ROUTINE_PHOTONS * np.exp(-sinogram)).clip(1) ** -0.5
    for iterations in ITERATIONS:
        start, method = time.perf_counter(), Method(**settings | {"iterations": iterations})
        image = reconstruct(operator, sinogram, sigma, "ct", method, scale=WATER_PER_MM).mean
        elapsed, reached = time.perf_counter() - start, problem.score(to_hu(np.rot90(image)))[0]
        rows.append(
            [
                f"ASTRA, {iterations} plain CG steps",
                f"{reached:.2f}",
                f"{elapsed:.1f}",
                f"{elapsed / ours:.0f}x",
            ]
        )
        if reached > psnr - EQUAL_DB:
            break
    table(["", "PSNR dB", "Seconds", "Our speed-up"], rows)
    with tempfile.TemporaryDirectory() as folder:
        source = min(data("ct/val/HCC-015").iterdir())
        elapsed, gigabytes = command("reconstruct", "ct", source, "-o", Path(folder) / "out.dcm")
    print(f"`ctqfm reconstruct ct` on one file, whole process: {elapsed:.1f} s, {gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
