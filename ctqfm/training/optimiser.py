"""Muon for the inner convolutions and AdamW for the rest, with state that safetensors can hold."""

import math
from collections import defaultdict

import torch
from torch import Tensor

from ctqfm.devices import native_precision
from ctqfm.flow.network import UNet

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Optimiser:
    """Muon (Jordan et al. 2024) needs far fewer steps than Adam, which matters most on a CPU.

    torch's own takes kernels one at a time, which made it a sixth of a step here.
    """

    def __init__(self, network: UNet, weight_decay: float) -> None:
        self._network, self._weight_decay = network, weight_decay
        self._inner: list[Tensor] = []
        rest: list[Tensor] = []
        for name, weight in network.named_parameters():
            is_inner = weight.ndim == 4 and not name.endswith(("head.weight", "tail.weight"))
            (self._inner if is_inner else rest).append(weight)
        self._momenta = [torch.zeros_like(_as_matrix(weight.detach())) for weight in self._inner]
        self._adam = torch.optim.AdamW(rest, betas=(0.9, 0.99), weight_decay=0, foreach=True)

    def step(self, loss: Tensor, learning_rate: float) -> None:
        self._network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1.0, foreach=True)
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
        by_shape = defaultdict(list)
        for weight, momentum in zip(self._inner, self._momenta, strict=True):
            assert weight.grad is not None
            gradient = _as_matrix(weight.grad)
            ahead = gradient.lerp(momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
            by_shape[ahead.shape].append((_as_matrix(weight.detach()), ahead))
        for shape, group in by_shape.items():
            matrices, directions = zip(*group, strict=True)
            rate = learning_rate * 0.2 * math.sqrt(max(shape))  # steps of the size that Adam takes
            for matrix, update in zip(matrices, orthogonal(torch.stack(directions)), strict=True):
                matrix.mul_(1 - learning_rate * self._weight_decay).sub_(update, alpha=rate)

    def tensors(self) -> dict[str, Tensor]:
        momenta = {f"muon.{i}.momentum_buffer": each for i, each in enumerate(self._momenta)}
        return momenta | {
            f"adam.{index}.{key}": value
            for index, state in self._adam.state_dict()["state"].items()
            for key, value in state.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        saved = self._adam.state_dict()
        for label, value in tensors.items():
            part, index, key = label.split(".", 2)
            if part == "muon":
                self._momenta[int(index)].copy_(value)
            elif part == "adam":
                saved["state"].setdefault(int(index), {})[key] = value.clone()
        self._adam.load_state_dict(saved)


def orthogonal(matrices: Tensor) -> Tensor:
    """Each of `(count, rows, columns)` with its singular values moved to about 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonal(matrices.mT).mT
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    x, (a, b, c) = x.to(getattr(torch, native_precision(x.device))), _NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
