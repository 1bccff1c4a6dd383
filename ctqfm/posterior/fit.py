"""The check of fit: how well an image made from some measurements predicts the others."""

from dataclasses import dataclass

from torch import Tensor

from ctqfm.errors import InputError


@dataclass(frozen=True)
class Fit:
    """Each figure is a root mean square, as a share of that of the measurements held back.

    Attributes:
        misfit: of their difference from what was predicted for them.
        noise: what their noise alone would leave.
        held_back: which they were, as in "8 of 60 views".
        problem: the likely cause, if the data plainly contradicts its geometry.
    """

    misfit: float
    noise: float
    held_back: str
    problem: str | None = None

    def __str__(self) -> str:
        return (
            f"{self.held_back}, held back, are predicted to within {self.misfit:.1%} "
            f"(noise: {self.noise:.1%})"
        )

    def require(self) -> None:
        """Raise if the data plainly contradicts its geometry."""
        if self.problem:
            raise InputError(
                f"the data does not fit: {self.problem}; {self}. "
                "To reconstruct it as it is, use --ignore-fit"
            )


def relative_rms(part: Tensor, whole: Tensor) -> float:
    """The norm of `part` over that of `whole`, or 0 if `whole` is empty or zero."""
    size = float(whole.norm())
    return float(part.norm()) / size if size else 0.0
