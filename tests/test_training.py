import dataclasses
from pathlib import Path

import numpy as np
import pytest
import torch
from scans import ct, rms, save, series, small_scan

from ctqfm import InputError, denoise, load_model, reduce_dose
from ctqfm.flow.model import Design
from ctqfm.training import TrainingConfig, train
from ctqfm.training.cases import Case, draw_cases, find_cases, split_by_patient
from ctqfm.training.examples import Examples
from ctqfm.training.lesions import random_lesions
from ctqfm.training.loss import squared_bias
from ctqfm.training.optimiser import orthogonal

TINY = TrainingConfig(
    network=Design((16, 16), (1, 1)),
    steps=12,
    batch=4,
    patch=32,
    lesions=1,
    bank_slices=4,
    bank_steps=5,
    checkpoint_steps=4,
)


@pytest.fixture
def routine(tmp_path):
    for patient in range(4):
        for index in range(1 + 15 * (patient == 0)):
            dataset = ct(small_scan(patient + index, sigma_hu=5), index, f"SECRET{patient}")
            save(dataset, tmp_path / "routine" / f"{patient}_{index}")
    return tmp_path / "routine"


@pytest.mark.parametrize(("lesions", "loss"), [(0, 0.7), (30, 0.9)])
def test_training_from_nothing_learns_to_denoise(routine, tmp_path, lesions, loss):
    config = dataclasses.replace(
        TINY, steps=500, bank_steps=500, checkpoint_steps=500, learning_rate=0.01, lesions=lesions
    )
    model = train(config, routine, tmp_path / "model")
    noisy = small_scan(77, sigma_hu=40)
    assert model.notes["validation_loss"] < loss
    assert rms(denoise(noisy, 0.8, model=model)[30:66, 30:66]) < 0.7 * rms(noisy[30:66, 30:66])
    assert b"SECRET" not in (tmp_path / "model").read_bytes()
    assert str(tmp_path).encode() not in (tmp_path / "model").read_bytes()


@pytest.mark.parametrize("last", ["step 8:", "step 12:"])
def test_a_stopped_run_resumes_to_the_same_model(routine, tmp_path, last):
    def stop(message):
        if message.startswith(last):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(TINY, routine, tmp_path / "resumed", report=stop)
    with pytest.raises(InputError, match="other settings"):
        train(TINY, routine, tmp_path / "resumed", seed=1)
    messages = []
    resumed = train(TINY, routine, tmp_path / "resumed", report=messages.append)
    assert f"from {last[:-1]} " in messages[0]
    assert resumed.digest == train(TINY, routine, tmp_path / "unbroken").digest
    assert not list(tmp_path.glob("*.checkpoint"))


def test_validation_shares_no_patient_and_large_patients_do_not_dominate(routine):
    cases = find_cases(routine, None)
    for seed in range(5):
        training, held_out = split_by_patient(cases, 0.3, seed)
        assert len({case.patient for case in held_out}) == 2
        assert not {case.patient for case in training} & {case.patient for case in held_out}
    drawn = draw_cases(cases, 700, np.random.default_rng(0))
    assert sum(case.patient == "SECRET0" for case in drawn) == pytest.approx(400, abs=2)


def pairs(tmp_path):
    for patient in "AB":
        full = small_scan(ord(patient))
        save(ct(full, 0, patient), tmp_path / "full" / f"{patient}_FD")
        save(ct(reduce_dose(full, 0.8, 0.25), 0, patient), tmp_path / "low" / f"{patient}_QD")
    return tmp_path / "low", tmp_path / "full"


def test_a_pair_teaches_the_whole_noise_of_the_low_dose(tmp_path):
    case = find_cases(*pairs(tmp_path))[0]
    assert isinstance(case, Case)
    clean, noise, _ = Examples(TINY, None)((case, 0)).planes[:, 25:70, 25:70]
    # The water is at 0 HU, so the low dose is its own noise, and the target must not shrink it.
    assert float((noise * (clean + noise)).sum() / (clean + noise).square().sum()) == pytest.approx(
        1, abs=0.08
    )


@pytest.mark.parametrize("name", ["paired", "fine-tune"])
def test_the_example_configs_start_from_the_shipped_model(ctqfm, routine, tmp_path, name):
    text = (Path(__file__).parents[1] / "configs" / f"{name}.yaml").read_text()
    (tmp_path / "short.yaml").write_text(
        text.replace("4000\nbatch: 32", "3\nbatch: 2").replace("256", "2")
    )
    low, full = pairs(tmp_path)
    folders = ["--data", low, "--target", full] if name == "paired" else ["--data", routine]
    command = [
        "train",
        tmp_path / "short.yaml",
        *folders,
        "--init",
        "shipped",
        "-o",
        tmp_path / "m",
    ]
    assert ctqfm(*command).status == 0
    tuned, shipped = (
        load_model(path).tensors["network.tail.weight"] for path in (tmp_path / "m", None)
    )
    assert not torch.equal(tuned, shipped)
    assert torch.allclose(tuned, shipped, atol=1e-3)
    assert ctqfm(*command).refused(1, "--overwrite")


def test_what_cannot_be_trained_on_is_refused(routine, tmp_path):
    with pytest.raises(InputError, match="only one"):
        train(TINY, series(tmp_path / "one"), tmp_path / "m")
    with pytest.raises(InputError, match="not a model"):
        train(TINY, routine, routine / "0_0", overwrite=True)


@pytest.mark.parametrize("shape", [(3, 16, 144), (2, 64, 24)])
def test_muons_steps_are_nearly_orthogonal(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonal(matrices).float() - left @ right, 2).max() < 0.4


def test_the_lesion_penalty_counts_bias_and_not_variance():
    rng, ones = np.random.default_rng(0), torch.ones(64)
    clean = torch.zeros(64, 1, 48, 48)
    lesions = random_lesions(clean, 20 + clean[..., :1, :1], 0.7 * ones, 0.2 * ones, 30, rng)
    noise = torch.from_numpy(rng.normal(size=(128, 1, 48, 48))).float()
    faded = -0.3 * lesions.shape.repeat(2, 1, 1, 1)
    bias = float(squared_bias(faded, lesions))
    assert abs(squared_bias(noise, lesions)) < 0.1 * bias
    assert float(squared_bias(faded + noise, lesions)) == pytest.approx(bias, rel=0.15)
