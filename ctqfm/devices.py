"""Where the arithmetic is done, and in what precision."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Literal

import torch

from ctqfm.errors import UsageError

Precision = Literal["float32", "bfloat16"]


@dataclass(frozen=True)
class Arithmetic:
    """The device and the networks' precision. Both change the pixels, so a run fixes them once."""

    device: str = "cpu"
    precision: Precision = "float32"

    @classmethod
    def choose(cls, name: str | None) -> "Arithmetic":
        device = choose_device(name)
        return cls(str(device), native_precision(device))

    def __str__(self) -> str:
        return f"{torch.device(self.device).type} {self.precision}"

    @property
    def kernels(self) -> str:
        """What else decides the last bit of a result on this machine."""
        if self.device.startswith("cuda"):
            return f"{torch.__version__} {torch.cuda.get_device_name(self.device)}"
        features = [name for name, has in torch.cpu.get_capabilities().items() if has is True]
        return f"{torch.__version__} {sorted(features)}"


def choose_device(name: str | None = None) -> torch.device:
    """The named device, or else CUDA where it is usable."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = str(name).partition(":")
    if kind not in ("cpu", "cuda") or not (index.isdecimal() or str(name) == kind):
        raise UsageError(f"the device must be cpu, cuda or cuda:N, not {name!r}")
    if kind == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available() or int(index or 0) >= torch.cuda.device_count():
        raise UsageError(f"{name} is not usable: it needs that GPU, and torch with CUDA")
    return torch.device(name)


def bfloat16_is_allowed() -> bool:
    return os.environ.get("CTQFM_BF16") != "0"


def native_precision(device: torch.device) -> Precision:
    """bfloat16 where the hardware has it, since emulating it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return "bfloat16" if native and bfloat16_is_allowed() else "float32"


@contextmanager
def plain_torch() -> Iterator[None]:
    """Undo the caller's autocast, inference mode, default type and device. For public functions."""
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with (
            torch.autocast("cpu", enabled=False),
            torch.autocast("cuda" if torch.is_autocast_enabled("cuda") else "cpu", enabled=False),
            torch.inference_mode(False),
            # Naming a default device slows every call, so it is done only to undo the caller's.
            nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu"),
        ):
            yield
    finally:
        torch.set_default_dtype(default)
