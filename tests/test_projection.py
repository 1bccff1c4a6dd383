import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scans import disk, rms

from ctqfm import Geometry, InputError, Projector
from ctqfm.physics import to_attenuation, to_hu
from ctqfm.physics.gpu import AstraKernels
from ctqfm.physics.operators import fbp_operator, ray_transform

BEAMS = pytest.mark.parametrize("beam", ["fan", "parallel"])
geometries = st.builds(
    Geometry,
    beam=st.sampled_from(["fan", "parallel"]),
    views=st.integers(1, 24),
    columns=st.integers(2, 60),
    column_mm=st.none() | st.floats(0.1, 9),
    start_degrees=st.sampled_from([0, 45, 90, -13.7]),
)
shapes = st.tuples(st.integers(1, 40), st.integers(1, 40))
pixels = st.tuples(st.floats(0.1, 5), st.floats(0.1, 5))


@BEAMS
@pytest.mark.parametrize("pixel_mm", [(0.8, 0.8), (1.0, 0.6)])
def test_a_disk_gives_its_analytic_sinogram(beam, pixel_mm):
    projector = Projector(Geometry(beam=beam, views=36, columns=300), (200, 256), pixel_mm)
    geometry, (right, up), radius = projector.geometry, (25, 15), 40
    sinogram = projector.forward(disk(projector.shape, pixel_mm, radius, (right, -up)))
    angle = geometry.angles[:, None] - geometry.fan_angles
    offset = 595 * np.sin(geometry.fan_angles) if beam == "fan" else geometry.offsets_mm
    distance = offset - right * np.cos(angle) - up * np.sin(angle)
    chords = 2 * np.sqrt(np.maximum(radius**2 - distance**2, 0))
    assert rms(sinogram - chords) < 0.006 * rms(chords)


@BEAMS
def test_it_agrees_with_astras_own_geometry_and_cpu_projector(beam):
    astra = pytest.importorskip("astra")
    projector = Projector(Geometry(beam=beam, views=40, columns=200), (96, 128), 2.0)
    image, geometry = disk((96, 128), 2, 50, (30, -20)), projector.geometry
    scan = (geometry.pitch_mm, geometry.columns, geometry.angles)
    if beam == "fan":
        kind, rays = "line_fanflat", astra.create_proj_geom("fanflat", *scan, 595, 1086 - 595)
    else:
        kind, rays = "linear", astra.create_proj_geom("parallel", *scan)
    peer = astra.create_projector(kind, rays, astra.create_vol_geom(96, 128, -128, 128, -96, 96))
    _, expected = astra.create_sino(image, peer)
    assert rms(projector.forward(image) - expected) < 0.01 * rms(expected)


@BEAMS
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_astra_path_matches_the_numba_one(beam, device):
    pytest.importorskip("astra")
    projector = Projector(Geometry(beam=beam, views=90, columns=300), (100, 128), (1.5, 1.0))
    kernels = AstraKernels(projector.geometry, (100, 128), (1.5, 1.0), torch.device(device))
    image = torch.from_numpy(disk((100, 128), (1.5, 1.0), 40, (10, 5)))
    sinogram = projector.forward(image)
    for name, given_data in (("forward", image), ("transpose", sinogram), ("smear", sinogram)):
        result, expected = (
            getattr(kernels, name)(given_data.to(device)),
            getattr(projector, name)(given_data),
        )
        assert result.device.type == device
        assert rms(result.cpu() - expected) < 0.02 * rms(expected), name


@given(geometries, shapes, pixels)
def test_transpose_is_exact(geometry, shape, pixel_mm):
    projector, rng = Projector(geometry, shape, pixel_mm), np.random.default_rng(0)
    image, sinogram = rng.random(shape), rng.random(projector.sinogram_shape)
    assert np.vdot(projector.forward(image), sinogram) == pytest.approx(
        np.vdot(image, projector.transpose(sinogram)), rel=1e-4, abs=1e-4
    )


@pytest.mark.parametrize("pixel_mm", [0.05, 0.2, 1.0, 3.0, (0.5, 0.8)])
@pytest.mark.parametrize(
    "scan",
    [{}, {"beam": "parallel"}, {"beam": "parallel", "arc_degrees": 360}, {"arc_degrees": 270}],
)
def test_water_comes_back_at_zero(scan, pixel_mm):
    projector = Projector(Geometry(views=240, columns=256, **scan), (128, 128), pixel_mm)
    radius = 50 * np.min(pixel_mm)
    hu = 1000 * disk((128, 128), pixel_mm, radius, (radius / 10, 0)) - 1000
    result = to_hu(projector.fbp(projector.forward(to_attenuation(hu))))
    for centre in ((0, 0), (radius / 2, 0), (0, -radius / 2)):
        assert abs(result[disk((128, 128), pixel_mm, radius / 5, centre) == 1].mean()) < 1


def test_threads_do_not_change_the_result():
    projector = Projector(Geometry(views=200, columns=300), (256, 256), 1.0)
    image, before = torch.rand(256, 256), torch.get_num_threads()
    results = []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        sinogram = projector.forward(image)
        results.append([sinogram, projector.transpose(sinogram), projector.smear(sinogram)])
    torch.set_num_threads(before)
    assert all(map(torch.equal, *results))


@BEAMS
@pytest.mark.parametrize("device", [None, "cpu"])
def test_odl_operators_have_odls_weighted_adjoint(beam, device):
    projector = Projector(Geometry(beam=beam, views=120, columns=100), (48, 64), 0.7)
    ray, rng = ray_transform(projector, device), np.random.default_rng(0)
    image = ray.domain.element(disk((48, 64), 0.7, 12))
    sinogram = ray.range.element(rng.random(ray.range.shape, np.float32))
    assert ray(image).inner(sinogram) == pytest.approx(image.inner(ray.adjoint(sinogram)), rel=1e-4)
    assert (ray.adjoint.adjoint(image) - ray(image)).norm() < 1e-5 * ray(image).norm()
    assert (fbp_operator(projector, device)(ray(image)) - image).norm() < 0.08 * image.norm()
    assert list(ray.domain.max_pt) == pytest.approx([16.8, 22.4])


def test_what_cannot_be_scanned_is_refused():
    with pytest.raises(InputError, match="past the source"):
        Projector(Geometry(), (512, 512), 2.0)
    with pytest.raises(InputError, match=r"ending in \(8, 8\)"):
        Projector(Geometry(), (8, 8), 1.0).forward(np.zeros((8, 9)))
    with pytest.raises(InputError, match="views"):
        Geometry(views=0)
