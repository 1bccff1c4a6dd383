"""Gather the slices that threads bring to a GPU's network into batches."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

import torch
from torch import Tensor

_MOST_SLICES, _MOST_PIXELS = 4, 2**18
_TURN = threading.Lock()  # not in the object, so that a model can be copied and pickled


class Batcher:
    """Whichever thread's turn it is runs all the waiting slices of its own shape.

    A batch is always filled to one size, because the kernels that are chosen, and so their
    rounding, depend on it. A slice's result then does not depend on which others were waiting.
    """

    def __init__(self, forward: Callable[[Tensor], Tensor]) -> None:
        self._forward = forward
        self._waiting: list[tuple[Tensor, Future[Tensor]]] = []

    def __call__(self, x: Tensor) -> Tensor:
        size = min(_MOST_SLICES, _MOST_PIXELS // x[0, 0].numel())
        if x.requires_grad or len(x) > 1 or size <= 1:
            return self._forward(x)
        mine: Future[Tensor] = Future()
        self._waiting.append((x, mine))
        while not mine.done():
            with _TURN:
                if not mine.done():
                    self._run(x.shape, size)
        return mine.result()

    def _run(self, shape: torch.Size, size: int) -> None:
        # Other threads only append, so these places hold until the turn is over.
        places = [i for i, (x, _) in enumerate(self._waiting[:]) if x.shape == shape][:size]
        inputs, futures = zip(*(self._waiting.pop(i) for i in reversed(places)), strict=True)
        try:
            results = self._forward(torch.cat([*inputs, *inputs[:1] * (size - len(inputs))]))
        except BaseException as error:
            for future in futures:
                future.set_exception(error)
        else:
            for future, result in zip(futures, results.split(1), strict=False):
                future.set_result(result)
