"""Load the denoiser that `FILE.py:NAME` or `module:NAME` names. This runs the user's code."""

import hashlib
import importlib
import sys
import sysconfig
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ctqfm.errors import UsageError
from ctqfm.flow.custom import Custom, blaming

_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parents[1]),
)


class Named(NamedTuple):
    """A denoiser, its name without the folder, and a SHA-256 that changes when it does."""

    custom: Custom
    name: str
    digest: str


def split_name(text: str) -> tuple[str, str]:
    """The file or module, and the name in it."""
    where, _, name = text.rpartition(":")
    if not where or not all(part.isidentifier() for part in name.split(".")):
        raise UsageError(f"a denoiser is named as FILE.py:NAME or module:NAME, not {text!r}")
    return where, name


def load_denoiser(text: str, device: torch.device | str = "cpu") -> Named:
    """A module is looked for in the working folder too, and a file may import those beside it.

    The digest covers its source, that of the user's own modules which it uses, the weights that
    they hold, and its answer to a small test image, which shows changes that are made elsewhere.
    """
    where, name = split_name(text)
    module = _run_file(Path(where).expanduser()) if _is_file(where) else _import(where)
    try:
        denoiser = reduce(getattr, name.split("."), module)
    except AttributeError:
        raise UsageError(f"{where} defines no {name}") from None
    digest = hashlib.sha256(name.encode())
    _take_in(module, digest, set())
    if isinstance(denoiser, nn.Module):
        denoiser.to(device).eval()
    custom = Custom(denoiser)  # type: ignore[arg-type]
    if custom.probe is not None:
        digest.update(custom.probe.numpy().tobytes())
    return Named(custom, f"{Path(where).name}:{name}", digest.hexdigest())


def from_anywhere(text: str) -> str:
    """The same denoiser, for a process with another working folder."""
    where, name = split_name(text)
    return f"{Path(where).expanduser().absolute()}:{name}" if _is_file(where) else text


def _is_file(where: str) -> bool:
    return where.lower().endswith(".py") or Path(where).name != where


def _run_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise UsageError(f"no such Python file: {path}")
    _search_too(path.resolve().parent)
    module = sys.modules["_ctqfm_denoiser"] = ModuleType("_ctqfm_denoiser")
    module.__file__ = str(path.absolute())
    # Python's cache of compiled files would miss an edit made within a second.
    with blaming(f"cannot load {path}"):
        exec(compile(path.read_bytes(), module.__file__, "exec"), vars(module))
    return module


def _import(name: str) -> ModuleType:
    _search_too(Path.cwd())
    with blaming(f"cannot import {name}"):
        return importlib.import_module(name)


def _search_too(folder: Path) -> None:
    """Last, so that a user's file cannot stand in for a library."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


def _take_in(module: ModuleType, digest: "hashlib._Hash", seen: set[str]) -> None:
    seen.add(file := vars(module).get("__file__") or "")
    if Path(file).is_file():
        digest.update(Path(file).read_bytes())
    for value in [] if file.startswith(_LIBRARIES) else list(vars(module).values()):
        for tensor in value.state_dict().values() if isinstance(value, nn.Module) else ():
            if isinstance(tensor, Tensor) and not tensor.is_quantized:
                digest.update(tensor.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
        home = sys.modules.get(str(getattr(value, "__module__", "")))
        used = value if isinstance(value, ModuleType) else home
        its = (vars(used).get("__file__") if used else None) or file
        if used and its not in seen and not its.startswith(_LIBRARIES):
            _take_in(used, digest, seen)
