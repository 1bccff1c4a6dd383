"""An open series: its slices in the order and under the names that other viewers give them."""

import math
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from ctqfm.errors import InputError
from ctqfm.formats.dicom.header import DicomSource
from ctqfm.formats.runs import Place
from ctqfm.formats.source import Source
from ctqfm.viewer.grid import SAME_MM, Grid
from ctqfm.viewer.listing import Listed, image_number, is_one_slice


class Cut(NamedTuple):
    """What is drawn at one position in one plane.

    Attributes:
        layers: `before`, and any of `after` and `overlay`, as `(rows, columns)` float32.
    """

    name: str
    layers: dict[str, np.ndarray]
    note: str = ""


class Spot(NamedTuple):
    """Where a slice is stored, and what it is numbered there."""

    file: Source
    frame: int
    number: int
    place: Place | None


class Shown:
    """Files of one slice are read when it is asked for. Any other file is read now, and held.

    Attributes:
        noun: what its slices are called, by their InstanceNumber, frame number or index.
    """

    def __init__(self, listed: Listed) -> None:
        self.listed, first = listed, listed.files[0]
        self._held = None if is_one_slice(first) else listed.pairing.opens(first)
        shape: tuple[int, ...]
        if self._held is None:
            self.noun, self.units = "Image", first.format.units
            spots = [Spot(f, 0, image_number(f) or 0, f.place) for f in listed.files]
            if not all(image_number(f) is not None for f in listed.files):
                self.noun, spots = "Slice", _renumbered(_in_order(spots))
            self.spots, self.in_hu = _in_order(spots), self.units == "HU"
            shape, self._pixel_mm = (first.shape or ())[1:], getattr(first, "pixel_mm", None)
        else:
            reader, self.units = self._held.before, self._held.units
            self.noun = "Frame" if isinstance(first, DicomSource) else "Slice"
            frames = range(len(reader))
            self.spots = _in_order(
                [Spot(first, i, reader.number(i), reader.place(i)) for i in frames]
            )
            image = reader.slice(0)
            self.in_hu = getattr(image, "in_hu", self.units in ("HU", "line integrals"))
            shape, self._pixel_mm = (self._held.after or reader).shape[1:3], image.stated_mm
        self._shape = tuple(shape)
        self.grid = Grid.of([spot.place for spot in self.spots], *self._shape)

    def __len__(self) -> int:
        return len(self.spots)

    def name(self, index: int) -> str:
        spot = self.spots[index]
        position = spot.place and self.grid.position(0, spot.place.position_mm)
        return " · ".join(filter(None, (f"{self.noun} {spot.number}", position)))

    def cut(self, index: int) -> Cut:
        """The files' own values. A slice that cannot be read raises `InputError`."""
        pairing, spot = self.listed.pairing, self.spots[index]
        opened = self._held or pairing.opens(spot.file)
        results = {"after": opened.after, "overlay": opened.spread}
        layers = {name: _grey(r.slice(spot.frame).values) for name, r in results.items() if r}
        before = _grey(pairing.preview(opened.before.slice(spot.frame)))
        # A reconstruction from k-space may be only the middle of the field.
        top, left = np.subtract(before.shape, self._shape) // 2
        before = before[top : top + self._shape[0], left : left + self._shape[1]]
        layers = {"before": before, **layers}
        if any(layer.shape != self._shape for layer in layers.values()):
            raise InputError("the file has changed since its header was read")
        return Cut(self.name(index), layers, opened.note)

    def described(self) -> dict[str, Any]:
        """What the page needs to know of it. This holds no path, and no text from a header."""
        grid, mm = self.grid, [1.0, *(self._pixel_mm or (1.0, 1.0))]
        if grid.steps_mm is not None:
            mm[0] = float(np.linalg.norm(grid.steps_mm[0]))
        else:
            mm[0] = math.sqrt(mm[1] * mm[2])
        return {
            "words": asdict(self.listed.pairing.words),
            "overlay": "Uncertainty",
            "overlaid": "after" if self.listed.pairing.words.after else "before",
            "unit": "HU" * self.in_hu,
            "noun": self.noun,
            "numbers": [spot.number for spot in self.spots],
            "shape": grid.shape,
            "mm": mm,
            "measured": [grid.steps_mm is not None, *[self._pixel_mm is not None] * 2],
            "sliceAt": grid.slice_at.tolist(),
            "shifts": grid.shifts.tolist(),
            "planes": grid.planes(),
            "flat": grid.flat,
        }


def _renumbered(spots: list[Spot]) -> list[Spot]:
    return [spot._replace(number=number) for number, spot in enumerate(spots, 1)]


def _in_order(spots: list[Spot]) -> list[Spot]:
    """Along the normal, in the sense in which the numbers rise. Failing that, by number."""
    spots = sorted(spots, key=lambda spot: spot.number)
    places = [spot.place for spot in spots if spot.place]
    if len(places) < len(spots):
        return spots
    normal = np.cross(places[0].orientation[:3], places[0].orientation[3:])
    depths = np.array([place.position_mm for place in places]) @ normal
    order = np.argsort(depths)
    if (np.diff(depths[order]) < SAME_MM).any():
        return spots
    rises = spots[order[0]].number <= spots[order[-1]].number
    return [spots[index] for index in (order if rises else order[::-1])]


def _grey(image: Tensor) -> np.ndarray:
    real = image.abs() if image.is_complex() else image
    return (real.mean(-1) if real.ndim == 3 else real).cpu().numpy()
