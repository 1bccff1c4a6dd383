"""The training loop. Every step's randomness follows from its number, so a run resumes exactly."""

import hashlib
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ctqfm.devices import plain_torch
from ctqfm.errors import InputError, UsageError
from ctqfm.flow import Model, load_model
from ctqfm.flow.model import Design, save_model
from ctqfm.flow.network import UNet
from ctqfm.series import MAX_NEIGHBOURS
from ctqfm.training.bank import Bank, Batch
from ctqfm.training.cases import Case, find_cases, split_by_patient
from ctqfm.training.config import TrainingConfig
from ctqfm.training.examples import Examples
from ctqfm.training.loss import flow_loss
from ctqfm.training.optimiser import Optimiser
from ctqfm.version import VERSION

Paths = str | Path | Sequence[str | Path]
_WARM_UP_STEPS = 100
_VALIDATION_SLICES, _VALIDATION_BATCHES = 32, 16
_BANK, _STEP, _VALIDATION = range(3)
_CLEANER = "cleaner."


@plain_torch()
def train(
    config: TrainingConfig,
    data: Paths,
    output: str | Path,
    *,
    target: str | Path | None = None,
    init: Model | str | Path | None = None,
    seed: int = 0,
    device: torch.device | str = "cpu",
    overwrite: bool = False,
    report: Callable[[str], None] = lambda message: None,
) -> Model:
    """Train on the routine-dose CT in `data`, or on its low doses against those in `target`.

    `data` is one folder or several. `init` is a model to start from. A run that stopped resumes
    from `output` + `.checkpoint`. `report` gets a line at the start and at each checkpoint.
    """
    output, device = Path(output), torch.device(device)
    start = None if init is None else load_model(init)
    if target and (config.clean_targets or config.has_white_noise):
        raise UsageError("paired data goes with neither clean_targets nor a prior")
    _check_output(output, overwrite, init)
    checkpoint = output.with_name(f"{output.name}.checkpoint")
    saved, recipe = (
        load_model(checkpoint) if checkpoint.exists() else None,
        _recipe(config, start, seed),
    )
    # A run goes on with the network that it began with, though the default may have changed.
    goes_on = saved and recipe.items() <= saved.notes.get("recipe", {}).items()
    design = saved.design if saved and goes_on else _design(config, start)
    folders = [Path(data)] if isinstance(data, str | Path) else [*map(Path, data)]
    cases = find_cases(folders, Path(target) if target else None, config.kind, design.neighbours)
    training, held_out = split_by_patient(
        cases, config.validation_share, config.validation_patients, seed
    )
    notes = _notes(config, recipe, training, held_out)
    resumed = saved if saved and saved.notes.get("recipe") == notes["recipe"] else None
    if saved and not (resumed or overwrite):
        raise InputError(
            f"{checkpoint} is from a run with other settings or data; "
            "use --overwrite to start again"
        )
    network = _first_network(design, resumed or start, seed).to(device)
    optimiser = Optimiser(network, config.weight_decay)
    if resumed:
        optimiser.restore(resumed.tensors)
        notes = resumed.notes
    first_cleaner = start if start and start.kind == "qfm-ct" else None
    cleaner = load_model(first_cleaner) if config.clean_targets else None
    make = Examples(config.kind, design.neighbours, config.shared_noise, cleaner)
    report(
        f"{sum(map(len, training))} {'pairs' if target else 'images'} to train on and "
        f"{sum(map(len, held_out))} to validate on, from step {notes['step']} of {config.steps}"
    )
    validation = _validation_batches(held_out, make, config, seed, device)
    if validation and not resumed:
        # Against the model as it was given: dropping a block may have spoilt the network's copy.
        like_start = start and start.kind == config.kind and start.design != design
        first = _first_network(start.design, start, seed) if start and like_start else network
        notes["first_validation_loss"] = _validate(first.to(device), validation)

    bank, losses = None, []
    snapshot = _part(resumed.tensors, _CLEANER) if resumed else {}
    for step in range(notes["step"], config.steps):
        if bank is None or step % config.bank_steps == 0:
            bank = None  # frees the old bank before the new one is made
            # A denoiser's later targets are cleaned by itself, as it stood when their bank began.
            if step and step % config.bank_steps == 0 and cleaner and config.kind == "qfm-ct":
                snapshot = {k: v.cpu().clone() for k, v in network.state_dict().items()}
            if snapshot:
                make = replace(make, cleaner=Model.of(config.kind, design, snapshot, notes))
            rng = np.random.default_rng([seed, _BANK, step // config.bank_steps])
            bank = Bank(training, config.bank_slices, make, config, rng)
        loss = flow_loss(network, bank.batch(np.random.default_rng([seed, _STEP, step])).to(device))
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            raise InputError(f"the loss is not finite at step {step + 1}; lower learning_rate")
        warm_up = min((step + 1) / _WARM_UP_STEPS, 1)
        optimiser.step(loss, config.learning_rate * warm_up * (1 - step / config.steps))
        if (step + 1) % config.checkpoint_steps == 0 or step + 1 == config.steps:
            scores = {"loss": float(np.mean(losses))}
            if validation:
                scores["validation_loss"] = _validate(network, validation)
            losses.clear()
            notes = {**notes, **scores, "step": step + 1}
            extra = optimiser.tensors() | {_CLEANER + k: v for k, v in snapshot.items()}
            save_model(checkpoint, config.kind, design, network, notes, extra)
            report(f"step {step + 1}: " + ", ".join(f"{k} {v:.4f}" for k, v in scores.items()))
    save_model(output, config.kind, design, network, notes)
    checkpoint.unlink()
    if verdict := _verdict(notes):
        report(verdict)
    return load_model(output)


def _verdict(notes: dict[str, Any]) -> str | None:
    """What to tell the user if the run did harm, or if that cannot be known."""
    last, first = notes.get("validation_loss"), notes.get("first_validation_loss")
    if last is None:
        return "no patient was held out, so it is not known whether the model has improved"
    if last >= 1:
        began = "" if first is None else f", and began at {first:.4f}"
        return (
            f"warning: the model is worse than doing nothing: its validation loss is {last:.4f}, "
            f"where doing nothing gives 1{began}"
        )
    if first is not None and last > first:
        return (
            f"warning: the model is worse than it began: its validation loss rose from "
            f"{first:.4f} to {last:.4f}"
        )
    return None


def _part(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


def _design(config: TrainingConfig, start: Model | None) -> Design:
    """Only the CT denoiser has 8 bits or neighbours. A new one has neighbours by default."""
    design = config.network or (start.design if start else Design(neighbours=MAX_NEIGHBOURS))
    return replace(design, neighbours=0, eight_bit=False) if config.has_white_noise else design


def _first_network(design: Design, origin: Model | None, seed: int) -> UNet:
    """Blocks and inputs that `origin` lacks start as doing nothing, so a model can be extended."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = design.build()
    if origin:
        if origin.design.widths != design.widths:
            raise UsageError("network must have the widths of the model to start from")
        weights, head = origin.weights, torch.zeros_like(network.head.weight)
        shared = min(head.shape[1], weights["head.weight"].shape[1])
        head[:, :shared] = weights["head.weight"][:, :shared]
        if origin.design.neighbours != design.neighbours:
            weights = {k: v for k, v in weights.items() if not k.startswith("gate.")}
        network.load_state_dict(weights | {"head.weight": head}, strict=False)
    return network


def _check_output(output: Path, overwrite: bool, init: Model | str | Path | None) -> None:
    if not output.exists():
        return
    if isinstance(init, str | Path) and output.samefile(init):
        raise UsageError(f"the output {output} would overwrite the model to start from")
    if not overwrite:
        raise InputError(f"{output} exists; use --overwrite to replace it")
    try:
        load_model(output)
    except InputError as error:
        raise UsageError(f"{output} is not a model, so it will not be overwritten") from error


def _recipe(config: TrainingConfig, start: Model | None, seed: int) -> dict[str, Any]:
    """The settings as JSON gives them back. Patients' names stay out.

    So do the keys that are 0 unless they are used, or older checkpoints would not resume.
    """
    settings = {k: v for k, v in asdict(config).items() if k != "validation_patients"}
    if not config.generated_share:
        del settings["generated_share"]
    for key in ("neighbours", "eight_bit"):
        if config.network and not settings["network"][key]:
            del settings["network"][key]
    return json.loads(
        json.dumps({"config": settings, "seed": seed, "init": start and start.digest})
    )


def _notes(
    config: TrainingConfig, recipe: dict[str, Any], training: list[Case], held_out: list[Case]
) -> dict[str, Any]:
    """How the model was made. Patients and files appear only as counts and one hash."""
    identities = [identity for case in training for identity in case.identities]
    data = {
        "data": hashlib.sha256(repr(identities).encode()).hexdigest(),
        "files": len(identities),
        "patients": len({case.patient for case in training}),
        "validation_patients": len({case.patient for case in held_out}),
    }
    keeps_lesions = bool(config.lesions) and not config.has_white_noise
    return {"recipe": recipe | data, "version": VERSION, "step": 0, "keeps_lesions": keeps_lesions}


def _validation_batches(
    cases: list[Case], make: Examples, config: TrainingConfig, seed: int, device: torch.device
) -> list[Batch]:
    if not cases:
        return []
    rng = np.random.default_rng([seed, _VALIDATION])
    bank = Bank(cases, min(_VALIDATION_SLICES, config.bank_slices), make, config, rng)
    return [bank.batch(rng).to(device) for _ in range(_VALIDATION_BATCHES)]


@torch.no_grad()
def _validate(network: UNet, batches: list[Batch]) -> float:
    """Without the penalties, so that 1 is doing nothing."""
    return float(np.mean([flow_loss(network, replace(b, lesions=None)).item() for b in batches]))
