"""Model files: safetensors, with a JSON description under the metadata key `ctqfm`."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, get_args

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from ctqfm.devices import Arithmetic, plain_torch, sums_bytes_exactly
from ctqfm.errors import InputError
from ctqfm.flow.batching import BatchingUNet
from ctqfm.flow.integer_network import IntegerUNet
from ctqfm.flow.network import UNet
from ctqfm.flow.prediction import BLEND_INPUTS, INPUTS, OUTPUTS
from ctqfm.flow.sparing import spared_per_mm
from ctqfm.io.atomic import atomic_file
from ctqfm.series import MAX_NEIGHBOURS

FORMAT_VERSION = 3
MAX_BYTES = 2**30
Kind = Literal["qfm-ct", "prior-ct", "prior-mr", "qfm-photo"]
_PREFIX = "network."


@dataclass(frozen=True)
class Design:
    """What is needed to rebuild a network.

    Attributes:
        sigma_max_hu: the noise at t = 1.
        neighbours: the slices that it takes on each side. Format 1 had none.
        eight_bit: whether it is trained to run in 8-bit integers. Formats 1 and 2 were not.
    """

    widths: tuple[int, ...] = (32, 48, 64, 96)
    blocks: tuple[int, ...] = (2, 1, 1, 1)
    sigma_max_hu: float = 200.0
    neighbours: int = 0
    eight_bit: bool = False

    def __post_init__(self) -> None:
        if not 1 <= len(self.widths) == len(self.blocks) <= 5:
            raise InputError("widths and blocks must both list 1 to 5 levels")
        if not all(4 <= n <= 512 for n in self.widths) or not all(1 <= n <= 8 for n in self.blocks):
            raise InputError("widths must be 4 to 512, and blocks 1 to 8")
        if not 1 <= self.sigma_max_hu <= 10_000:
            raise InputError("sigma_max_hu must be 1 to 10000")
        if not 0 <= self.neighbours <= MAX_NEIGHBOURS:
            raise InputError(f"neighbours must be 0 to {MAX_NEIGHBOURS}")

    def build(self, kind: type[UNet] = UNet) -> UNet:
        inputs = INPUTS + BLEND_INPUTS * bool(self.neighbours)
        return kind(inputs, OUTPUTS, self.widths, self.blocks, self.neighbours, self.eight_bit)


@dataclass(frozen=True, eq=False)
class Model:
    """A model file's contents.

    Attributes:
        digest: the file's SHA-256.
        arithmetic: what its network runs in, if that is not left to the device.
    """

    kind: Kind
    design: Design
    tensors: dict[str, Tensor] = field(repr=False)
    notes: dict[str, Any] = field(repr=False)
    digest: str = ""
    arithmetic: Arithmetic | None = None
    _networks: dict[tuple[object, ...], UNet] = field(default_factory=dict, repr=False)

    @classmethod
    def of(
        cls, kind: Kind, design: Design, weights: Mapping[str, Tensor], notes: dict[str, Any]
    ) -> "Model":
        """A model that is in no file, from a network's `state_dict`."""
        return cls(kind, design, {_PREFIX + k: v for k, v in weights.items()}, notes)

    @property
    def spared_per_mm(self) -> float:
        """The frequency below which a denoiser removes nothing."""
        return spared_per_mm(self.notes)

    @property
    def weights(self) -> dict[str, Tensor]:
        named = self.tensors.items()
        return {k.removeprefix(_PREFIX): v for k, v in named if k.startswith(_PREFIX)}

    def network(self, device: torch.device) -> UNet:
        """The network for inference on `device`, made once."""
        arithmetic = self.arithmetic or Arithmetic.native(device)
        integers = self.design.eight_bit and arithmetic.integers
        key = (device, arithmetic.precision, integers)
        if integers and not sums_bytes_exactly():
            raise InputError(
                "the run began in 8-bit integers, which this worker's CPU lacks; "
                "run it again with CTQFM_INT8=0"
            )
        if key not in self._networks:
            kind = IntegerUNet if integers else BatchingUNet if device.type == "cuda" else UNet
            with torch.random.fork_rng(devices=[]):
                network = self.design.build(kind)
            network.eval().requires_grad_(False).load_state_dict(self.weights)
            network.settle(getattr(torch, arithmetic.precision))
            self._networks[key] = network.to(device)
        return self._networks[key]


def save_model(
    path: Path,
    kind: Kind,
    design: Design,
    network: UNet,
    notes: Mapping[str, Any],
    extra: Mapping[str, Tensor] | None = None,
) -> None:
    """Write a model atomically. A checkpoint is a model with `extra` tensors."""
    tensors = {**network.state_dict(prefix=_PREFIX), **(extra or {})}
    description = {
        "format": FORMAT_VERSION,
        "kind": kind,
        "design": asdict(design),
        "notes": notes,
    }
    data = safetensors.torch.save(
        {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()},
        {"ctqfm": json.dumps(description)},
    )
    with atomic_file(path) as file:
        file.write(data)


def shipped(kind: Kind) -> Path:
    return Path(__file__).parent.parent / "weights" / f"{kind}.safetensors"


@plain_torch()
def load_model(model: Model | str | Path | None = None, kind: Kind | None = None) -> Model:
    """Read a model file, by default the shipped one of `kind`. Nothing in it is ever executed."""
    if not isinstance(model, Model | str | os.PathLike | None):
        raise InputError(f"model must be a model or its file, not {type(model).__name__}")
    loaded = model if isinstance(model, Model) else _open(Path(model or shipped(kind or "qfm-ct")))
    if kind not in (None, loaded.kind):
        name = "the model" if isinstance(model, Model) else model
        raise InputError(f"{name} is a {loaded.kind} model, and this needs a {kind} one")
    return loaded


def _open(path: Path) -> Model:
    if not path.is_file():
        raise InputError(f"no such model file: {path}")
    status = path.stat()
    if status.st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of 1 GiB for a model")
    return _read(path.absolute(), status.st_mtime_ns, status.st_ino)


@lru_cache(maxsize=8)
def _read(path: Path, *_version: int) -> Model:
    try:
        with safetensors.safe_open(path, "pt") as file:
            description = json.loads(file.metadata()["ctqfm"])
        version, kind = description["format"], description["kind"]
    except (safetensors.SafetensorError, TypeError, KeyError, ValueError) as error:
        raise InputError(f"{path} is not a ctqfm model file") from error
    if version not in range(1, FORMAT_VERSION + 1) or kind not in get_args(Kind):
        raise InputError(
            f"{path} is a {kind!r} model in format {version!r}; "
            f"this release reads {', '.join(get_args(Kind))} in formats 1 to {FORMAT_VERSION}"
        )
    data = path.read_bytes()
    try:
        fields = description["design"]
        design = Design(**fields | {key: tuple(fields[key]) for key in ("widths", "blocks")})
        tensors = safetensors.torch.load(data)
        notes = dict(description["notes"])
        model = Model(kind, design, tensors, notes, hashlib.sha256(data).hexdigest())
        model.network(torch.device("cpu"))
    except (RuntimeError, TypeError, KeyError, ValueError) as error:
        raise InputError(f"the weights in {path} do not fit its description") from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"the weights in {path} hold NaN or infinite values")
    return model
