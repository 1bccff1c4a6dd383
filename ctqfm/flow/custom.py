"""Anyone's denoiser, behind one interface."""

import copy
import inspect
import math
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ctqfm.errors import InputError, UsageError
from ctqfm.series import MAX_NEIGHBOURS, Series
from ctqfm.slices import Array, all_finite, as_tensor
from ctqfm.workers import on_one_thread

Denoiser = Callable[[Tensor, float], Array] | nn.Module
"""`(hu, pixel_mm) -> hu`, on a float32 tensor of `(slices, rows, columns)` in order along z.

A module whose `forward` takes one argument is given HU as `(1, 1, rows, columns)` instead.
"""

_PROBE_SIDE, _PROBE_MM = 64, 0.7
# An answer this small for an image that holds air or bone was left in [0, 1], or as z-scores.
_MOST_SCALED, _LEAST_PEAK_HU = 10.0, 500.0


class Custom:
    """A `Denoiser` that cannot change its input, and whose answer is checked."""

    def __init__(self, denoiser: Denoiser) -> None:
        if inspect.isclass(denoiser) or not callable(denoiser):
            what = "class" if inspect.isclass(denoiser) else type(denoiser).__name__
            raise UsageError(
                f"a denoiser must be a function (hu, pixel_mm) -> hu or a torch module with its "
                f"weights loaded, not a {what}"
            )
        self.denoiser = _evaluating(denoiser)
        self._takes_images = isinstance(denoiser, nn.Module) and _takes_one_argument(denoiser)

    @classmethod
    def of(cls, denoiser: Denoiser) -> "Custom":
        """`denoiser` itself if it is one already, or each answer would be checked twice."""
        return denoiser if isinstance(denoiser, cls) else cls(denoiser)

    def __call__(self, hu: Tensor, pixel_mm: float) -> Tensor:
        """The whole stack, as float32 on its own device."""
        with torch.no_grad():
            if self._takes_images:
                return torch.cat([self._answer(image[None, None])[0] for image in hu])
            return self._answer(hu, pixel_mm)

    def on_series(self, series: Series) -> Tensor:
        """Every slice in one call. The denoiser sees air in place of padding, which comes back."""
        images = list(series)
        result = self(torch.stack([image.hu for image in images]), one_size(images[0].pixel_mm))
        pairs = zip(images, result, strict=True)
        return torch.stack([torch.where(old.padding, old.values, new) for old, new in pairs])

    def in_parts(self, hu: Tensor, pixel_mm: float) -> Tensor:
        """A long stack in parts that overlap by its reach, so that memory stays small."""
        reach, parts = self.reach, []
        for start in range(0, len(hu), size := 4 * reach or 1):
            first = max(start - reach, 0)
            parts.append(self(hu[first : start + size + reach], pixel_mm)[start - first :][:size])
        return torch.cat(parts)

    def on_slice(self, series: Series, index: int, reach: int) -> Tensor:
        """One slice, which the denoiser sees between up to `reach` neighbours on each side."""
        image, around = series[index], series.neighbours(index, reach)
        offsets = sorted([0, *around])
        stack = torch.stack([series.aligned(around.get(k, image).hu, k) for k in offsets])
        result = self(stack, one_size(image.pixel_mm))[offsets.index(0)]
        return torch.where(image.padding, image.values, result)

    @property
    def reach(self) -> int:
        """The neighbours to show it on each side: none if it is seen to ignore them."""
        if self._takes_images:
            return 0
        if self.probe is None:
            return MAX_NEIGHBOURS
        return 0 if torch.equal(*self.probe[:, MAX_NEIGHBOURS]) else MAX_NEIGHBOURS

    @cached_property
    def probe(self) -> Tensor | None:
        """Its answers for two small noisy stacks that share only their middle slice.

        It is None for a denoiser that cannot take so small an image, or whose answer is random.
        """
        shape = (2, 2 * MAX_NEIGHBOURS + 1, _PROBE_SIDE, _PROBE_SIDE)
        stacks = torch.from_numpy(np.random.default_rng(0).normal(40, 30, shape)).float()
        stacks[..., : _PROBE_SIDE // 8] -= 1040
        stacks[1, MAX_NEIGHBOURS] = stacks[0, MAX_NEIGHBOURS]
        try:
            with on_one_thread():
                first, second, again = (self(stacks[index], _PROBE_MM) for index in (0, 1, 0))
        except InputError:
            return None
        return torch.stack([first, second]) if torch.equal(first, again) else None

    def _answer(self, hu: Tensor, *pixel_mm: float) -> Tensor:
        weights = self.denoiser.parameters() if isinstance(self.denoiser, nn.Module) else ()
        given = hu.to(next(iter(weights), hu), copy=True)
        with blaming("the denoiser failed"):
            answer = self.denoiser(given, *pixel_mm)
        if not isinstance(answer, Array):
            raise InputError(f"the denoiser returned {type(answer).__name__}, not a tensor")
        if answer.shape != hu.shape:
            raise InputError(
                f"the denoiser returned the shape {tuple(answer.shape)} for {tuple(hu.shape)}"
            )
        result = as_tensor(answer).to(hu.device)
        if not all_finite(result):
            raise InputError("the denoiser returned NaN or infinite values")
        low, high = map(float, result.aminmax())
        if -_MOST_SCALED < low < high < _MOST_SCALED and float(hu.abs().max()) > _LEAST_PEAK_HU:
            raise InputError(
                f"the denoiser returned values from {low:.3g} to {high:.3g}, which are not HU; "
                "it must undo its own scaling"
            )
        return result


def one_size(pixel_mm: tuple[float, float]) -> float:
    """The side of a square pixel of the same area."""
    return pixel_mm[0] if pixel_mm[0] == pixel_mm[1] else math.sqrt(math.prod(pixel_mm))


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """Turn an error in the user's code into one line that says where it was raised."""
    try:
        yield
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        calls = traceback.extract_tb(error.__traceback__)
        theirs = [c for c in calls if not {"ctqfm", "torch"} & {*Path(c.filename).parts[-4:-1]}]
        theirs = [c for c in theirs if "contextlib" not in c.filename and c.filename[0] != "<"]
        where = f" in {Path(theirs[0].filename).name}, line {theirs[0].lineno}" if theirs else ""
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{what}{where}: {type(error).__name__}: {cause}") from error


def _takes_one_argument(module: nn.Module) -> bool:
    if isinstance(module, torch.jit.ScriptModule):
        return len(module.forward.schema.arguments) == 2  # type: ignore[attr-defined]
    parameters = inspect.signature(module.forward).parameters
    needed = [each for each in parameters.values() if each.default is each.empty]
    return len(needed) == 1 and "pixel_mm" not in parameters


def _evaluating(denoiser: Denoiser) -> Denoiser:
    """A module left in training mode would drop out at random, and change its running means."""
    if not isinstance(denoiser, nn.Module) or not any(m.training for m in denoiser.modules()):
        return denoiser
    # The copy shares the weights, so it follows further training and costs no memory.
    shared = {id(each): each for each in (*denoiser.parameters(), *denoiser.buffers())}
    # Weight and spectral norms keep a computed weight, which cannot be copied.
    for module in denoiser.modules():
        shared |= {id(each): each for each in vars(module).values() if isinstance(each, Tensor)}
    return copy.deepcopy(denoiser, shared).eval()
