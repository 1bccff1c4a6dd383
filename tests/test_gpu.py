"""Each stage on a GPU against the CPU, and the batching that a GPU uses."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
import torch
from scans import abdomen, hu_of, rms, series

import ctqfm as api
from ctqfm.flow.batching import BatchingUNet
from ctqfm.flow.network import UNet
from ctqfm.physics import to_attenuation
from ctqfm.physics.gpu import TorchKernels
from ctqfm.physics.masks import sampling_mask
from ctqfm.physics.mri import to_kspace

gpu = pytest.mark.gpu


def test_waiting_slices_share_a_batch_and_get_their_own_results(monkeypatch):
    batches = []

    def forward(_, x):
        batches.append(x)
        time.sleep(0.01)
        if x.shape[-1] == 3:
            raise MemoryError
        return 2 * x

    monkeypatch.setattr(UNet, "forward", forward)
    batcher = BatchingUNet(2, 2, [4], [1])
    inputs = [torch.full((1, 2, 4, 4 + index % 2), float(index)) for index in range(32)]
    with ThreadPoolExecutor(16) as pool:
        failing = pool.submit(batcher, torch.zeros(1, 2, 4, 3))
        assert all(map(torch.equal, pool.map(batcher, inputs), (2 * x for x in inputs)))
    assert isinstance(failing.exception(), MemoryError)
    assert {len(batch) for batch in batches} == {4}
    assert len(batches) < 20


@gpu
def test_the_estimate_and_a_batched_stack():
    noisy = torch.from_numpy(np.stack([abdomen(20 + 5 * i, seed=i)[1] for i in range(6)]))
    on_gpu, on_cpu = (api.estimate_noise(hu, 0.7) for hu in (noisy[0].cuda(), noisy[0]))
    assert on_gpu.map_hu.is_cuda
    assert on_gpu.sigma_hu == pytest.approx(on_cpu.sigma_hu, rel=0.01)
    stack = api.denoise(noisy.cuda(), 0.7)
    assert rms(stack.cpu() - api.denoise(noisy, 0.7)) < 1
    assert torch.equal(stack[3], api.denoise(noisy[3].cuda(), 0.7))


@gpu
def test_the_kalman_solve_for_ct_and_mri():
    hu = torch.from_numpy(api.body_phantom(128, 2.8))
    projector = api.Projector(api.Geometry(views=40, columns=184), hu.shape, 2.8)
    sinogram, kspace = projector.forward(to_attenuation(hu)), to_kspace(hu + 1000)
    for data, truth, solve in (
        (sinogram, hu, lambda y: api.reconstruct_ct(y, projector, photons=1e5).mean),
        (
            kspace,
            hu + 1000,
            lambda y: api.reconstruct_mri(y, sampling_mask((128, 128), 3)).mean.abs(),
        ),
    ):
        result = solve(data.cuda())
        assert result.is_cuda
        assert rms(result.cpu() - truth) < 1.3 * rms(solve(data) - truth)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=gpu)])
@pytest.mark.parametrize("name", ["beta-flow", "tv"])
def test_the_gpus_kernels_solve_as_well_where_columns_are_finer_than_pixels(
    monkeypatch, device, name
):
    """A back-projector that samples the detector once a pixel makes these solves diverge."""
    side, views = (128, 60) if device == "cuda" else (32, 8)
    hu = torch.from_numpy(api.body_phantom(side, 358 / side))
    geometry = api.Geometry(views=views, columns=736 * side // 128)
    projector = api.Projector(geometry, hu.shape, 358 / side)
    sinogram, method = projector.forward(to_attenuation(hu)), api.Method(name, steps=20)
    expected = api.reconstruct_ct(sinogram, projector, method).mean
    monkeypatch.setattr("ctqfm.physics.projector._kernels", cache(TorchKernels))
    result = api.reconstruct_ct(sinogram.to(device), projector, method).mean
    assert rms(result.cpu() - hu) < 1.1 * rms(expected - hu)


@gpu
def test_the_command(ctqfm, tmp_path):
    source = series(tmp_path / "in", 9)
    for device in ("cpu", "cuda"):
        assert ctqfm("denoise", source, "-o", tmp_path / device, "--device", device).status == 0
    assert rms(hu_of(tmp_path / "cpu/4.dcm") - hu_of(tmp_path / "cuda/4.dcm")) < 1
