"""The settings of a training run."""

from dataclasses import dataclass

from ctqfm.errors import UsageError, require_between
from ctqfm.flow.model import Design, Kind


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """The keys of a training YAML file. `docs/training.md` explains each."""

    kind: Kind = "qfm-ct"
    network: Design | None = None
    steps: int = 20_000
    batch: int = 12
    patch: int = 96
    learning_rate: float = 3e-3
    weight_decay: float = 0.02
    noise_hu: tuple[float, float] = (3.0, 200.0)
    lesions: int = 30
    clean_targets: bool = False
    generated_share: float = 0.0
    shared_noise: float = 0.25
    bank_slices: int = 512
    bank_steps: int = 10_000
    validation_share: float = 0.05
    validation_patients: tuple[str, ...] = ()
    checkpoint_steps: int = 1000

    @property
    def has_white_noise(self) -> bool:
        return self.kind != "qfm-ct"

    def __post_init__(self) -> None:
        for name in ("steps", "bank_steps", "checkpoint_steps"):
            require_between(name, getattr(self, name), 1)
        require_between("batch", self.batch, 1, 1024)
        require_between("patch", self.patch, 16, 512)
        require_between("learning_rate", self.learning_rate, 0, 1, open_low=True)
        require_between("weight_decay", self.weight_decay, 0, 1)
        require_between("noise_hu's low end", self.noise_hu[0], 1, 1000)
        require_between("noise_hu's high end", self.noise_hu[1], self.noise_hu[0], 1000)
        require_between("lesions", self.lesions, 0, 1000)
        require_between("generated_share", self.generated_share, 0, 0.9)
        if self.generated_share and self.kind != "prior-ct":
            raise UsageError("generated_share is for the kind prior-ct")
        require_between("shared_noise", self.shared_noise, 0, 0.9)
        require_between("bank_slices", self.bank_slices, 1, 20_000)
        require_between("validation_share", self.validation_share, 0, 0.5)
