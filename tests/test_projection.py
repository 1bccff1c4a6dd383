import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scans import disk, rms

from ctqfm import Geometry, InputError, Projector
from ctqfm.physics import to_attenuation, to_hu
from ctqfm.physics.cpu import CpuKernels
from ctqfm.physics.gpu import TorchKernels
from ctqfm.physics.operators import fbp_operator, ray_transform

BEAMS = pytest.mark.parametrize("beam", ["fan", "parallel"])
geometries = st.builds(
    lambda kind, **keys: Geometry(**kind, **keys),
    st.sampled_from([{}, {"beam": "parallel"}, {"curved": True}]),
    arc_degrees=st.sampled_from([None, -360, 100]),
    reversed_columns=st.booleans(),
    axis_column=st.none() | st.floats(0, 30),
    axis_offset_mm=st.none() | st.floats(-9, 9),
    views=st.integers(1, 24),
    columns=st.integers(2, 60),
    column_mm=st.none() | st.floats(0.1, 9),
    start_degrees=st.sampled_from([0, 45, 90, -13.7]),
)
shapes = st.tuples(st.integers(1, 40), st.integers(1, 40))
pixels = st.tuples(st.floats(0.1, 5), st.floats(0.1, 5))


def random(shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("curved", [False, True])
def test_an_offset_axis_and_detector_give_the_chords_from_source_to_column(curved):
    keys = {"curved": curved, "axis_offset_mm": 12, "axis_column": 170, "arc_degrees": -360}
    projector = Projector(Geometry(views=8, columns=300, column_mm=1.5, **keys), (200, 200), 1)
    # In the gantry's frame as complex numbers, the source is at -12 - 595i.
    axis = np.arctan(12 / 595) if curved else 12 / 595
    ratio = (np.arange(300) - 170) * 1.5 / 1086 + axis
    along = 1j * np.exp(-1j * (ratio if curved else np.arctan(ratio)))
    centre = (45 + 15j) * np.exp(1j * np.radians(45 * np.arange(8)))[:, None]
    chords = 2 * np.sqrt(np.maximum(40**2 - ((centre + 12 + 595j) / along).imag ** 2, 0))
    assert rms(projector.forward(disk((200, 200), 1, 40, (45, -15))) - chords) < 0.007 * rms(chords)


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


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@given(geometries, shapes, pixels)
def test_the_gpus_kernels_match_the_cpus(device, geometry, shape, pixel_mm):
    scan = (Projector(geometry, shape, pixel_mm).geometry, shape, pixel_mm)
    cpu, gpu = CpuKernels(*scan), TorchKernels(*scan, torch.device(device))
    image, sinogram = random(shape), random((geometry.views, geometry.columns))
    for name, data in (
        ("forward", image),
        ("transpose", sinogram),
        ("smear", sinogram),
        ("smear_transpose", image),
    ):
        result, expected = getattr(gpu, name)(data.to(device)), getattr(cpu, name)(data)
        assert result.device.type == device
        assert rms(result.cpu() - expected) < 1e-3 * rms(expected) + 1e-5, name


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_gpus_transpose_is_true_where_columns_are_far_finer_than_pixels(device):
    projector = Projector(Geometry(views=6, columns=736), (128, 128), 2.8)
    gpu = TorchKernels(projector.geometry, (128, 128), (2.8, 2.8), torch.device(device))
    sinogram = (random((6, 736)) - 0.5).to(device)
    image = gpu.transpose(sinogram)
    assert float((gpu.forward(image) * sinogram).sum()) == pytest.approx(
        float(image.square().sum()), rel=1e-4
    )


@given(geometries, shapes, pixels, st.sampled_from(["forward", "transpose", "fbp"]))
def test_gradients_of_a_batch_are_exact(geometry, shape, pixel_mm, name):
    projector = Projector(geometry, shape, pixel_mm)
    data = random((2, 3, *(shape if name == "forward" else projector.sinogram_shape)))
    apply = getattr(projector, name)
    result = apply(data.requires_grad_())
    assert torch.allclose(result[1, 2], apply(data[1, 2]), atol=1e-5)
    # For a linear map, the gradient of |A x|^2 / 2 along any v is <A x, A v>.
    (gradient,) = torch.autograd.grad(result.square().sum() / 2, data)
    along = apply(data.detach().flip(0))
    assert float((gradient * data.detach().flip(0)).sum()) == pytest.approx(
        float((result.detach() * along).sum()), abs=1e-4 * float(along.square().sum()) + 1e-6
    )


def test_second_derivatives_work_and_no_grad_is_kept():
    projector = Projector(Geometry(views=8, columns=20), (9, 9), 1.0)
    image = random((9, 9)).double().requires_grad_()
    loss = projector.forward(image).square().sum() / 2
    (gradient,) = torch.autograd.grad(loss, image, create_graph=True)
    gradient.sum().backward()
    expected = projector.transpose(projector.forward(torch.ones(9, 9)))
    assert torch.allclose(image.grad.float(), expected)
    with torch.no_grad():
        assert not projector.fbp(projector.forward(image)).requires_grad


@given(geometries, shapes, pixels)
def test_transpose_is_exact(geometry, shape, pixel_mm):
    projector, rng = Projector(geometry, shape, pixel_mm), np.random.default_rng(0)
    image, sinogram = rng.random(shape), rng.random(projector.sinogram_shape)
    assert np.vdot(projector.forward(image), sinogram) == pytest.approx(
        np.vdot(image, projector.transpose(sinogram)), rel=1e-4, abs=1e-4
    )


UNEVEN = np.random.default_rng(0).permutation(np.r_[0:80:0.5, 80:180:1.25])


@pytest.mark.parametrize("pixel_mm", [0.05, 3.0, (0.5, 0.8)])
@pytest.mark.parametrize(
    "scan",
    [
        {},
        {"beam": "parallel"},
        {"beam": "parallel", "arc_degrees": 360},
        {"arc_degrees": 270},
        {"arc_degrees": -250, "curved": True, "start_degrees": 200},
        {"curved": True, "reversed_columns": True, "axis_offset_mm": 0.5},
        {"beam": "parallel", "angles_degrees": UNEVEN},
        {"angles_degrees": 2 * UNEVEN - 90},
        {"angles_degrees": np.linspace(0, 360, 240), "axis_column": 30.3},
        {"beam": "parallel", "arc_degrees": 720, "axis_column": 220},
    ],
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
