"""The training loop. Every step's randomness follows from its number, so a run resumes exactly."""

import hashlib
import json
import math
import operator
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ctqfm.errors import InputError, UsageError
from ctqfm.flow import Model, load_model
from ctqfm.flow.model import Design, save_model
from ctqfm.flow.network import UNet
from ctqfm.training.bank import Bank, Batch
from ctqfm.training.cases import Case, find_cases, find_mr_cases, find_photo_cases, split_by_patient
from ctqfm.training.config import TrainingConfig
from ctqfm.training.examples import Examples
from ctqfm.training.loss import flow_loss
from ctqfm.training.optimiser import Optimiser
from ctqfm.version import VERSION

_WARM_UP_STEPS = 100
_VALIDATION_SLICES, _VALIDATION_BATCHES = 32, 16
_BANK, _STEP, _VALIDATION = range(3)


def train(
    config: TrainingConfig,
    data: str | Path,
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

    `init` is a model to start from. A run that stopped resumes from `output` + `.checkpoint`.
    `report` gets a line at the start and at each checkpoint.
    """
    output, device = Path(output), torch.device(device)
    start = None if init is None else load_model(init)
    if target and (config.clean_targets or config.has_white_noise):
        raise UsageError("paired data goes with neither clean_targets nor a prior")
    _check_output(output, overwrite, init)
    finders = {"prior-mr": find_mr_cases, "qfm-photo": find_photo_cases}
    if config.kind not in finders:
        cases = find_cases(Path(data), Path(target) if target else None)
    elif config.clean_targets:
        raise UsageError("clean_targets is for CT")
    else:
        cases = finders[config.kind](Path(data))
    training, held_out = split_by_patient(cases, config.validation_share, seed)
    design = config.network or (start.design if start else Design())
    notes = _notes(config, training, held_out, start, seed)
    notes["keeps_lesions"] = bool(config.lesions) and not (target or config.has_white_noise)
    checkpoint = output.with_name(f"{output.name}.checkpoint")
    resumed = _resumable(checkpoint, notes, overwrite)
    network = _first_network(design, resumed or start, seed).to(device)
    optimiser = Optimiser(network, config.weight_decay)
    if resumed:
        optimiser.restore(resumed.tensors)
    cleaner = start if start and start.kind == "qfm-ct" else None
    make = Examples(config, load_model(cleaner) if config.clean_targets else None)
    notes = resumed.notes if resumed else notes
    report(
        f"{len(training)} {'pairs' if target else 'images'} to train on and {len(held_out)} to "
        f"validate on, from step {notes['step']} of {config.steps}"
    )
    validation = _validation_batches(held_out, make, config, seed, device)

    bank, losses = None, []
    for step in range(notes["step"], config.steps):
        if bank is None or step % config.bank_steps == 0:
            bank = None  # frees the old bank before the new one is made
            rng = np.random.default_rng([seed, _BANK, step // config.bank_steps])
            bank = Bank(training, config.bank_slices, make, config, rng)
        loss = flow_loss(network, bank.batch(np.random.default_rng([seed, _STEP, step]), device))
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
            save_model(checkpoint, config.kind, design, network, notes, optimiser.tensors())
            report(f"step {step + 1}: " + ", ".join(f"{k} {v:.4f}" for k, v in scores.items()))
    save_model(output, config.kind, design, network, notes)
    checkpoint.unlink()
    return load_model(output)


def _first_network(design: Design, origin: Model | None, seed: int) -> UNet:
    """Blocks that `origin` lacks start as the identity, so a model can be deepened."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = design.build()
    if origin:
        old = origin.design
        if old.widths != design.widths or any(map(operator.gt, old.blocks, design.blocks)):
            raise UsageError("network may only add blocks to the model to start from")
        network.load_state_dict(origin.weights, strict=False)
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


def _notes(
    config: TrainingConfig,
    training: list[Case],
    held_out: list[Case],
    start: Model | None,
    seed: int,
) -> dict[str, Any]:
    """How the model was made. The data appears only as counts and one hash."""
    identities = [case.identity for case in training]
    recipe = {
        "config": asdict(config),
        "seed": seed,
        "init": start and start.digest,
        "data": hashlib.sha256(repr(identities).encode()).hexdigest(),
        "files": len(training),
        "patients": len({case.patient for case in training}),
        "validation_patients": len({case.patient for case in held_out}),
    }
    return {"recipe": json.loads(json.dumps(recipe)), "version": VERSION, "step": 0}


def _resumable(checkpoint: Path, notes: dict[str, Any], overwrite: bool) -> Model | None:
    if not checkpoint.exists():
        return None
    saved = load_model(checkpoint)
    if saved.notes.get("recipe") == notes["recipe"]:
        return saved
    if overwrite:
        return None
    raise InputError(
        f"{checkpoint} is from a run with other settings or data; use --overwrite to start again"
    )


def _validation_batches(
    cases: list[Case], make: Examples, config: TrainingConfig, seed: int, device: torch.device
) -> list[Batch]:
    if not cases:
        return []
    rng = np.random.default_rng([seed, _VALIDATION])
    bank = Bank(cases, min(_VALIDATION_SLICES, config.bank_slices), make, config, rng)
    return [bank.batch(rng, device) for _ in range(_VALIDATION_BATCHES)]


@torch.no_grad()
def _validate(network: UNet, batches: list[Batch]) -> float:
    """Without the penalties, so that 1 is doing nothing."""
    return float(np.mean([flow_loss(network, replace(b, lesions=None)).item() for b in batches]))
