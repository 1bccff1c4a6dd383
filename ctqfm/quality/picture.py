"""Slices side by side, as a PNG."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ctqfm.io.atomic import atomic_file
from ctqfm.quality.metrics import Window

_CAPTION_PIXELS = 28


def save_panels(panels: Mapping[str, np.ndarray], window: Window, path: Path) -> None:
    """Draw HU images of one height in a row, each under its caption."""
    row = window.apply(np.hstack(list(panels.values())))
    picture = Image.fromarray(
        np.pad(np.rint(255 * row).astype(np.uint8), ((_CAPTION_PIXELS, 0), (0, 0)))
    )
    left = 0
    for caption, hu in panels.items():
        ImageDraw.Draw(picture).text((left + 8, 5), caption, fill=255, font_size=16)
        left += hu.shape[1]
    with atomic_file(path) as file:
        picture.save(file, "PNG")
