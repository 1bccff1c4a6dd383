"""What to do, apart from where: the series to select, and the steps to take them through."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from ctqfm.errors import InputError
from ctqfm.formats.source import Source
from ctqfm.steps.step import Step

Patterns = str | tuple[str, ...] | None
_SAME_MM = 0.01


@dataclass(frozen=True, kw_only=True)
class Selection:
    """An image must meet every key that is given, by any one of its patterns.

    Patterns ignore case and may hold `*` and `?`. A description need only contain one.
    """

    body_part: Patterns = None
    description: Patterns = None
    kernel: Patterns = None
    thickness_mm: float | tuple[float, float] | None = None

    def __post_init__(self) -> None:
        for key, value in vars(self).items():
            if value == ():
                raise InputError(f"{key}: the list is empty, so nothing would be selected")
        if self.thickness_mm is not None and not 0 <= self._thickness[0] <= self._thickness[1]:
            raise InputError("thickness_mm must be one number, or [thinnest, thickest]")

    @property
    def _thickness(self) -> tuple[float, float]:
        given = self.thickness_mm or 0
        return given if isinstance(given, tuple) else (given, given)

    def reason_to_skip(self, source: Source) -> str | None:
        for key, wanted in vars(self).items():
            if wanted is None:
                continue
            value = getattr(source, key, None)
            if value is None or value == "":
                return f"not selected (it states no {key})"
            if isinstance(value, str):
                matches = _matches(value, wanted, "*" if key == "description" else "")
            else:
                matches = self._thickness[0] - _SAME_MM <= value <= self._thickness[1] + _SAME_MM
            if not matches:
                return f"not selected (another {key})"
        return None


def _matches(text: str, patterns: str | tuple[str, ...], around: str) -> bool:
    values = [text.casefold(), *text.casefold().split("\\")]
    return any(
        fnmatchcase(value, around + pattern.strip().casefold().replace("[", "[[]") + around)
        for pattern in ((patterns,) if isinstance(patterns, str) else patterns)
        for value in values
    )


@dataclass(frozen=True)
class Stage:
    """One set of results.

    Attributes:
        name: its folder in the output, which is "" if the pipeline has no other stage.
        parent: the stage whose results it works on, or None for the input.
        windows: in which its results are scored against the input.
    """

    step: Step
    name: str = ""
    parent: int | None = None
    windows: tuple[str, ...] = ()


@dataclass(frozen=True)
class Pipeline:
    """A stage comes after its parent. A single command is a pipeline of one stage."""

    stages: tuple[Stage, ...]
    select: Selection = Selection()
    seed: int = 0
