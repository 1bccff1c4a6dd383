"""Model files and YAML files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from scans import ct, rms, save, small_scan

from ctqfm import Geometry, InputError, denoise, load_model
from ctqfm.flow import remainder
from ctqfm.flow.model import shipped
from ctqfm.io.settings_file import read_settings
from ctqfm.training import TrainingConfig, train

SHIPPED = shipped("qfm-ct")
CONFIGS = Path(__file__).parents[1] / "configs"
STORED = Path(__file__).parent / "stored" / "0.2.0"


@pytest.fixture
def even_share(monkeypatch):
    """How much noise is left among edges and at peaks is no part of a model."""
    monkeypatch.setattr(remainder, "_ramp", lambda values, *ends: 0 * values)


def test_a_model_of_format_2_gives_the_pixels_that_it_gave(even_share):
    folder = STORED.with_name("0.3.0")
    *noisy, expected = np.load(folder / "denoised-by-model.npy").astype(np.float32)
    result = denoise(np.stack(noisy), 0.8, spacing_mm=1, model=folder / "model.checkpoint")[1]
    assert rms(result - expected) < 0.05 * rms(expected - noisy[1])


def test_a_model_of_format_1_gives_the_pixels_that_it_gave(even_share):
    noisy, expected = np.load(STORED / "denoised-by-model.npy").astype(np.float32)
    settings = {"strength": 0.8, "sigma_hu": 25, "model": STORED / "model.safetensors"}
    result = denoise(np.stack([noisy] * 3), 0.8, spacing_mm=1, **settings)[1]
    # The estimator, which gives it the noise's map, is no part of the model.
    assert rms(result - expected) < 0.15 * rms(expected - noisy)


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_a_checkpoint_of_an_earlier_format_resumes(tmp_path, release):
    for patient in "AB":
        for index in range(2):
            save(
                ct(small_scan(index, sigma_hu=5), 1 - index, patient),
                tmp_path / f"in/{patient}{index}",
            )
    shutil.copy(STORED.with_name(release) / "model.checkpoint", tmp_path / "m.checkpoint")
    config, lines = read_settings(STORED.with_name(release) / "training.yaml", TrainingConfig), []
    assert train(config, tmp_path / "in", tmp_path / "m", report=lines.append).notes["step"] == 400
    assert "from step 390" in lines[0]


def test_a_qa_file_of_format_1_is_known_as_ours_and_keeps_its_keys(ctqfm, tmp_path):
    old = json.loads(Path(shutil.copy(STORED / "qa.json", tmp_path)).read_text())
    assert ctqfm("qa", "--dose", 1, "--repeats", 8, "-o", tmp_path).status == 0
    new = json.loads((tmp_path / "qa.json").read_text())
    assert new["format"] == old["format"]
    assert new["results"][0]["denoised"].keys() == old["results"][0]["denoised"].keys()


def test_the_shipped_model_is_small_and_made_by_the_shipped_config():
    made_with = load_model().notes["recipe"]["config"]
    config = read_settings(CONFIGS / "qfm-ct.yaml", TrainingConfig)
    assert SHIPPED.stat().st_size < 8e6
    assert load_model().design == config.network
    for key in ("steps", "batch", "learning_rate", "lesions", "bank_slices", "bank_steps"):
        assert made_with[key] == getattr(config, key)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 4}, "format 4"),
        ({"design": {"widths": [8], "blocks": [1], "sigma_max_hu": 9}}, "do not fit"),
        ({"design": {"widths": [10**6], "blocks": [1], "sigma_max_hu": 9}}, "do not fit"),
        ({"design": None}, "do not fit"),
        ({}, "NaN"),
    ],
)
def test_a_bad_model_is_refused(tmp_path, change, cause):
    with safetensors.safe_open(SHIPPED, "pt") as file:
        description = json.loads(file.metadata()["ctqfm"]) | change
    tensors = {name: weight * torch.nan for name, weight in load_model().tensors.items()}
    safetensors.torch.save_file(tensors, tmp_path / "m", {"ctqfm": json.dumps(description)})
    with pytest.raises(InputError, match=cause):
        load_model(tmp_path / "m")


def test_a_pickle_or_a_cut_file_is_not_a_model(tmp_path):
    torch.save({}, tmp_path / "pickle")
    (tmp_path / "cut").write_bytes(SHIPPED.read_bytes()[:-9])
    for name in ("pickle", "cut"):
        with pytest.raises(InputError, match="not a ctqfm model"):
            load_model(tmp_path / name)


def test_the_example_geometry_is_the_default_one():
    assert read_settings(CONFIGS / "geometry-fan.yaml", Geometry) == Geometry(arc_degrees=360)
    assert read_settings(CONFIGS / "geometry-parallel.yaml", Geometry).beam == "parallel"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_as_people_save_and_type_it(tmp_path, encoding):
    (tmp_path / "c").write_bytes("# é\r\nlearning_rate: 1e-3\r\nsteps: '0100'\r\n".encode(encoding))
    assert read_settings(tmp_path / "c", TrainingConfig) == TrainingConfig(
        learning_rate=0.001, steps=100
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("veiws: 9", "veiws: unknown key"),
        ("views: many", "views: .* integer"),
        ("views: 0", "views must be in"),
        ("views: yes", "views: .* integer"),
        ("views: 9\nviews: 8", "views is given twice"),
        ("format: 2", "format 1"),
        ("views: [", "not valid YAML"),
    ],
)
def test_an_error_names_the_key(tmp_path, text, cause):
    (tmp_path / "c").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_settings(tmp_path / "c", Geometry)


def test_a_leading_zero_is_not_octal(tmp_path):
    (tmp_path / "c").write_text("views: 060")
    assert read_settings(tmp_path / "c", Geometry).views == 60
