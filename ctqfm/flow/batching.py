"""Gather the slices that threads bring to a GPU's network into batches."""

import threading
from concurrent.futures import Future

import torch
from torch import Tensor

from ctqfm.flow.network import UNet

_MOST_SLICES, _MOST_PIXELS = 4, 2**18
_TURN = threading.Lock()  # not in the network, so that a model can be copied and pickled
_waiting: list[tuple[UNet, Tensor, Future[Tensor]]] = []


class BatchingUNet(UNet):
    """Whichever thread's turn it is runs all the waiting slices of its own shape.

    A batch is always filled to one size, because the kernels that are chosen, and so their
    rounding, depend on it. A slice's result then does not depend on which others were waiting.
    """

    def forward(self, x: Tensor) -> Tensor:
        size = min(_MOST_SLICES, _MOST_PIXELS // x[0, 0].numel())
        if x.requires_grad or len(x) > 1 or size <= 1:
            return super().forward(x)
        mine: Future[Tensor] = Future()
        _waiting.append((self, x, mine))
        while not mine.done():
            with _TURN:
                if not mine.done():
                    self._run(x.shape, size)
        return mine.result()

    def _run(self, shape: torch.Size, size: int) -> None:
        # Other threads only append, so these places hold until the turn is over.
        places = [i for i, (by, x, _) in enumerate(_waiting[:]) if by is self and x.shape == shape]
        _, inputs, futures = zip(*(_waiting.pop(i) for i in reversed(places[:size])), strict=True)
        try:
            results = super().forward(torch.cat([*inputs, *inputs[:1] * (size - len(inputs))]))
        except BaseException as error:
            for future in futures:
                future.set_exception(error)
        else:
            for future, result in zip(futures, results.split(1), strict=False):
                future.set_result(result)
