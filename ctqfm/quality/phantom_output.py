"""Real phantoms' measures side by side: as a table, as JSON, and as a page with their curves."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ctqfm.quality.intervals import Interval
from ctqfm.quality.page import element, table, write_page
from ctqfm.quality.phantom import LEAST_CNR, TASK_MM, InsertMeasures, PhantomMeasures
from ctqfm.quality.plots import embedded, figures, new_figure, plot

NOTES = (
    "Intervals are 95%. Slices count from 1 along the scan's axis.",
    f"d' is the NPWE observer's, for a {TASK_MM:g} mm disk at the insert's contrast.",
    f"* marks a TTF whose contrast is under {LEAST_CNR:g} times the noise of the mean slice.",
)


@dataclass(frozen=True)
class Column:
    """One series as it was stored, or after a denoiser.

    Attributes:
        number: the series', from 1.
        slices: one that gives the noise, and one through the inserts if there are any, by index.
    """

    number: int
    path: str
    denoiser: str | None
    measures: PhantomMeasures
    slices: dict[int, np.ndarray]

    @property
    def name(self) -> str:
        return f"Series {self.number}" + (f", {self.denoiser}" if self.denoiser else "")


def phantom_table(columns: Sequence[Column]) -> list[list[str]]:
    """A row for each measure, under a heading. An insert keeps its rows across the columns."""
    every = [column.measures for column in columns]

    def row(name: str, cells: Iterable[object], spec: str = "") -> list[str]:
        return [name, *("" if cell is None else format(cell, spec) for cell in cells)]

    rows = [
        row("", (column.name for column in columns)),
        row("Slices for noise", map(_noise_place, every)),
        row("HU there", (each.background_hu for each in every), "z.1f"),
        row("Noise, HU", (each.noise_hu for each in every), ".2f"),
        row("NPS mean frequency, 1/mm", (each.nps_mean_per_mm for each in every), ".3f"),
    ]
    for number, found in enumerate(_matched(every), 1):
        first = next(filter(None, found))
        size = f"{2 * first.rod.radius_mm:.0f} mm in slices {_span(first.rod.slices)}"
        rows += [
            row(f"Insert {number}, {size}: HU", (each and each.hu for each in found), "z.1f"),
            row(f"Insert {number}: TTF 50%, 1/mm", (each and _ttf(each) for each in found)),
            row(f"Insert {number}: d'", (each and each.detectability for each in found), ".1f"),
        ]
    return rows


def _ttf(insert: InsertMeasures) -> str:
    return f"{insert.ttf50_per_mm:.3f}" + "*" * (insert.cnr < LEAST_CNR)


def _noise_place(measures: PhantomMeasures) -> str:
    regions = measures.regions
    return _span(regions.noise_slices) + ("" if regions.is_uniform else ", between inserts")


def _span(indices: Sequence[int]) -> str:
    first, last = indices[0] + 1, indices[-1] + 1
    some = f"{len(indices)} of " if len(indices) <= last - first else ""
    return f"{some}{first}-{last}" if last > first else str(first)


def _matched(every: Sequence[PhantomMeasures]) -> list[list[InsertMeasures | None]]:
    """Inserts by their order of density, or by their HU where one series shows fewer."""
    from scipy.optimize import linear_sum_assignment

    most = max((each.inserts for each in every), key=len)
    rows: list[list[InsertMeasures | None]] = [[None] * len(every) for _ in most]
    for column, each in enumerate(every):
        apart = np.subtract.outer([i.hu.value for i in most], [i.hu.value for i in each.inserts])
        places = range(len(most)) if len(each.inserts) == len(most) else None
        for row, insert in zip(
            places or linear_sum_assignment(apart**2)[0], each.inserts, strict=True
        ):
            rows[row][column] = insert
    return rows


def phantom_json(column: Column) -> dict[str, Any]:
    measures, spectrum = column.measures, column.measures.spectrum
    return {
        "number": column.number,
        "path": column.path,
        "denoiser": column.denoiser,
        "pixel_mm": measures.pixel_mm,
        "noise_slices": [index + 1 for index in measures.regions.noise_slices],
        "has_uniform_slices": measures.regions.is_uniform,
        **with_intervals(
            background_hu=measures.background_hu,
            noise_hu=measures.noise_hu,
            nps_mean_per_mm=measures.nps_mean_per_mm,
        ),
        "nps": {"per_mm": spectrum.per_mm.tolist(), "hu2_mm2": spectrum.power.tolist()},
        "inserts": [
            {
                **with_intervals(
                    hu=each.hu, ttf50_per_mm=each.ttf50_per_mm, detectability=each.detectability
                ),
                "contrast_hu": each.contrast_hu,
                "cnr": each.cnr,
                "diameter_mm": 2 * each.rod.radius_mm,
                "row": each.rod.centre_mm[0] / measures.pixel_mm,
                "column": each.rod.centre_mm[1] / measures.pixel_mm,
                "slices": [index + 1 for index in each.rod.slices],
                "ttf": {
                    "per_mm": each.transfer.per_mm[::2].tolist(),
                    "share": each.transfer.share[::2].tolist(),
                },
            }
            for each in measures.inserts
        ],
    }


def with_intervals(**values: Interval) -> dict[str, Any]:
    """Each value under its name, and its ends under `NAME_interval`."""
    content: dict[str, Any] = {}
    for name, (value, *ends) in values.items():
        content |= {name: value, f"{name}_interval": ends}
    return content


def write_phantom_page(columns: Sequence[Column], path: Path) -> None:
    spectra = {column.name: column.measures.spectrum for column in columns}
    drawn = {
        "Noise power spectrum": plot(
            {name: (each.per_mm, each.power) for name, each in spectra.items()}, "HU² mm²"
        )
    }
    for number, found in enumerate(_matched([column.measures for column in columns]), 1):
        curves = {}
        for column, insert in zip(columns, found, strict=True):
            if insert:
                shown = insert.transfer.per_mm <= 0.5 / column.measures.pixel_mm
                curves[column.name] = insert.transfer.per_mm[shown], insert.transfer.share[shown]
        contrast_hu = next(filter(None, found)).contrast_hu
        caption = f"Task transfer function of insert {number}, at {contrast_hu:+.0f} HU"
        drawn[caption] = plot(curves, "Share of the contrast")
    body = [table(phantom_table(columns)), element("p", " ".join(NOTES)), figures(drawn)]
    body += [element("h2", "Where it was measured")]
    body += [figures({column.name: _regions(column) for column in columns})]
    write_page("ctqfm phantom measures", body, path)


def _regions(column: Column) -> str:
    from matplotlib.patches import Circle, Rectangle

    measures, figure = column.measures, new_figure(4.6, 2.9)
    level, half = measures.background_hu.value, max(150, 4 * measures.noise_hu.value)
    panels = figure.subplots(1, len(column.slices), squeeze=False)[0]
    for axes, (index, hu) in zip(panels, column.slices.items(), strict=True):
        image = axes.imshow(hu, cmap="gray", vmin=level - half, vmax=level + half)
        axes.set(title=f"Slice {index + 1}", xticks=[], yticks=[])
        for its, top, left, side in measures.regions.squares:
            if its == index:
                axes.add_patch(Rectangle((left, top), side, side, fill=False, color="C1", lw=0.5))
        for number, insert in enumerate(measures.inserts, 1):
            if insert.rod.slices[0] <= index <= insert.rod.slices[-1]:
                y, x = np.divide(insert.rod.centre_mm, measures.pixel_mm)
                reach = (insert.rod.radius_mm + insert.rod.reach_mm) / measures.pixel_mm
                axes.add_patch(Circle((x, y), reach, fill=False, color="C1", lw=0.6))
                axes.text(x, y, str(number), color="C1", ha="center", va="center", size="small")
    figure.colorbar(image, ax=panels, label="HU", location="bottom", shrink=0.6)
    return embedded(figure, "The regions of interest")
