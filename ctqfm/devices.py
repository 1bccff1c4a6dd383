"""Where the arithmetic is done, and in what precision."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Literal

import torch

from ctqfm.errors import UsageError

Precision = Literal["float32", "bfloat16"]


@dataclass(frozen=True)
class Arithmetic:
    """The device and the networks' number types. They change the pixels, so a run fixes them once.

    Attributes:
        integers: whether networks that were trained for it run in 8-bit integers.
    """

    device: str = "cpu"
    precision: Precision = "float32"
    integers: bool = False

    @classmethod
    def choose(cls, name: str | None) -> "Arithmetic":
        return cls.native(choose_device(name))

    @classmethod
    def native(cls, device: torch.device) -> "Arithmetic":
        """The fastest that `device` has and the environment allows."""
        if device.type == "cuda":
            halves, integers = torch.cuda.is_bf16_supported(including_emulation=False), False
        else:
            # Emulating bfloat16 is slower than float32.
            halves = torch.cpu.get_capabilities().get("avx512_bf16", False)
            integers = sums_bytes_exactly()
        return cls(str(device), "bfloat16" if halves else "float32", integers).allowed()

    def allowed(self) -> "Arithmetic":
        """This, less what the environment turns off."""
        precision = "float32" if os.environ.get("CTQFM_BF16") == "0" else self.precision
        return Arithmetic(self.device, precision, self.integers and os.getenv("CTQFM_INT8") != "0")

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


def native_precision(device: torch.device) -> Precision:
    return Arithmetic.native(device).precision


@cache
def sums_bytes_exactly() -> bool:
    """Without VNNI, oneDNN's 8-bit sums overflow with no warning. So they are tried.

    The CPU's features alone would not tell, as `ONEDNN_MAX_CPU_ISA` can hide them from oneDNN.
    """
    features = torch.cpu.get_capabilities()
    if not (features.get("avx512_vnni") or features.get("avx_vnni")):
        return False
    image = torch.full((1, 16, 4, 4), 255, dtype=torch.uint8, device="cpu")
    weights = torch.full((16, 16, 1, 1), 127, dtype=torch.int8, device="cpu")
    steps, geometry = image.new_ones(16, dtype=torch.float32), ([1, 1], [0, 0], [1, 1], 1)
    try:
        packed = torch.ops.onednn.qconv_prepack(weights, steps, 1.0, 0, *geometry)
        operands = (image, 1.0, 0, packed, steps, 0 * steps.long(), None, *geometry)
        sums = torch.ops.onednn.qconv_pointwise(*operands, 1.0, 0, torch.float32, "none", [], "")
    except (AttributeError, RuntimeError):  # a build or a release of torch without them
        return False
    return bool((sums == 16 * 255 * 127).all())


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
