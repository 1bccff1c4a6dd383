"""Curves and pictures for a page, on white, so that they read alike on a screen and on paper."""

import base64
import io
from collections.abc import Mapping
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from ctqfm.quality.page import element

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DASHES = ("-", "--", "-.", ":")  # a print may be grey
_DPI = 150


def figures(drawn: Mapping[str, str]) -> str:
    """A row of them, each over its caption."""
    parts = (f"<figure>{v}{element('figcaption', k)}</figure>" for k, v in drawn.items())
    return f'<div class="row">{"".join(parts)}</div>'


def plot(curves: Mapping[str, tuple[np.ndarray, np.ndarray]], quantity: str) -> str:
    """Curves over frequency, with their legend clear of them."""
    figure = new_figure(4.6, 2.9 + 0.18 * len(curves))
    axes = figure.subplots()
    lines = [
        axes.plot(per_mm, values, _DASHES[number % len(_DASHES)])[0]
        for number, (per_mm, values) in enumerate(curves.values())
    ]
    axes.set(xlabel="Cycles per mm", ylabel=quantity, xlim=(0, None), ylim=(0, None))
    axes.grid(alpha=0.3)
    # A dollar sign would start a formula.
    names = [ascii(name[-50:])[1:-1].replace("$", r"\$") for name in curves]
    figure.legend(lines, names, loc="outside upper left", frameon=False, fontsize="small")
    return embedded(figure, quantity)


def picture(hu: np.ndarray) -> str:
    """In the window from -160 to 240 HU, with its scale."""
    figure = new_figure(4.6, 2.9)
    axes = figure.subplots()
    axes.set_axis_off()
    image = axes.imshow(hu, cmap="gray", vmin=-160, vmax=240)
    figure.colorbar(image, label="HU", location="bottom", shrink=0.6)
    return embedded(figure, "CT image")


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure  # slow to import, and only a page needs it

    return Figure((width, height), layout="constrained", facecolor="white")


def embedded(figure: "Figure", text: str) -> str:
    """As an image, which the page's own styles cannot recolour."""
    figure.savefig(file := io.BytesIO(), format="png", dpi=_DPI, metadata={"Software": None})
    data = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="{escape(text)}" src="data:image/png;base64,{data}">'
