"""A user's function or module, through each way in."""

import json

import numpy as np
import pydicom
import pytest
import torch
from scans import series, small_scan
from scipy.ndimage import uniform_filter1d
from torch import nn

from ctqfm import InputError, denoise
from ctqfm.flow.custom import Custom
from ctqfm.formats.dicom.stack import read_stack
from ctqfm.quality import floors
from ctqfm.transforms import Denoise

CODE = """
import pathlib, torch
from ctqfm.quality.floors import slab
from {helper} import SHIFT

def shifted(hu, pixel_mm):
    return hu.add_(SHIFT)

def broken(hu, pixel_mm):
    return 1 / 0

def cropped(hu, pixel_mm):
    return hu[:, 1:]

def infinite(hu, pixel_mm):
    return hu / 0

def scaled(hu, pixel_mm):
    return (hu + 1000) / 2000

thick = slab(5)
network = torch.nn.Conv2d(1, 1, 1, bias=False)
torch.nn.init.constant_(network.weight, float(pathlib.Path({weights!r}).read_text()))
Net = torch.nn.Conv2d
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    """A file of denoisers, with a module and a weight beside it."""
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")  # this restores the path afterwards
    helper, path = f"helper_{tmp_path.name}", tmp_path / "own.py"
    (tmp_path / f"{helper}.py").write_text("SHIFT = 7")
    (tmp_path / "weight").write_text("1")
    path.write_text(CODE.format(helper=helper, weights=str(tmp_path / "weight")))
    return path


def test_a_function_gets_our_dicom_writing_and_is_named_in_it(ctqfm, tmp_path, own):
    source, output = series(tmp_path / "a"), tmp_path / "b"
    assert ctqfm("denoise", source, "-o", output, "--denoiser", f"{own}:shifted").status == 0
    assert np.array_equal(read_stack(output).hu, read_stack(source).hu + 7)
    dataset = pydicom.dcmread(output / "0.dcm")
    assert "own.py:shifted" in dataset.DerivationDescription
    assert "own.py:shifted" in dataset.SeriesDescription
    assert "QFM" not in dataset.DerivationDescription
    assert str(tmp_path) not in str(dataset)


def test_neighbours_reach_it_in_order_and_only_if_it_uses_them(ctqfm, tmp_path, own):
    source, output = series(tmp_path / "a", 9), tmp_path / "b"
    assert ctqfm("denoise", source, "-o", output, "--denoiser", f"{own}:thick").status == 0
    whole = uniform_filter1d(read_stack(source).hu, 5, 0)
    assert np.abs(read_stack(output).hu - whole).max() <= 0.5
    assert (Custom(floors.blur(1)).reach, Custom(floors.slab()).reach) == (0, 3)
    stack = torch.randn(30, 8, 8)
    assert torch.allclose(Custom(floors.slab(7)).in_parts(stack, 1), floors.slab(7)(stack, 1))


@pytest.mark.parametrize("changed", ["own.py", "weight"])
def test_a_rerun_notices_other_code_or_weights(ctqfm, tmp_path, own, changed):
    command = ["denoise", series(tmp_path / "a", 1), "--denoiser", f"{own}:network"]
    result = tmp_path / "a_denoised/0.dcm"
    assert ctqfm(*command).status == 0
    first = pydicom.dcmread(result).SOPInstanceUID
    assert "1 already there" in ctqfm(*command).err
    with (tmp_path / changed).open("a") as file:
        file.write("0")
    assert ctqfm(*command).refused(1, "--overwrite")
    assert ctqfm(*command, "--overwrite").status == 0
    assert pydicom.dcmread(result).SOPInstanceUID != first


def test_a_module_is_found_by_its_name(ctqfm, tmp_path):
    source = series(tmp_path / "a", 1)
    assert ctqfm("denoise", source, "--denoiser", "ctqfm.quality.floors:unchanged").status == 0
    assert np.array_equal(read_stack(tmp_path / "a_denoised").hu, read_stack(source).hu)


@pytest.mark.parametrize(
    ("name", "status", "cause"),
    [
        (":broken", 1, "own.py, line 10: ZeroDivisionError"),
        (":cropped", 1, "shape"),
        (":infinite", 1, "infinite"),
        (":scaled", 1, "not HU"),
        (":missing", 2, "defines no missing"),
        (":SHIFT", 2, "must be a function"),
        (":Net", 2, "not a class"),
        ("", 2, "FILE.py:NAME"),
        ("x.py:shifted", 2, "no such"),
    ],
)
def test_a_bad_denoiser_is_named_and_writes_nothing(ctqfm, tmp_path, own, name, status, cause):
    source = series(tmp_path / "a", 1) / "0.dcm"
    result = ctqfm("denoise", source, "-o", tmp_path / "b.dcm", "--denoiser", f"{own}{name}")
    assert result.refused(status, cause)
    assert not (tmp_path / "b.dcm").exists()


def test_no_yaml_file_can_name_one_and_our_settings_do_not_go_with_it(ctqfm, tmp_path, own):
    own.write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    source, pipeline = series(tmp_path / "a", 1), tmp_path / "p.yaml"
    pipeline.write_text(f"steps:\n  - denoise:\n      denoiser: {json.dumps(f'{own}:f')}\n")
    assert ctqfm("run", pipeline, source, "-o", tmp_path / "b").refused(2, "denoiser")
    assert ctqfm("denoise", source, "--denoiser", f"{own}:f", "--strength", 1).refused(2, "place")
    assert not (tmp_path / "ran").exists()


def test_python_takes_a_function_and_keeps_the_input_and_its_padding():
    hu = np.stack([small_scan(0), small_scan(1)])
    padding, before, seen = np.zeros(hu.shape, bool), hu.copy(), []
    padding[:, :3] = True

    def shifted(stack, pixel_mm):
        seen.append((stack.shape, pixel_mm))
        return stack.add_(5).numpy()

    result = denoise(hu, 0.7, denoiser=shifted, padding=padding)
    assert np.array_equal(result, np.where(padding, before, before + np.float32(5)))
    assert np.array_equal(hu, before)
    assert seen == [(hu.shape, 0.7)]
    with pytest.raises(InputError, match="place"):
        denoise(hu, 0.7, denoiser=shifted, strength=0.2)


class Scaled(nn.Module):
    def forward(self, hu, pixel_mm):
        return hu * pixel_mm


def test_python_takes_a_module_of_either_form_and_leaves_it_as_it_was():
    hu = torch.from_numpy(small_scan(0)).float()
    network = nn.Sequential(nn.Conv2d(1, 1, 3, padding=1), nn.BatchNorm2d(1), nn.Dropout()).double()
    results = [
        denoise(hu, 1, denoiser=network),
        Denoise(denoiser=network, pixel_mm=1)(hu.T[None])[0].T,
    ]
    assert network.training
    assert network[1].num_batches_tracked == 0
    expected = network.eval()(hu.double()[None, None])[0, 0].float()
    assert all(torch.allclose(each, expected) and not each.requires_grad for each in results)
    assert torch.equal(denoise(hu, 0.5, denoiser=Scaled()), hu / 2)
