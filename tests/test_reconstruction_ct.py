"""`reconstruct ct` with the shipped prior."""

import numpy as np
import pydicom
import pytest
import tifffile
import torch
from scans import contents, ct, disk, hu_of, outside_circle, rms, save, validation_errors

from ctqfm import Geometry, Method, Projector, body_phantom, reconstruct_ct
from ctqfm.defaults import SAMPLERS
from ctqfm.flow.model import shipped
from ctqfm.physics import to_attenuation
from ctqfm.posterior.ct_problem import CtProblem
from ctqfm.posterior.limits import find_limits
from ctqfm.posterior.pyramid import schedule

HU = body_phantom(128, 2.8)


def scanned(**geometry):
    projector = Projector(Geometry(columns=184, **geometry), HU.shape, 2.8)
    return projector.forward(to_attenuation(HU)), projector


def error(sinogram, projector, name="beta-flow", **noise):
    return rms(reconstruct_ct(sinogram, projector, Method(name), **noise).mean - HU)


@pytest.mark.parametrize(
    "geometry",
    [
        {"views": 18},
        {"beam": "parallel", "views": 25},
        {"beam": "parallel", "views": 40, "arc_degrees": 110},
    ],
    ids=str,
)
def test_beta_flow_beats_fbp_by_far(geometry):
    assert error(*scanned(**geometry)) < error(*scanned(**geometry), "fbp") / 3


@pytest.mark.parametrize("name", [*SAMPLERS[1:], "tv"])
def test_every_method_beats_fbp(name):
    assert error(*scanned(views=18), name) < error(*scanned(views=18), "fbp") / 2


def test_weighting_rays_by_their_counts_helps_and_gaussian_noise_is_estimated():
    clean, projector = scanned(views=60)
    rng = np.random.default_rng(0)
    poisson = -np.log(rng.poisson(3e3 * np.exp(-clean)).clip(1) / 3e3)
    assert error(poisson, projector, photons=3e3) < error(
        poisson, projector, noise_sigma=rms(poisson - clean)
    )
    gaussian = clean + rng.normal(0, 0.1, clean.shape)
    assert error(gaussian, projector) < 1.1 * error(gaussian, projector, noise_sigma=0.1)


@pytest.fixture
def image(tmp_path):
    hu = np.where(outside_circle((128, 120)), -3024, body_phantom(128, 3.0)[:, 4:-4])
    return save(ct(hu, PixelSpacing=[3.0, 3.0]), tmp_path / "in" / "a.dcm")


def test_dicom_comes_back_at_its_own_size_with_a_series_of_deviations(ctqfm, image, tmp_path):
    command = ["reconstruct", "ct", image.parent, "--samples", 3]
    assert ctqfm(*command).status == 0
    mean, std = (tmp_path / name / "a.dcm" for name in ("in_reconstructed", "in_reconstructed_std"))
    truth, body = hu_of(image), hu_of(image) > -500
    assert np.array_equal(hu_of(mean) == -3024, truth == -3024)
    assert rms((hu_of(mean) - truth)[body]) < 50
    assert np.mean(np.abs(hu_of(mean) - truth)[body] < 1.645 * hu_of(std)[body]) > 0.7
    assert pydicom.dcmread(mean).SeriesDescription.startswith("BETA-FLOW 60 VIEWS")
    assert pydicom.dcmread(mean).SeriesInstanceUID != pydicom.dcmread(std).SeriesInstanceUID
    assert validation_errors(mean) == validation_errors(std) == set()
    assert "1 already there" in ctqfm(*command).err
    assert ctqfm("denoise", std).refused(1, "uncertainty map")


@pytest.mark.parametrize("suffix", [".npy", ".tif"])
def test_a_simulated_sinogram_is_used_whole_unless_views_are_typed(ctqfm, image, tmp_path, suffix):
    sinogram, read = tmp_path / f"s{suffix}", np.load if suffix == ".npy" else tifffile.imread
    assert (
        ctqfm(
            "simulate", image, "--photons", 1e7, "--views", 200, "--sinogram", "-o", sinogram
        ).status
        == 0
    )
    assert read(sinogram).shape == (200, 736)
    errors = []
    for views in ([], ["--views", 23], ["--views", 23, "--geometry", tmp_path / "s.yaml"]):
        assert (
            ctqfm("reconstruct", "ct", sinogram, "--method", "fbp", "--overwrite", *views).status
            == 0
        )
        errors.append(rms(read(tmp_path / f"s_reconstructed{suffix}") - hu_of(image).clip(-1000)))
    assert errors[0] < 60 < 150 < errors[1] == errors[2]


def test_the_worked_example_of_the_conventions(ctqfm, tmp_path):
    """A 10 mm water rod 20 mm right of the centre and 10 mm above it, from its formula."""
    angle, offset = np.radians(np.arange(90) * 2)[:, None], np.arange(101) - 50
    distance = offset - 20 * np.cos(angle) - 10 * np.sin(angle)
    np.save(tmp_path / "rod.npy", [0.0192 * 2 * np.sqrt(np.maximum(25 - distance**2, 0))] * 2)
    (tmp_path / "rod.yaml").write_text("beam: parallel\nviews: 90\ncolumns: 101\ncolumn_mm: 1")
    assert ctqfm("reconstruct", "ct", tmp_path / "rod.npy", "--steps", 20).status == 0
    for result in np.load(tmp_path / "rod_reconstructed.npy"):
        assert result[38:43, 68:73].mean() == pytest.approx(0, abs=50)
        assert rms(result - (1000 * disk((101, 101), 1, 5, (20, -10)) - 1000)) < 20


@pytest.mark.parametrize(
    ("values", "options", "status", "cause"),
    [
        (np.ones((40, 10)), [], 1, "looks transposed"),
        (np.ones((10, 41)), [], 1, "10 views of 40 columns"),
        (np.full((10, 40), np.nan), [], 1, "NaN"),
        (np.full((10, 40), -5e4), [], 1, "sums of HU"),
        (np.pad(np.full((10, 20), 5e4), [(0, 0), (10, 10)]), [], 1, "values: counts"),
        (np.ones((10, 40)), ["--slices", "2:1"], 2, "such as 10:20"),
        (np.ones((10, 40)), ["--slices", "1"], 1, "past the file's 1 slices"),
        (np.ones((10, 40), complex), [], 1, "must be real"),
        (np.array([{}]), [], 1, "cannot read"),
        (np.ones((10, 40)), ["--views", 11], 1, "cannot take 11 views"),
        (np.ones((10, 40)), ["-o", "x.dcm"], 2, "must end in"),
        (np.ones((10, 40)), ["--model", shipped("prior-mr")], 1, "needs a prior-ct"),
        (np.ones((10, 40)), ["--beta", 2], 2, "beta"),
        (np.ones((10, 40)), ["--method", "fbp", "--samples", 2], 2, "one answer"),
        (np.ones((10, 40)), ["--method", "dps", "--kappa", 2], 2, "belong to beta-flow"),
    ],
)
def test_bad_input_gets_one_line(ctqfm, tmp_path, values, options, status, cause):
    np.save(tmp_path / "s.npy", values)
    (tmp_path / "s.yaml").write_text("views: 10\ncolumns: 40\ncolumn_mm: 2")
    assert ctqfm("reconstruct", "ct", tmp_path / "s.npy", *options).refused(status, cause)
    assert len(contents(tmp_path)) == 2


def test_a_sinograms_geometry_never_replaces_the_geometry_given(ctqfm, image, tmp_path):
    (tmp_path / "s.yaml").write_text("views: 10\nphotons: 1e4")
    options = ["--geometry", tmp_path / "s.yaml", "--sinogram", "-o", tmp_path / "s.npy"]
    assert ctqfm("simulate", image, *options, "--overwrite").refused(2, "overwrite an input")


def test_many_noisy_views_beat_fbp_too():
    clean, projector = scanned(views=360)
    noisy = -np.log(np.random.default_rng(0).poisson(3e3 * np.exp(-clean)).clip(1) / 3e3)
    assert error(noisy, projector, photons=3e3) < error(noisy, projector, "fbp") / 3


def test_the_settings_that_are_given_span_all_the_grids():
    projector = Projector(Geometry(views=18), (512, 512), 0.7)
    plan = schedule(Method(steps=30, sigma_start=0.9, sigma_end=0.001, kappa=2), projector)
    assert [*plan] == [4, 2, 1]
    assert sum(each.steps for each in plan.values()) == 30
    assert (plan[4].sigma_start, plan[1].sigma_end, plan[2].kappa) == (0.9, 0.001, 2)
    assert [*schedule(Method(steps=1), projector)] == [*schedule(Method("dps"), projector)] == [1]


def test_work_grows_no_faster_than_the_pixels():
    def work(side):
        plan = schedule(Method(), Projector(Geometry(views=60), (side, side), 358 / side))
        return sum(each.steps / coarser**2 for coarser, each in plan.items())

    assert work(2048) < work(1024) < work(512)


def test_a_coarse_start_serves_an_odd_and_oblong_image():
    hu = body_phantom(200, 1.8)[21:-20]
    projector = Projector(Geometry(views=20, columns=290), hu.shape, 1.8)
    assert len(schedule(Method(), projector)) == 2
    sinogram = projector.forward(to_attenuation(hu))
    fbp, ours = (reconstruct_ct(sinogram, projector, m).mean for m in (Method("fbp"), Method()))
    assert rms(ours - hu) < rms(fbp - hu) / 4


@pytest.mark.parametrize(("hole", "most"), [(5, 1), (34, np.inf)], ids=["rod", "pipe"])
def test_a_short_arc_gets_only_the_limits_that_its_data_allows(hole, most):
    image = disk((96, 96), 1, 40) - disk((96, 96), 1, hole, (2, 0))
    projector = Projector(
        Geometry(beam="parallel", views=30, columns=140, arc_degrees=60), (96, 96), 1
    )
    data = torch.from_numpy(projector.forward(image))
    limits = find_limits(CtProblem.of(data, torch.tensor(0.1), projector, 1, projector))
    assert rms(limits.inside.numpy() - disk((96, 96), 1, 40)) < 0.15
    assert 0.99 * most <= limits.most <= 1.1 * most
