"""What a GPU needs, checked without one."""

import sys

import numpy as np
import pytest
import torch

from ctqfm.devices import choose_device
from ctqfm.simulation.acquisition import photon_counts


def test_a_gpu_needs_only_torch(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setitem(sys.modules, "astra", None)
    assert choose_device().type == choose_device("cuda").type == "cuda"


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("mean", [30, 1e7, 1e12])
def test_counts_are_right_where_the_sampler_has_32_bits(monkeypatch, device, mean):
    poisson = torch.poisson
    monkeypatch.setattr(torch, "poisson", lambda *given: poisson(*given).clamp(max=2**32))
    expected = torch.full((200, 200), mean, dtype=torch.float64, device=device)
    unit = (photon_counts(expected, np.random.default_rng(0)) - mean) / mean**0.5
    assert (float(unit.mean()), float(unit.std())) == pytest.approx((0, 1), abs=0.02)
