"""A page to judge results by eye. It holds pixels and figures, and nothing from a header."""

import base64
import json
import math
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ctqfm.filters import gaussian, resize
from ctqfm.noise import estimate_slice, estimate_white_noise
from ctqfm.padding import find_padding
from ctqfm.quality.page import asset, element, write_page
from ctqfm.slices import Slice, as_tensor
from ctqfm.workers import in_parallel

MAX_SERIES = 6
_PIXEL_BYTES = 4_500_000
_MAX_SIDE, _MAP_SIDE = 768, 64
_MEASURED_SLICES = 32
_FLOOR_HU = -1100.0  # padding lies far lower, and would cost bytes


@dataclass(frozen=True)
class Pair:
    """One slice. `pixel_mm` is None unless it is CT in HU with a known pixel size."""

    before: np.ndarray
    after: np.ndarray
    pixel_mm: tuple[float, float] | None = None
    spread: np.ndarray | None = None


@dataclass(frozen=True)
class Shown:
    """A series whose slices are read on demand, in their order in space."""

    title: str
    count: int
    pair: Callable[[int], Pair]
    in_hu: bool
    labels: tuple[str, str] = ("Before", "After")


def write_report(title: str, notes: Iterable[str], series: Sequence[Shown], path: Path) -> None:
    """`notes` is markup. The slices shown are spread evenly, as many as the page's size allows."""
    budget = _PIXEL_BYTES // max(len(series), 1)
    data = json.dumps([_series(each, budget) for each in series], allow_nan=False)
    body = [
        asset("viewer.html") if series else element("p", "There are no images to show."),
        *notes,
        '<script type="application/json" id="data">' + data.replace("<", "\\u003c") + "</script>",
        f"<script>{asset('viewer.js')}</script>" if series else "",
    ]
    write_page(title, body, path)


def evenly(count: int, most: int) -> list[int]:
    taken = min(count, most)
    return [int((index + 0.5) * count / taken) for index in range(taken)]


def _series(series: Shown, budget: int) -> dict[str, Any]:
    def packed(index: int) -> dict[str, Any]:
        return {"index": index, **_slice(series.pair(index), series.in_hu)}

    def measured(index: int) -> list[float]:
        pair = series.pair(index)
        return [index, *(round(_noise(x, pair)[0], 6) for x in (pair.before, pair.after))]

    middle = packed(series.count // 2)
    room = max(budget // len(json.dumps(middle)), 1)
    slices: list[dict[str, Any]] = []
    used = 0
    for each in in_parallel(packed, evenly(series.count, room)):
        used += len(json.dumps(each))
        if not slices or used < 1.1 * budget:
            slices.append(each)
    return {
        "title": series.title,
        "count": series.count,
        "inHu": series.in_hu,
        "labels": series.labels,
        "slices": slices,
        "noise": list(in_parallel(measured, evenly(series.count, _MEASURED_SLICES))),
    }


def _noise(image: np.ndarray, pair: Pair) -> tuple[float, torch.Tensor | None]:
    if pair.pixel_mm is None:
        return estimate_white_noise(image), None
    hu = as_tensor(image)
    estimate = estimate_slice(Slice(hu, pair.pixel_mm, find_padding(hu)))
    return estimate.sigma_hu, estimate.map_hu


def _slice(pair: Pair, in_hu: bool) -> dict[str, Any]:
    factor = math.ceil(max(pair.after.shape) / _MAX_SIDE)
    shape = [math.ceil(side / factor) for side in pair.after.shape]
    before, after = (resize(as_tensor(x), shape, "area") for x in (pair.before, pair.after))
    if in_hu:
        before, after = before.clamp(min=_FLOOR_HU), after.clamp(min=_FLOOR_HU)
    removed = before - after
    small = [min(side, _MAP_SIDE) for side in shape]
    if pair.spread is not None:
        name, level = "Uncertainty", resize(as_tensor(pair.spread), shape, "area")
    elif (estimated := _noise(pair.before, pair)[1]) is not None:
        name, level = "Estimated noise", resize(estimated, small, "area")
    else:
        name, level = (
            "Local change",
            gaussian(resize(removed.square(), small, "area"), (1, 1)).sqrt(),
        )
    low, high = np.percentile(after, [0.5, 99.5]).tolist()
    rms = float(removed.square().mean().sqrt())
    # Steps this far below the noise cannot be seen, and save a third of the bytes.
    step = min(max(rms / 12, 1), 4) if in_hu else (high - low) / 500
    spacing = pair.pixel_mm or (1, 1)
    return {
        "after": _packed(after, step),
        "removed": _packed(removed, max(step, rms / 6)),
        "map": _packed(level, float(level.max()) / 100),
        "mapName": name,
        "rms": rms,
        "range": [low, high],
        "aspect": shape[1] * spacing[1] / (shape[0] * spacing[0]),
        "shrunk": factor,
    }


def _packed(image: torch.Tensor, step: float) -> dict[str, Any]:
    """Whole steps above the lowest value, as 16-bit differences along rows, low bytes first."""
    values = image.numpy()
    low = float(values.min())
    step = max(step, (float(values.max()) - low) / 65_000) or 1.0
    low = math.floor(low / step) * step
    levels = np.rint((values - low) / step).astype(np.int32).ravel()
    differences = (np.diff(levels, prepend=0) + 128).astype("<u2")
    data = zlib.compress(differences.view(np.uint8).reshape(-1, 2).T.tobytes())
    return {
        "shape": values.shape,
        "low": low,
        "step": step,
        "data": base64.b64encode(data).decode(),
    }
