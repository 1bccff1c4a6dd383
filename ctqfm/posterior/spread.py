"""From the samples' spread to an interval that covers the truth as often as it claims."""

from torch import Tensor

from ctqfm.filters import gaussian

FACTORS = {"ct": 5.2, "mr": 5.4, "mr-coils": 4.6}  # from benchmarks/intervals.py
NOT_CALIBRATED = (
    "the standard deviation is the samples' own: "
    "it is calibrated only for the default method, settings and prior"
)
_OBJECT = 0.1  # in the prior's units


def calibrated_std(mean: Tensor, std: Tensor, samples: int, modality: str) -> Tensor:
    """sqrt((factor^2 + 1 / samples) v), for a mean and a spread in the prior's units.

    Samples agree on detail that the prior never draws, so within the object v is half the local
    variance and half the object's mean variance. Averaging over a few pixels steadies a variance
    from few samples, and 1 / samples is the error of their mean.
    """
    local, inside = (
        gaussian(x, (2.0, 2.0)) for x in (std.square(), (mean.abs() > _OBJECT).float())
    )
    overall = (local * inside).sum() / inside.sum().clamp(min=1)
    variance = local + inside * (overall - local) / 2
    return ((FACTORS[modality] ** 2 + 1 / samples) * variance).sqrt()
