"""Where networks run, and in what precision."""

import os

import torch

from ctqfm.errors import UsageError


def choose_device(name: str | None = None) -> torch.device:
    """The named device, or CUDA where both torch and ASTRA can use it and else the CPU."""
    if name is None:
        return torch.device("cuda" if _cuda_is_usable() else "cpu")
    kind, _, index = name.partition(":")
    if kind not in ("cpu", "cuda") or not (index.isdecimal() or name == kind):
        raise UsageError(f"the device must be cpu, cuda or cuda:N, not {name!r}")
    if kind == "cpu":
        return torch.device("cpu")
    if not _cuda_is_usable() or int(index or 0) >= torch.cuda.device_count():
        raise UsageError(f"{name} is not usable: it needs that GPU, torch with CUDA, and ASTRA")
    return torch.device(name)


def _cuda_is_usable() -> bool:
    if not torch.cuda.is_available():
        return False
    try:
        import astra
    except ImportError:
        return False
    return bool(astra.use_cuda())


def network_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it, since emulating it is slower than float32."""
    if os.environ.get("CTQFM_BF16") == "0":
        return torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
