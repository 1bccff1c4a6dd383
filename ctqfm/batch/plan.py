"""A pipeline made ready to run: its steps are built, and each result has a place."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ctqfm.batch.pipeline import Pipeline, Stage
from ctqfm.errors import UsageError
from ctqfm.io.files import VOLUME_SUFFIXES, File, has_suffix, split_name
from ctqfm.io.volumes import data_files
from ctqfm.steps.step import Step


@dataclass(frozen=True)
class Destination:
    """A folder that mirrors the input, or the one file that a single input file goes to."""

    path: Path
    is_folder: bool

    @classmethod
    def choose(cls, source: Path, output: str | Path | None, suffix: str) -> "Destination":
        if output is None:
            return cls(source, source.is_dir()).beside(suffix)
        if Path(output).is_dir() or str(output).endswith(("/", os.sep)):
            return cls(Path(output), True)
        is_volume = has_suffix(source, VOLUME_SUFFIXES) and not source.is_dir()
        if has_suffix(output, VOLUME_SUFFIXES) and not is_volume and source.exists():
            raise UsageError(f"only a volume can be written as {output}: DICOM stays DICOM")
        return cls(Path(output), source.is_dir())

    def beside(self, suffix: str) -> "Destination":
        path = self.path.resolve() if self.path.name in ("", "..") else self.path
        stem, extension = (path.name, "") if self.is_folder else split_name(path)
        return Destination(path.parent / f"{stem}_{suffix}{extension}", self.is_folder)

    def of(self, file: File) -> Path:
        return self.path / file.name if self.is_folder else self.path


@dataclass(frozen=True)
class Node:
    """A stage, with a destination for each derivation of its step."""

    stage: Stage
    step: Step
    destinations: tuple[Destination, ...]

    def outputs(self, file: File) -> list[list[Path]]:
        """For each derivation, the files that are written, the main one first."""
        return [self.step.targets(file, each.of(file)) for each in self.destinations]

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides its pixels. It names no file."""
        return {
            "descriptions": [derivation.description for derivation in self.step.derivations],
            "arrays": self.step.conversion.settings if self.step.conversion else None,
            "model": self.step.model,
        }


@dataclass(frozen=True)
class Plan:
    pipeline: Pipeline
    output: Destination
    device: torch.device
    nodes: tuple[Node, ...]

    @classmethod
    def of(
        cls, pipeline: Pipeline, source: Path, output: str | Path | None, device: torch.device
    ) -> "Plan":
        """A step's second result, the standard deviation, goes beside its first."""
        steps = [stage.recipe.build(pipeline.seed, device) for stage in pipeline.stages]
        top = Destination.choose(source, output, steps[0].suffix)
        nodes = []
        for stage, step in zip(pipeline.stages, steps, strict=True):
            first = Destination(top.path / stage.name, True) if stage.name else top
            nodes.append(Node(stage, step, (first, first.beside("std"))[: len(step.derivations)]))
        return cls(pipeline, top, device, tuple(nodes))

    @property
    def settings(self) -> dict[str, dict[str, Any]]:
        return {node.stage.name: node.settings for node in self.nodes}

    @property
    def verb(self) -> str:
        suffix = self.nodes[0].step.suffix
        return suffix if len(self.nodes) == 1 and suffix.endswith("ed") else "processed"

    @property
    def suffixes(self) -> tuple[str, ...]:
        """Of the files to read besides DICOM. Only images can go on to a second step."""
        goes_on = any(stage.parent is not None or stage.windows for stage in self.pipeline.stages)
        return VOLUME_SUFFIXES if goes_on else self.nodes[0].step.suffixes

    @property
    def named_files(self) -> list[Path]:
        """The model and geometry files that the recipes read."""
        values = [value for node in self.nodes for value in vars(node.stage.recipe).values()]
        return [value for value in values if isinstance(value, Path)]

    def sources(self, file: File) -> list[Path]:
        """The files that are read for one input."""
        conversion = self.nodes[0].step.converts(file)
        companions = conversion.companions(file.path) if conversion else []
        return [file.path, *data_files(file.path), *companions]

    def places(self, file: File) -> list[Path]:
        """The folders of results, or a single input file's results."""
        if self.output.is_folder:
            return [each.path for node in self.nodes for each in node.destinations]
        return [paths[0] for paths in self.nodes[0].outputs(file)]

    def targets(self, file: File) -> list[Path]:
        return [path for node in self.nodes for paths in node.outputs(file) for path in paths]
