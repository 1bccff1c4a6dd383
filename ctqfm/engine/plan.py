"""A pipeline made ready to run: its arithmetic is fixed, and each result has a place."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from ctqfm.devices import Arithmetic
from ctqfm.engine.pipeline import Pipeline, Stage
from ctqfm.formats import CT_IMAGES
from ctqfm.formats.format import Format
from ctqfm.formats.source import Source, split_name


@dataclass(frozen=True)
class Plan:
    """`output` is a folder that mirrors the input, or else the result of a single input file."""

    stages: tuple[Stage, ...]
    output: Path
    is_folder: bool

    @classmethod
    def of(
        cls, pipeline: Pipeline, source: Path, output: str | Path | None, arithmetic: Arithmetic
    ) -> "Plan":
        stages = tuple(
            replace(stage, step=replace(stage.step, seed=pipeline.seed, arithmetic=arithmetic))
            for stage in pipeline.stages
        )
        for stage in stages:
            stage.step.settings()  # bad options are refused before any file is read
        if output is None:
            return cls(
                stages, _beside(source, source.is_dir(), stages[0].step.suffix), source.is_dir()
            )
        is_folder = source.is_dir() or Path(output).is_dir() or str(output).endswith(("/", os.sep))
        return cls(stages, Path(output), is_folder)

    @property
    def folder(self) -> Path | None:
        return self.output if self.is_folder else None

    @property
    def verb(self) -> str:
        suffix = self.stages[0].step.suffix
        return suffix if len(self.stages) == 1 and suffix.endswith("ed") else "processed"

    @property
    def formats(self) -> tuple[Format, ...]:
        """Only images can go on to a second step, or be scored."""
        goes_on = any(stage.parent is not None or stage.windows for stage in self.stages)
        return CT_IMAGES if goes_on else self.stages[0].step.formats

    def places(self, stage: Stage) -> list[Path]:
        """A folder or file for each derivation. The standard deviation goes beside the mean."""
        first = self.output / stage.name
        count = len(stage.step.derivations(stage.step.formats[0].units))
        return [first, spread_beside(first, self.is_folder)][:count]

    def outputs(self, stage: Stage, places: list[Path], source: Source) -> list[list[Path]]:
        """For each of the stage's `places`, the files that are written, the main one first."""
        writer = stage.step.writer(source.format)
        return [writer.outputs(source, p / source.name if self.is_folder else p) for p in places]

    def input_of(self, stage: Stage, source: Source) -> Source:
        """What the stage works on: the source itself, or the parent stage's result for it."""
        if stage.parent is None:
            return source
        return source.result_at(self.output / self.stages[stage.parent].name, source.name)


def spread_beside(mean: Path, is_folder: bool) -> Path:
    """Where the standard deviation of a file or folder of results goes."""
    return _beside(mean, is_folder, "std")


def _beside(path: Path, is_folder: bool, suffix: str) -> Path:
    path = path.resolve() if path.name in ("", "..") else path
    stem, extension = (path.name, "") if is_folder else split_name(path)
    return path.parent / f"{stem}_{suffix}{extension}"
