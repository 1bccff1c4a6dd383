"""A figure of each slice, plotted along its series."""

import io
from collections.abc import Collection, Sequence

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def along_series(
    numbers: Sequence[int], values: Sequence[float], held: Collection[int], noun: str, quantity: str
) -> str:
    """Inline SVG on white, for screen and paper. The slices at the indices `held` are ringed."""
    figure = Figure((4.6, 2.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(numbers, values, marker="." if len(values) <= 64 else None, linewidth=1)
    rings = [numbers[index] for index in held], [values[index] for index in held]
    axes.plot(*rings, "o", fillstyle="none", color="C3", label="in this report")
    axes.set(xlabel=noun, ylabel=quantity)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.ticklabel_format(useOffset=False)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper right", frameon=False, fontsize="small")
    with matplotlib.rc_context({"svg.hashsalt": "ctqfm", "svg.fonttype": "none"}):
        figure.savefig(file := io.StringIO(), format="svg", metadata=_NO_METADATA)
    return "<svg" + file.getvalue().partition("<svg")[2]
