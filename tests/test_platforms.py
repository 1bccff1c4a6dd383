"""What a GPU needs, checked without one."""

import sys

import numpy as np
import pytest
import torch

from ctqfm import Geometry, InputError, Projector
from ctqfm.devices import choose_device
from ctqfm.physics.gpu import AstraKernels
from ctqfm.simulation.acquisition import photon_counts
from ctqfm.steps.denoising import Denoise
from ctqfm.steps.simulating import Simulate


def test_a_gpu_without_astra_denoises_and_leaves_projection_to_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setitem(sys.modules, "astra", None)
    for name in (None, "cuda"):
        assert choose_device(name, projects=Denoise.projects).type == "cuda"
    assert choose_device(projects=Simulate.projects).type == "cpu"
    with pytest.raises(InputError, match="ASTRA"):
        choose_device("cuda", projects=True)


def test_astras_silent_zeros_are_an_error_and_true_zeros_are_not(monkeypatch):
    astra = pytest.importorskip("astra")
    geometry = Projector(
        Geometry(beam="parallel", views=2, columns=99, column_mm=1), (8, 8), 1
    ).geometry
    kernels = AstraKernels(geometry, (8, 8), (1, 1), torch.device("cpu"))
    beside_the_image = torch.zeros(2, 99).index_fill(1, torch.tensor(0), 1)
    assert not kernels.transpose(beside_the_image).any()
    monkeypatch.setattr(astra.projector, "direct_FP", lambda *_, out: None)
    with pytest.raises(InputError, match="out of memory"):
        kernels.forward(torch.ones(8, 8))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("mean", [30, 1e7, 1e12])
def test_counts_are_right_where_the_sampler_has_32_bits(monkeypatch, device, mean):
    poisson = torch.poisson
    monkeypatch.setattr(torch, "poisson", lambda *given: poisson(*given).clamp(max=2**32))
    expected = torch.full((200, 200), mean, dtype=torch.float64, device=device)
    unit = (photon_counts(expected, np.random.default_rng(0)) - mean) / mean**0.5
    assert (float(unit.mean()), float(unit.std())) == pytest.approx((0, 1), abs=0.02)
