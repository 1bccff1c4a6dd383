"""A method's settings, and the tuned values that fill in what the user leaves out."""

from dataclasses import dataclass, fields, replace

from ctqfm.defaults import SAMPLERS
from ctqfm.errors import UsageError, require_between
from ctqfm.posterior.sampler import Beta

MAX_SAMPLES = 1000
MAX_STEPS = 10_000


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """Everything that a sampler needs. Noise levels are in the prior's units.

    Attributes:
        steps: evaluations of the network, at levels that fall geometrically.
        iterations: of conjugate gradients in each Kalman solve that has no closed form.
        weight: the step size of PnP-Flow, DPS, ΠGDM, OT-ODE and D-Flow, and DiffPIR's 1 / lambda.
    """

    beta: Beta = 0.0
    kappa: float = 1.0
    steps: int = 100
    sigma_start: float = 1.0
    sigma_end: float = 0.01
    iterations: int = 10
    weight: float = 1.0


@dataclass(frozen=True)
class Method:
    """A method by name. A setting left as None takes its tuned value; see `Tuning`.

    Attributes:
        beta: in [-1, 1], or "diffusion" for the schedule beta*.
        weight: for `tv`, that of the penalty.
        samples: with more than one, the result is their mean and has a standard deviation.
    """

    name: str = "beta-flow"
    beta: Beta | None = None
    kappa: float | None = None
    steps: int | None = None
    samples: int = 1
    sigma_start: float | None = None
    sigma_end: float | None = None
    iterations: int | None = None
    weight: float | None = None

    def __post_init__(self) -> None:
        if self.name != "beta-flow" and (self.beta, self.kappa) != (None, None):
            raise UsageError(f"beta and kappa belong to beta-flow, not {self.name}")
        if isinstance(self.beta, str) and self.beta != "diffusion":
            raise UsageError(f"beta must be in [-1, 1] or 'diffusion', not {self.beta!r}")
        if isinstance(self.beta, int | float):
            require_between("beta", self.beta, -1, 1)
        require_between("kappa", self.kappa or 0, 0, 1e6)
        require_between("samples", self.samples, 1, MAX_SAMPLES)
        for name in ("steps", "iterations", "sigma_start", "sigma_end", "weight"):
            if (value := getattr(self, name)) is not None:
                require_between(name, value, 0, MAX_STEPS, open_low=True)

    def require_in(self, names: tuple[str, ...]) -> None:
        if self.name not in names:
            raise UsageError(f"the method must be one of {', '.join(names)}, not {self.name!r}")
        if self.samples > 1 and self.name not in SAMPLERS:
            raise UsageError(f"{self.name} has one answer, so it cannot give several samples")

    def over(self, tuned: Tuning) -> Tuning:
        given = {field.name: getattr(self, field.name) for field in fields(Tuning)}
        result = replace(tuned, **{k: value for k, value in given.items() if value is not None})
        if result.sigma_end > result.sigma_start:
            raise UsageError("sigma_end must not be above sigma_start")
        return result
