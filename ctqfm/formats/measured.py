"""An open file of projections, as sinograms of line integrals with one settled geometry."""

import threading
from typing import Any, NamedTuple

import numpy as np
import torch

from ctqfm.errors import InputError, UsageError
from ctqfm.formats.format import Reader
from ctqfm.formats.projections import Projections, require_slices
from ctqfm.physics import Projector
from ctqfm.physics.counts import are_counts, from_counts, from_integrals, without_stripes
from ctqfm.physics.scan import Scan
from ctqfm.posterior.fit import Fit
from ctqfm.posterior.survey import survey
from ctqfm.slices import Slice
from ctqfm.units import MAX_PIXELS

MAX_RAYS = 2**26
_TYPICAL_SLICES = 5  # whose mean stands for a stack, in finding its axis and checking its fit
_ANGLE_KEYS = {"angles_degrees", "arc_degrees", "start_degrees"}


class Settled(NamedTuple):
    projector: Projector
    fit: Fit
    notes: tuple[str, ...]


class Sinogram(Slice):
    """`(views, columns)` line integrals.

    Attributes:
        file: its reader, which holds the scan.
        in_hu: whether its image is in HU. If no size is known, it is in attenuation per pixel.
    """

    file: "SinogramReader"
    in_hu: bool


class SinogramReader(Reader):
    """`stated` holds a geometry file's keys, which come before those of the data's own file."""

    def __init__(
        self, found: Projections, stated: dict[str, Any], slices: slice, removes_stripes: bool
    ) -> None:
        keys = _merged(found.stated, stated)
        values = _by_slice(found.values, keys)
        fields = [_mean_frame(each, values) for each in (found.flats, found.darks)]
        if not found.is_cut:
            require_slices(slices, len(values))
            values, fields = values[slices], [f if f is None else f[slices] for f in fields]
        self._values, self._fields, self._removes_stripes = values, fields, removes_stripes
        self.shape, self.is_stack = values.shape, found.values.ndim == 3
        self.scan = _scan(keys, *values.shape[1:])
        self._arc_is_known = self.scan.has_size or bool(_ANGLE_KEYS & keys.keys())
        self._typical = np.unique((np.arange(_TYPICAL_SLICES) + 0.5) * len(self) // _TYPICAL_SLICES)
        self._are_counts = self._holds_counts()
        self._settled: Settled | None = None
        self._lock = threading.Lock()
        self._require_room(self.scan.projector())

    def slice(self, index: int) -> Sinogram:
        sinogram = Sinogram(torch.from_numpy(self._integrals(index)[0]), identity=str(index))
        sinogram.file, sinogram.in_hu = self, self.scan.has_size
        return sinogram

    def settled(self) -> Settled:
        """Found once for all the slices, so that they line up."""
        with self._lock:
            self._settled = self._settled or self._settle()
        return self._settled

    def _settle(self) -> Settled:
        integrals, filled = zip(*(self._integrals(int(i)) for i in self._typical), strict=True)
        mean, given = np.mean(integrals, 0), self.scan.measured_geometry()
        geometry, fit, found = survey(mean, given, arc_is_known=self._arc_is_known)
        notes = []
        if self._are_counts and self._fields[0] is None:
            notes.append("the values are taken as counts, and the open beam from the air in them")
        if any(filled):
            notes.append(f"{np.mean(filled) / mean.size:.2%} of the rays are dead, and filled in")
        if not self.scan.has_size:
            notes.append("no pixel size is stated, so the result is attenuation per pixel, not HU")
        projector = self.scan.projector(geometry)
        self._require_room(projector)
        return Settled(projector, fit, (*notes, *found))

    def _holds_counts(self) -> bool:
        if self.scan.values:
            return self.scan.values == "counts"
        if any(each is not None for each in self._fields):
            return True
        return are_counts(self._values[self._typical.astype(int)].mean(0, dtype=float))

    def _integrals(self, index: int) -> tuple[np.ndarray, int]:
        values = np.array(self._values[index], np.float32, order="C")
        if self._are_counts:
            flat, dark = (each if each is None else each[index] for each in self._fields)
            integrals, filled = from_counts(values, flat, dark)
        else:
            integrals, filled = from_integrals(values)
        if self._removes_stripes:
            integrals = without_stripes(integrals)
        return np.ascontiguousarray(integrals, np.float32), filled

    def _require_room(self, projector: Projector) -> None:
        rows, columns = projector.shape
        if len(self) * rows * columns > MAX_PIXELS:
            raise InputError(
                f"{len(self)} slices of {rows} x {columns} pass the limit of {MAX_PIXELS:,} pixels "
                "a file; take some of them with --slices"
            )


def _merged(own: dict[str, Any], stated: dict[str, Any]) -> dict[str, Any]:
    """Stated angles replace the file's own, and a stated pitch the pixel size that went with it."""
    replaced = {"angles_degrees"} if "arc_degrees" in stated else set()
    replaced |= {"pixel_mm"} if "column_mm" in stated else set()
    keys = {key: value for key, value in own.items() if key not in replaced} | stated
    if "angles_degrees" in own.keys() - replaced - stated.keys():
        keys["angles_degrees"] = own["angles_degrees"] + keys.pop("start_degrees", 0)
    return keys


def _scan(keys: dict[str, Any], views: int, columns: int) -> Scan:
    wanted = (
        len(keys["angles_degrees"]) if "angles_degrees" in keys else keys.get("views", views),
        keys.get("columns", columns),
    )
    if wanted != (views, columns):
        is_transposed = wanted[0] == columns and keys.get("columns", views) == views
        hint = "; it looks transposed (state 'view_axis: 1')" if is_transposed else ""
        raise InputError(
            f"the sinogram is {(views, columns)}, "
            f"and the geometry has {wanted[0]} views of {wanted[1]} columns{hint}"
        )
    if views * columns > MAX_RAYS:
        raise InputError(f"a sinogram of {(views, columns)} passes the limit of {MAX_RAYS:,} rays")
    is_fan = bool(keys.keys() & {"column_mm", "source_mm", "detector_mm", "curved"})
    is_fan = is_fan or {"image_size", "pixel_mm"} <= keys.keys()
    keys = {"beam": "fan" if is_fan else "parallel", "views": views, "columns": columns} | keys
    try:
        return Scan(**keys)
    except UsageError as error:
        raise InputError(str(error)) from error


def _by_slice(values: np.ndarray, keys: dict[str, Any]) -> np.ndarray:
    """As `(slices, views, columns)`."""
    axis = keys.get("view_axis")
    if axis is None:
        axis = _view_axis(values, keys) if values.ndim == 3 else 0
    if axis >= values.ndim:
        raise InputError(f"view_axis is {axis}, and the array has only {values.ndim} axes")
    moved = np.moveaxis(values, axis, -2)
    return moved if moved.ndim == 3 else moved[None]


def _view_axis(values: np.ndarray, keys: dict[str, Any]) -> int:
    """1 for a stack of sinograms, and 0 for a stack of radiographs.

    Between views the shadow moves and keeps its sum. Between slices its sum changes too.
    """
    views = len(keys["angles_degrees"]) if "angles_degrees" in keys else keys.get("views")
    if views is not None:
        return 0 if views == len(values) != values.shape[1] else 1
    if min(values.shape[:2]) < 4:
        return 0 if values.shape[1] < 4 <= len(values) else 1
    some = values[:: len(values) // 16 + 1, :: values.shape[1] // 16 + 1].astype(float)
    some = np.nan_to_num(some, nan=0, posinf=0, neginf=0)
    if keys.get("values", "counts" if some.max() > 100 else None) == "counts":
        some = np.log(some.clip(1e-3 * some.max()))
    with np.errstate(divide="ignore", invalid="ignore"):
        changes = [some.mean(2).var(axis).mean() / some.var(axis).mean() for axis in (0, 1)]
    is_moving = some.var(0).mean() > 0.1 * some.var(1).mean()
    return 0 if is_moving and changes[0] < changes[1] / 4 else 1


def _mean_frame(frames: np.ndarray | None, values: np.ndarray) -> np.ndarray | None:
    """`(slices, columns)`, from one frame or several."""
    if frames is None:
        return None
    shape = (len(values), values.shape[2])
    is_one_row = frames.shape[-1:] == shape[1:] and len(values) == 1 and frames.ndim < 3
    if frames.dtype.kind not in "iuf" or not (is_one_row or frames.shape[-2:] == shape):
        raise InputError(f"flats and darks must be ([frames,] {shape[0]}, {shape[1]}) numbers")
    return frames.reshape(-1, *shape).mean(0, dtype=float)
