"""The interface of every step."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from ctqfm.devices import Arithmetic
from ctqfm.flow.model import Kind, Model, load_model
from ctqfm.formats import CT_IMAGES
from ctqfm.formats.format import Format, Writer
from ctqfm.formats.provenance import Derivation, digest_of
from ctqfm.series import Series
from ctqfm.slices import Slice
from ctqfm.units import Units

if TYPE_CHECKING:
    from ctqfm.posterior.fit import Fit

SET_BY_THE_RUN = ("seed", "arithmetic")
_ANYWHERE = Arithmetic()


class Result(NamedTuple):
    """What a step makes of one slice.

    Attributes:
        images: one for each derivation.
        sigma_hu: the source's noise, if the step had to estimate it.
        shortfall: why the step could not do its work and gave the slice back, if it did.
        fit: how well measured data fits its geometry.
        notes: what was found or assumed on the way, as where the axis of rotation lies.
    """

    images: Sequence[Tensor]
    sigma_hu: float | None = None
    shortfall: str | None = None
    fit: "Fit | None" = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Step(ABC):
    """A step's fields are its options, in a command and in a pipeline file alike.

    Attributes:
        suffix: what the default output's name ends with.
        is_slow: whether a lone slice is worth all the cores, though threads change its rounding.
    """

    suffix: ClassVar[str]
    is_slow: ClassVar[bool] = False
    seed: int = 0
    arithmetic: Arithmetic = _ANYWHERE

    @property
    def formats(self) -> tuple[Format, ...]:
        """What it reads."""
        return CT_IMAGES

    @property
    def reach(self) -> int:
        """How many neighbours it needs on each side of a slice."""
        return 0

    @property
    def model_digest(self) -> str | None:
        return None

    @abstractmethod
    def derivations(self, units: Units) -> tuple[Derivation, ...]:
        """One for each result that it makes from input in `units`. This checks the options."""

    @abstractmethod
    def apply(self, series: Series, index: int) -> Result: ...

    def writer(self, format: Format) -> Writer:
        """What writes its results for input in `format`."""
        return format

    def reason_to_skip(self, made_by_us: tuple[str, ...]) -> str | None:
        """Why it is not for an image that has been through these steps, if it is not."""
        return None

    def preview(self, image: Slice) -> Tensor:
        """What a report shows as the slice before the step."""
        return image.values

    def settings(self, units: Units | None = None) -> str:
        """A hash of all that decides its results from input in `units`, or from any input."""
        kinds = [units] if units else [format.units for format in self.formats]
        return digest_of(*(self.derivations(kind) for kind in kinds))

    @property
    def device(self) -> torch.device:
        return torch.device(self.arithmetic.device)

    @property
    def named_files(self) -> dict[str, Path]:
        """The options that name a model or a geometry."""
        options = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in options.items() if isinstance(value, Path)}

    def _load(self, model: Path | None, kind: Kind) -> Model:
        return replace(load_model(model, kind), arithmetic=self.arithmetic)

    def _label(self, action: str, *stated: str, **contents: str | None) -> str:
        """`action`, and then what tells these options from the defaults in a list of series.

        Args:
            stated: options that `action` states already.
            contents: for each option that names a file, a hash of what is in it.
        """
        words = [
            f"{field.name} {(contents.get(field.name) or _short(value))[:9]}"
            for field in fields(self)
            if field.name not in (*stated, "arithmetic")
            and (value := getattr(self, field.name)) != field.default
        ]
        label = f"{action} ({', '.join(words)})" if words else action
        # A series description has 64 characters, and the source's should show too.
        return label if len(label) <= 48 else f"{action} (options {digest_of(words)[:6]})"


def _short(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return text if len(text) <= 9 and not isinstance(value, Path) else digest_of(text)[:6]


def describe(settings: Any) -> str:
    """A dataclass's or a dictionary's given fields, as text short enough for a DICOM header."""
    parts = []
    for name, value in (settings if isinstance(settings, dict) else vars(settings)).items():
        if isinstance(value, tuple) and len(value) > 2:
            value = digest_of(value)
        if value is not None and value is not False:
            parts.append(
                f"{name} ({describe(value)})" if is_dataclass(value) else f"{name} {value}"
            )
    return ", ".join(parts)
