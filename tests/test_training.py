import dataclasses
import itertools
from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch
from scans import ct, rms, save, series, small_scan
from scipy.ndimage import binary_fill_holes

from ctqfm import InputError, denoise, load_model, reduce_dose
from ctqfm.flow.model import Design
from ctqfm.simulation.objects import random_object
from ctqfm.training import TrainingConfig, train
from ctqfm.training.bank import Bank
from ctqfm.training.cases import draw_cases, find_cases, split_by_patient
from ctqfm.training.examples import Examples
from ctqfm.training.lesions import in_cells, random_lesions
from ctqfm.training.loss import lost_contrast
from ctqfm.training.optimiser import orthogonal

TINY = TrainingConfig(
    network=Design((16, 16), (1, 1), neighbours=1),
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


@pytest.mark.parametrize(
    ("lesions", "eight_bit", "loss"), [(0, False, 0.7), (30, False, 0.9), (0, True, 0.7)]
)
def test_training_from_nothing_learns_to_denoise(routine, tmp_path, lesions, eight_bit, loss):
    config = dataclasses.replace(
        TINY, steps=500, bank_steps=500, checkpoint_steps=500, learning_rate=0.01, lesions=lesions
    )
    config = dataclasses.replace(
        config, network=dataclasses.replace(TINY.network, eight_bit=eight_bit)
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
    cases = find_cases([routine], None, "qfm-ct", 0)
    for seed in range(5):
        training, held_out = split_by_patient(cases, 0.3, (), seed)
        assert len({case.patient for case in held_out}) == 2
        assert not {case.patient for case in training} & {case.patient for case in held_out}
    drawn = draw_cases(cases, 700, np.random.default_rng(0))
    assert sum(case.patient == "SECRET0" for case in drawn) == pytest.approx(400, abs=2)


def pairs(tmp_path):
    for patient, index in itertools.product("AB", range(3)):
        full, name = small_scan(ord(patient) + 9 * index), f"{patient}{index}"
        save(ct(full, index, patient), tmp_path / "full" / f"{name}_FD")
        save(ct(reduce_dose(full, 0.8, 0.25), index, patient), tmp_path / "low" / f"{name}_QD")
    return tmp_path / "low", tmp_path / "full"


def test_a_pair_teaches_the_whole_noise_of_the_low_dose(tmp_path):
    low, full = pairs(tmp_path)
    case = find_cases([low], full, "qfm-ct", 0)[0]
    clean, noise, _ = Examples("qfm-ct", 0, 0.25, None)((case, 1, 0))[0].planes[:, 25:70, 25:70]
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


def test_the_lesion_penalty_grows_with_fading_and_with_exaggeration():
    rng, ones, clean = np.random.default_rng(0), torch.ones(64), torch.zeros(64, 1, 96, 96)
    depths = torch.tensor([-1.0, 1]).expand(64, 2)
    lesions = random_lesions(clean, 20 + clean, 0.7 * ones, 0.2 * ones, depths, ones, rng)
    own, beside = lesions.drawn(96)
    added = in_cells(own, lesions.offset)
    assert torch.equal(added, lesions.shape * lesions.contrast_hu)
    assert lost_contrast(0 * added, lesions) == 0 < lost_contrast(0.1 * added, lesions)
    assert 0 < lost_contrast(-0.3 * added, lesions) < lost_contrast(-0.6 * added, lesions)
    # Some lie in one slice only, and some go on into the next.
    goes_on = in_cells(beside[:, :1], lesions.offset).abs().amax((2, 3)) > 0
    assert 0.4 < goes_on[added.abs().amax((2, 3)) > 0].float().mean() < 0.9


def test_neighbours_in_a_batch_share_the_noise_that_the_network_is_told_of(tmp_path):
    for index in range(9):
        save(ct(np.zeros((96, 96)), index), tmp_path / str(index))
    config, rng = dataclasses.replace(TINY, batch=40, patch=64, lesions=0), np.random.default_rng(0)
    cases = find_cases([tmp_path], None, "qfm-ct", 3)
    batch = Bank(cases, 8, Examples("qfm-ct", 3, 0, None), config, rng).batch(rng)
    own, around = (batch.noisy - batch.clean)[:, 0], batch.neighbours
    shared = 1 - around.differences[:, 0].var((1, 2)) / own.var((1, 2)) / 2
    assert around.present[:, 0].sum() > 20
    assert (shared - around.correlation)[around.present[:, 0]].abs().median() < 0.08


def test_swapped_or_equal_pairs_are_refused(tmp_path):
    low, full = pairs(tmp_path)
    for data, target, cause in ((full, low, "swapped"), (low, low, "the same")):
        with pytest.raises(InputError, match=cause):
            train(TINY, data, tmp_path / "m", target=target)


def test_a_run_that_does_harm_says_so_with_both_losses(routine, tmp_path):
    config, lines = dataclasses.replace(TINY, network=None, steps=4, learning_rate=0.3), []
    notes = train(config, routine, tmp_path / "m", init=load_model(), report=lines.append).notes
    assert "worse than" in lines[-1]
    assert all(
        f"{notes[key]:.4f}" in lines[-1] for key in ("first_validation_loss", "validation_loss")
    )


def test_volumes_are_trained_on_and_the_validation_patients_can_be_named(routine, tmp_path):
    hu = np.stack([small_scan(seed, sigma_hu=5) for seed in range(5)]).T.astype(np.int16)
    for name, values in (("sub-01_ct", hu), ("sub-02_ct", hu[..., :3]), ("sub-02_mask", hu > 0)):
        image = nibabel.Nifti1Image(values.astype(np.int16), np.diag([0.8, 0.8, 1, 1]))
        nibabel.save(image, routine / f"{name}.nii.gz")
    config, lines = dataclasses.replace(TINY, validation_patients=("sub-02", "SECRET1")), []
    train(config, routine, tmp_path / "m", report=lines.append)
    assert lines[0].startswith("23 images to train on and 4 to validate on")
    assert b"SECRET" not in (tmp_path / "m").read_bytes()
    with pytest.raises(InputError, match="has no nobody"):
        train(dataclasses.replace(TINY, validation_patients=("nobody",)), routine, tmp_path / "n")


def test_generated_objects_are_solids_in_air_and_only_for_the_ct_prior():
    images = [random_object(np.random.default_rng(seed)) for seed in range(12)]
    assert all(hu.min() == pytest.approx(-1000, abs=0.1) == hu[0, 0] for hu in images)
    assert all(-500 < np.median(hu[hu > -900]) < 800 for hu in images)
    assert sum((binary_fill_holes(hu > -800) & (hu < -950)).any() for hu in images) > 6
    with pytest.raises(InputError, match="prior-ct"):
        TrainingConfig(generated_share=0.2)
