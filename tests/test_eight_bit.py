"""Networks in 8-bit integers, against the same networks in floating point."""

import copy
import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scans import rms, series, small_scan

from ctqfm import InputError, denoise, load_model
from ctqfm.devices import Arithmetic, sums_bytes_exactly
from ctqfm.flow import model as models
from ctqfm.flow.batching import BatchingUNet
from ctqfm.flow.eight_bit import HIDDEN, INPUT, STREAM
from ctqfm.flow.integer_network import IntegerUNet
from ctqfm.flow.network import UNet
from ctqfm.layout import channels_first, channels_last, interleaved, unshuffled

integers = pytest.mark.skipif(not sums_bytes_exactly(), reason="needs a CPU with VNNI")


def random_network(kind, widths, seed):
    torch.manual_seed(seed)
    network = kind(6, 4, widths, [1] * len(widths), eight_bit=True).requires_grad_(False)
    for weight in network.parameters():
        weight.normal_(0, weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.3)
    return network


@integers
@given(
    st.lists(st.integers(4, 40), min_size=1, max_size=4),
    st.tuples(st.integers(1, 2), st.integers(1, 4), st.integers(1, 4)),
    st.integers(0, 99),
)
def test_integers_give_what_training_rounds_to(widths, shape, seed):
    trained, whole = (random_network(kind, widths, seed) for kind in (UNet, IntegerUNet))
    side = 2 ** (len(widths) - 1)
    planes = [2 * torch.randn(shape[0], 6, side * shape[1], side * shape[2])]
    expected = trained(trained.joined(planes))
    # A sum that lies on a half may round either way.
    assert rms(whole(whole.joined(planes)) - expected) < 0.03 * rms(expected)


def test_a_gpus_network_is_the_plain_one():
    plain, batching = (random_network(kind, [8, 8], 0).eval() for kind in (UNet, BatchingUNet))
    x = torch.randn(1, 6, 8, 8)
    assert torch.allclose(batching(x.clone()), plain(x.clone()), atol=1e-4)


@pytest.mark.parametrize("grid", [INPUT, STREAM, HIDDEN])
def test_a_grid_rounds_to_its_bytes_and_passes_gradients_inside_its_range(grid):
    x = torch.linspace(-20, 20, 997, requires_grad=True)
    rounded = grid.rounded(x)
    assert torch.equal(rounded, (grid.encoded(x.detach()).float() - grid.zero) * grid.step)
    rounded.sum().backward()
    assert torch.equal(x.grad == 1, (x > grid.low) & (x < grid.high))


@given(st.integers(1, 3), st.integers(1, 20), st.integers(1, 20), st.booleans())
def test_layouts_move_values_as_torch_does(batch, rows, columns, tracked):
    image = torch.randn(batch, 1, 2 * rows, 2 * columns, requires_grad=tracked)
    planes = unshuffled(image)
    assert torch.equal(planes, F.pixel_unshuffle(image, 2))
    assert torch.equal(interleaved(planes), image)
    joined = channels_last([planes, planes[:, :1]], torch.float32)
    assert joined.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(channels_first(joined), torch.cat([planes, planes[:, :1]], 1))


def test_a_model_that_has_run_can_be_copied_and_pickled():
    model, noisy = load_model(), small_scan()
    expected = denoise(noisy, 0.8, model=model)
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(denoise(noisy, 0.8, model=other), expected)


@integers
def test_integers_are_stated_and_count_as_other_settings(ctqfm, tmp_path, monkeypatch):
    source = series(tmp_path / "in", 1)
    ctqfm("denoise", source, "-o", tmp_path / "a")
    monkeypatch.setenv("CTQFM_INT8", "0")
    assert ctqfm("denoise", source, "-o", tmp_path / "a").status == 1
    ctqfm("denoise", source, "-o", tmp_path / "b")
    a, b = (pydicom.dcmread(tmp_path / name / "0.dcm") for name in "ab")
    assert "int8" in a.DerivationDescription
    assert "int8" not in b.DerivationDescription
    assert a.SOPInstanceUID != b.SOPInstanceUID


@integers
def test_a_cpu_whose_sums_would_overflow_is_found_out():
    line = "from ctqfm.devices import Arithmetic; print(Arithmetic.choose('cpu').integers)"
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert (
        subprocess.check_output([sys.executable, "-c", line], env=environment).strip() == b"False"
    )


def test_a_worker_without_integers_refuses_a_run_that_began_in_them(monkeypatch):
    monkeypatch.setattr(models, "sums_bytes_exactly", lambda: False)
    told = replace(load_model(), arithmetic=Arithmetic(integers=True))
    with pytest.raises(InputError, match="CTQFM_INT8=0"):
        denoise(small_scan(), 0.8, model=told)
