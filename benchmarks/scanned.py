"""Scans that our own projector did not make: ASTRA's, on a grid twice as fine."""

import zlib
from dataclasses import replace

import astra
import numpy as np
from common import data, frames
from problems import CT_SUBJECTS, CtProblem, spread_over
from scipy.ndimage import gaussian_filter, gaussian_filter1d
from skimage.transform import rescale

from ctqfm import Geometry, Projector
from ctqfm.physics import to_attenuation
from ctqfm.series import as_slice
from ctqfm.simulation.acquisition import ROUTINE_PHOTONS


def astra_scan(fine, pixel_mm, geometry):
    """Line integrals of a square image with a centred, flat detector, two rays to a column."""
    half_mm = len(fine) * pixel_mm / 2
    scan = (geometry.column_mm / 2, 2 * geometry.columns, geometry.angles)
    if geometry.is_fan:
        behind_mm = geometry.detector_mm - geometry.source_mm
        rays = astra.create_proj_geom("fanflat", *scan, geometry.source_mm, behind_mm)
    else:
        rays = astra.create_proj_geom("parallel", *scan)
    grid = astra.create_vol_geom(*fine.shape, -half_mm, half_mm, -half_mm, half_mm)
    projector = astra.create_projector("line_fanflat" if geometry.is_fan else "line", rays, grid)
    stored, sinogram = astra.create_sino(fine.astype(np.float32), projector)
    astra.data2d.delete(stored)
    astra.projector.delete(projector)
    return sinogram.reshape(geometry.views, -1, 2).mean(-1)


def patient_problems(part, views, each=1):
    """`each` slices a subject, scanned by the default fan beam at routine dose."""
    problems = []
    for subject in CT_SUBJECTS[part]:
        for _, frame in spread_over(frames(data("ct/val") / subject), each):
            hu = as_slice(frame.hu, frame.pixel_mm, frame.padding).hu.numpy()
            projector = Projector(Geometry(views=views), hu.shape, frame.pixel_mm)
            fine = rescale(to_attenuation(hu).clip(0), 2, order=3)
            integrals = astra_scan(fine, frame.pixel_mm[0] / 2, projector.geometry)
            rng = np.random.default_rng(zlib.crc32(frame.stored))
            counts = rng.poisson(ROUTINE_PHOTONS * np.exp(-integrals)).clip(1)
            sinogram = -np.log(counts / ROUTINE_PHOTONS).astype(np.float32)
            problems.append(CtProblem(hu, sinogram, projector))
    return problems


def generated_object(seed, side=1024):
    """A round or lumpy body of density 1 with holes, and for some seeds a denser material."""
    rng = np.random.default_rng(seed)

    def smooth(width):
        field = rescale(gaussian_filter(rng.normal(size=(128, 128)), width), side / 128, order=3)
        return field / field.std()

    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j] + rng.uniform(-0.05, 0.05, (2, 1, 1))
    is_round = seed % 2 == 0
    radius = np.hypot(x, y) / 0.85 if is_round else np.hypot(x / 0.6, y / 0.5) + 0.08 * smooth(9)
    holes = (smooth(rng.uniform(3, 6)) > rng.uniform(0.6, 1.3)) & (radius < 0.85)
    dense = (smooth(rng.uniform(2, 7)) > 0.7) * rng.uniform(0.5, 1.5) * (seed % 4 != 0)
    return (radius < 1) * ~holes * (1 + dense)


def laboratory_scan(image, geometry, seed):
    """With a real scanner's flaws: beam hardening, blur, noise, and an imperfect flat field."""
    rng = np.random.default_rng(seed)
    pixel_mm = geometry.columns * geometry.ray_mm / len(image)
    integrals = astra_scan(image, pixel_mm, replace(geometry)) * (2.5 / len(image) / pixel_mm)
    spread = rng.uniform(0.1, 0.4)
    beam = sum(np.exp(-integrals * (1 + spread * each)) for each in (-1, 0, 1)) / 3
    photons = rng.uniform(1e4, 5e4)
    counts = gaussian_filter1d(rng.poisson(photons * beam) / photons, rng.uniform(0.4, 0.9))
    gains = 1 + 0.003 * rng.normal(size=geometry.columns) + 0.002 * rng.normal(size=(len(beam), 1))
    return (0.008 - np.log(counts * gains)).astype(np.float32)
