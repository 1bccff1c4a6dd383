"""Slices as compact text, for a page that holds them itself. `packed.js` reads it."""

import base64
import math
import zlib
from typing import Any

import numpy as np
import torch

from ctqfm.filters import resize
from ctqfm.viewer.shown import Cut

MAX_SIDE = 1024
_STEPS_IN_AN_RMS = 10  # finer ones would cost bytes, and show nothing more
_FEWEST_STEPS, _MOST_STEPS = 500, 1e6  # up to the largest value


def packed(cut: Cut, unit: str) -> dict[str, Any]:
    """Whole numbers are kept exactly. Its note says what was done to any others."""
    factor = math.ceil(max(cut.layers["before"].shape) / MAX_SIDE)
    shape = [math.ceil(side / factor) for side in cut.layers["before"].shape]
    images = {k: resize(torch.tensor(v), shape, "area").numpy() for k, v in cut.layers.items()}
    before, after = (np.nan_to_num(images[name]).astype(float) for name in ("before", "after"))
    step = _step(np.nan_to_num(images["before"] - images["after"]), before, after)
    levels = np.rint(after / step)
    # The difference is noise, which is cheaper as it is. An image is cheaper as its changes.
    layers = {
        "after": {"step": step, **_text(levels, chained=True)},
        "before": {"step": step, "above": "after", **_text(np.rint(before / step) - levels)},
    }
    if "overlay" in images:
        overlay = np.nan_to_num(images["overlay"]).astype(float)
        fine = _step(overlay, overlay)
        layers["overlay"] = {"step": fine, **_text(np.rint(overlay / fine), chained=True)}
    for name, image in images.items():
        if np.isnan(image).any():
            layers[name]["unknown"] = _text(np.isnan(image))
    notes = [
        cut.note,
        f"Shrunk {factor} times, which hides noise." * (factor > 1),
        f"Values are rounded to {f'{step:g} {unit}'.strip()}." * (not _is_whole(before, after)),
    ]
    note = " ".join(filter(None, notes))
    return {"name": cut.name, "note": note, "shape": shape, "shrunk": factor, "layers": layers}


def _is_whole(*images: np.ndarray) -> bool:
    return all(np.abs(each).max() < 2**30 and (each == np.rint(each)).all() for each in images)


def _step(detail: np.ndarray, *images: np.ndarray) -> float:
    """A power of ten that is small beside `detail`."""
    if _is_whole(*images):
        return 1.0
    largest = max(np.abs(each).max() for each in images)
    wanted = math.sqrt(np.square(detail, dtype=float).mean()) / _STEPS_IN_AN_RMS
    wanted = np.clip(wanted, largest / _MOST_STEPS, largest / _FEWEST_STEPS)
    return 10.0 ** math.floor(math.log10(wanted))


def _text(levels: np.ndarray, chained: bool = False) -> dict[str, Any]:
    """32-bit numbers with the sign folded into the lowest bit, all the lowest bytes first."""
    whole = levels.astype(np.int32).ravel()
    whole = np.diff(whole, prepend=np.int32(0)) if chained else whole
    folded = ((whole << 1) ^ (whole >> 31)).astype("<u4")
    # Noise has no repeats worth seeking, so this is smaller than the default, and far quicker.
    deflate = zlib.compressobj(strategy=zlib.Z_RLE)
    data = deflate.compress(folded.view(np.uint8).reshape(-1, 4).T.tobytes()) + deflate.flush()
    return {"data": base64.b64encode(data).decode(), "chained": chained}
