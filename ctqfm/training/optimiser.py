"""Muon for the inner convolutions and AdamW for the rest, with state that safetensors can hold."""

import torch
from torch import Tensor

from ctqfm.flow.network import UNet


class Optimiser:
    """Muon reaches a given loss in far fewer steps than Adam, which matters most on a CPU."""

    def __init__(self, network: UNet, weight_decay: float) -> None:
        self._network = network
        inner: list[Tensor] = []
        rest: list[Tensor] = []
        for name, weight in network.named_parameters():
            is_inner = weight.ndim == 4 and not name.startswith(("head", "tail"))
            (inner if is_inner else rest).append(weight)
        # torch's Muon takes only matrices, so it is given views of the kernels.
        self._views = [(weight, _as_matrix(weight.detach())) for weight in inner]
        matrices = [matrix for _, matrix in self._views]
        self._parts: dict[str, torch.optim.Optimizer] = {
            "muon": torch.optim.Muon(
                matrices, weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw"
            ),
            "adam": torch.optim.AdamW(rest, betas=(0.9, 0.99), weight_decay=0),
        }

    def step(self, loss: Tensor, learning_rate: float) -> None:
        self._network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1.0)
        for weight, matrix in self._views:
            assert weight.grad is not None
            matrix.grad = _as_matrix(weight.grad)
        for part in self._parts.values():
            part.param_groups[0]["lr"] = learning_rate
            part.step()

    def tensors(self) -> dict[str, Tensor]:
        return {
            f"{name}.{index}.{key}": value
            for name, part in self._parts.items()
            for index, state in part.state_dict()["state"].items()
            for key, value in state.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        for name, part in self._parts.items():
            saved = part.state_dict()
            for label, value in tensors.items():
                if label.startswith(f"{name}."):
                    _, index, key = label.split(".")
                    saved["state"].setdefault(int(index), {})[key] = value.clone()
            part.load_state_dict(saved)


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
