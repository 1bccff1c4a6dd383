"""Each slice's figures, plotted along its series."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ctqfm.quality import plots
from ctqfm.viewer.survey import Figures

_MOST_DOTS = 64


def along_series(figures: Sequence[Figures], series: dict[str, Any]) -> str:
    """A row of plots, as markup. `series` is as the page holds it."""
    name, unit = series["words"]["difference"], series["unit"] and f" ({series['unit']})"
    curves = {
        "Each image's score.": ("PSNR (dB)", [each.psnr_db for each in figures]),
        "Over the whole image, from the files. Look at any jump.": (
            f"{name}, RMS{unit}",
            [each.rms for each in figures],
        ),
        f"The highest spot in the image “{name}”, over the noise around it. Noise alone reaches "
        "about 5, and streaks 10.": ("Structure", [each.structure.height for each in figures]),
    }
    numbers = [each.number for each in figures]
    drawn = {
        caption: _plot(numbers, values, series["cuts"], series["noun"], quantity)
        for caption, (quantity, values) in curves.items()
        if np.isfinite(values).any()
    }
    return plots.figures(drawn)


def _plot(
    numbers: list[int], values: list[float], held: Collection[int], noun: str, quantity: str
) -> str:
    """The slices at the indices `held` are ringed."""
    figure = plots.new_figure(4.6, 2.6)
    axes = figure.subplots()
    axes.plot(numbers, values, marker="." if len(values) <= _MOST_DOTS else None, linewidth=1)
    rings = [numbers[index] for index in held], [values[index] for index in held]
    axes.plot(*rings, "o", fillstyle="none", color="C3", label="in this report")
    axes.set(xlabel=noun, ylabel=quantity)
    axes.locator_params("x", nbins=6, integer=True)
    axes.ticklabel_format(useOffset=False)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper right", frameon=False, fontsize="small")
    return plots.embedded(figure, f"{quantity} by {noun.lower()}")
