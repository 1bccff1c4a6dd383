"""Model files and YAML files."""

import json
from pathlib import Path

import pytest
import safetensors.torch
import torch

from ctqfm import Geometry, InputError, load_model
from ctqfm.flow.model import shipped
from ctqfm.io.settings_file import read_settings
from ctqfm.training import TrainingConfig

SHIPPED = shipped("qfm-ct")
CONFIGS = Path(__file__).parents[1] / "configs"


def test_the_shipped_model_is_small_and_made_by_the_shipped_config():
    made_with = load_model().notes["recipe"]["config"]
    config = read_settings(CONFIGS / "qfm-ct.yaml", TrainingConfig)
    assert SHIPPED.stat().st_size < 8e6
    assert (made_with["steps"], made_with["learning_rate"]) == (config.steps, config.learning_rate)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2}, "format 2"),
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
