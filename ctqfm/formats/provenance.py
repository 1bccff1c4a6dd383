"""What a result says of its own origin."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

from ctqfm.version import VERSION

MANUFACTURER = "ctqfm"


def digest_of(*parts: object) -> str:
    """An 80-bit hash of the arguments' `repr`."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]


class Fingerprint(NamedTuple):
    """Hashes of all that decides a result.

    Attributes:
        settings: the step and its options, the model, seed, release, device and precision.
        source: the input file's header and pixels.
        context: the neighbouring files and their spacing.
    """

    settings: str
    source: str
    context: str

    def __str__(self) -> str:
        return ".".join(self)

    @classmethod
    def parse(cls, text: str) -> "Fingerprint | None":
        """From the last word of a note."""
        parts = text.rpartition(" ")[2].split(".")
        return cls(*parts) if len(parts) == 3 and all(parts) else None


@dataclass(frozen=True)
class Derivation:
    """What a step does to an image.

    Attributes:
        step: the command, such as `denoise`.
        label: what the series description begins with.
        settings: the method and everything else that decides the pixels.
        code: the value and meaning of the nearest derivation code in DICOM's CID 7203.
        series_offset: what is added to the series number.
    """

    step: str
    label: str
    settings: str
    code: tuple[str, str]
    series_offset: int
    changes_dose: bool = False

    @property
    def description(self) -> str:
        return f"ctqfm {VERSION} {self.step}: {self.settings}. Research use only."


@dataclass(frozen=True)
class Provenance:
    """What is written into one result.

    Attributes:
        machine: what else decided its last bits. It makes the UID differ, but is no cause to rerun.
        remark: what the reader must know of this file, as that it could not be denoised.
    """

    derivation: Derivation
    fingerprint: Fingerprint
    machine: str
    remark: str | None = None
