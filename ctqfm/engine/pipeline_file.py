"""Pipelines as YAML. All of a file is checked before any work, and errors name the key."""

import itertools
import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ctqfm.defaults import DEFAULT_WINDOW, MAX_SEED
from ctqfm.engine.pipeline import Pipeline, Selection, Stage
from ctqfm.errors import UsageError, naming
from ctqfm.io.settings_file import read_mapping, validated
from ctqfm.quality import Window
from ctqfm.steps.ct import ReconstructCt
from ctqfm.steps.denoising import Denoise
from ctqfm.steps.simulating import Simulate
from ctqfm.steps.step import SET_BY_THE_RUN

MAX_STAGES = 256
_STEPS: dict[str, Any] = {"simulate": Simulate, "denoise": Denoise, "reconstruct": ReconstructCt}


@dataclass(frozen=True, kw_only=True)
class _Content:
    steps: list[Any]
    select: Any = None
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class _Evaluate:
    window: str = DEFAULT_WINDOW


def read_pipeline(path: str | Path) -> Pipeline:
    """Each step works on the results of the one before. A list of values gives a stage each."""
    with naming(path):
        content = validated(read_mapping(Path(path)), _Content)
        if not 0 <= content.seed <= MAX_SEED:
            raise UsageError(f"seed: must be 0 to {MAX_SEED}")
        with naming("select"):
            select = _selection(content.select)
        stages: list[Stage] = []
        parents: list[int | None] = [None]
        for number, step in enumerate(content.steps, 1):
            with naming(f"steps: step {number}"):
                kind, options = _kind_and_options(step)
            with naming(f"steps: step {number}: {kind}"):
                if kind == "evaluate":
                    stages = _scored(stages, options)
                else:
                    new = _stages(kind, options, stages, parents, Path(path).parent)
                    parents = list(range(len(stages), len(stages) + len(new)))
                    stages += new
        if not stages:
            raise UsageError("steps: the list is empty")
    only = [replace(stages[0], name="")]
    return Pipeline(tuple(stages if len(stages) > 1 else only), select, content.seed)


def _selection(content: object) -> Selection:
    """A key with no value is refused: ignoring it would select more than was meant."""
    for key, value in _mapping(content).items():
        if value is None:
            raise UsageError(f"{key}: the value is missing")
    return validated(_mapping(content), Selection)


def _mapping(content: object) -> dict[str, Any]:
    if content is not None and not isinstance(content, dict):
        raise UsageError("expected lines of the form 'key: value'")
    return content or {}


def _kind_and_options(step: object) -> tuple[str, object]:
    items = [(step, None)] if isinstance(step, str) else list(_mapping(step).items())
    if len(items) != 1:
        keys = ", ".join(key for key, _ in items) or "none"
        raise UsageError(f"a step has one name, with its options indented under it; found {keys}")
    if items[0][0] not in (*_STEPS, "evaluate"):
        raise UsageError(f"{items[0][0]}: unknown step; use {', '.join(_STEPS)} or evaluate")
    return items[0]


def _variants(content: object, room: int) -> list[tuple[dict[str, Any], list[str]]]:
    """Each combination of the listed values, with the keys that tell it from the others."""
    lists = {k: v if isinstance(v, list) else [v] for k, v in _mapping(content).items()}
    for key, values in lists.items():
        if not values or not all(value is None or isinstance(value, str) for value in values):
            raise UsageError(f"{key}: expected a value, or a list of values")
    if math.prod(map(len, lists.values())) > room:
        raise UsageError(f"the pipeline would make more than {MAX_STAGES} sets of results")
    varied = [key for key, values in lists.items() if len(values) > 1]
    return [
        (dict(zip(lists, row, strict=True)), varied) for row in itertools.product(*lists.values())
    ]


def _stages(
    kind: str, content: object, earlier: list[Stage], parents: list[int | None], folder: Path
) -> list[Stage]:
    stages = []
    for options, varied in _variants(content, (MAX_STAGES - len(earlier)) // len(parents)):
        for key in options.keys() & SET_BY_THE_RUN:
            raise UsageError(f"{key}: unknown key")
        step = validated(options, _STEPS[kind])
        step = replace(step, **{k: folder / v.expanduser() for k, v in step.named_files.items()})
        step.settings()
        label = "_".join([step.suffix, *(f"{key}-{_label(getattr(step, key))}" for key in varied)])
        for parent in parents:
            before = None if parent is None else earlier[parent].step.derivations("HU")[0].step
            if before and (reason := step.reason_to_skip((before,))):
                raise UsageError(f"the results of the step before are {reason}")
            name = label if parent is None else f"{earlier[parent].name}_{label}"
            if len(name) > 200:
                raise UsageError("the results' folder would have a name of over 200 characters")
            stages.append(Stage(step, name, parent))
    if len({stage.name.casefold() for stage in stages}) < len(stages):
        raise UsageError(f"{', '.join(varied)}: a value is listed twice")
    return stages


def _label(value: object) -> str:
    text = f"{value:g}" if isinstance(value, float) else getattr(value, "stem", str(value))
    return re.sub(r"[^A-Za-z0-9.+-]", "-", text)


def _scored(stages: list[Stage], content: object) -> list[Stage]:
    if not stages:
        raise UsageError("there are no results to score yet; put another step first")
    windows = [validated(row, _Evaluate).window for row, _ in _variants(content, MAX_STAGES)]
    for window in windows:
        Window.named(window)
    return [replace(s, windows=tuple(dict.fromkeys([*s.windows, *windows]))) for s in stages]
