"""A volume as the slices that the scanner made, whatever the order of its axes."""

import hashlib
import math
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import torch

from ctqfm.errors import InputError, NotApplicable
from ctqfm.formats.format import Reader
from ctqfm.formats.runs import Place, Run
from ctqfm.hounsfield import looks_like_ct, require_hu
from ctqfm.padding import find_padding
from ctqfm.series import Spacing
from ctqfm.slices import Slice
from ctqfm.units import MIN_SIDE, Units, require_size

_LIKE_PADDING_HU = -3024.0
# By the patient axis that a plane is normal to, the usual directions along a row and down a column.
_USUAL_DIRECTIONS = np.array(
    [[(0, 1, 0), (0, 0, -1)], [(1, 0, 0), (0, 0, -1)], [(1, 0, 0), (0, 1, 0)]]
)


@dataclass(frozen=True)
class Volume:
    """A file's voxels and geometry.

    Attributes:
        stored: `(x, y[, z, ...])`. The values are `stored * slope + intercept`.
        affine: from (x, y, z) to DICOM's patient coordinates in mm.
        header: the NIfTI header that it was read with, if it was.
        itk_geometry: ITK's spacing, direction and origin, if it was read with them in mm.
        later_steps: the distance along each axis after the third.
    """

    stored: np.ndarray
    affine: np.ndarray
    slope: float = 1.0
    intercept: float = 0.0
    header: Any = None
    itk_geometry: tuple[Any, Any, Any] | None = None
    later_steps: tuple[float, ...] = ()


class VolumeReader(Reader):
    """Slices are turned to DICOM's usual orientation, and ordered along their normal.

    A volume that `is_map`, as of uncertainty, lies as CT does, but its values are not anatomy's.
    """

    def __init__(self, volume: Volume, units: Units, is_map: bool = False) -> None:
        self._volume, self._is_ct = volume, units == "HU"
        sizes = (*volume.stored.shape, 1)[:3]
        steps = volume.affine[:3, :3].T
        if not np.isfinite(volume.affine).all() or abs(np.linalg.det(steps)) < 1e-15:
            raise InputError("the volume's header gives it no voxel size or no orientation")
        self._axes, self._flips = _layout(steps, sizes) if self._is_ct else ((2, 1, 0), ())
        self._slices = self._as_slices(volume.stored)
        self.shape = (math.prod(self._slices.shape[:-2]), *self._slices.shape[-2:])
        require_size(*self.shape)
        ends = [sizes[axis] - 1 if axis in self._flips else 0 for axis in range(3)]
        self._origin_mm = (volume.affine @ [*ends, 1])[:3]
        self._steps_mm = np.stack([steps[a] * (-1 if a in self._flips else 1) for a in self._axes])
        # NIfTI keeps single precision, so this recovers the decimal that the scanner wrote.
        down, across = (float(f"{mm:.6g}") for mm in np.linalg.norm(self._steps_mm[1:], axis=1))
        self._pixel_mm = (down, across)
        self._is_whole = self._is_ct and all(map(_is_whole, map(self._values, range(len(self)))))
        self._has_nan = volume.stored.dtype.kind == "f" and bool(np.isnan(volume.stored.min()))
        if self._is_ct and not is_map:
            self._require_ct()

    def _require_ct(self) -> None:
        taken = np.unique(np.linspace(0, len(self) - 1, 16).astype(int))
        sample = np.stack([self._values(index) for index in taken])
        if looks_like_ct(sample):
            require_hu(sample)
        else:
            raise NotApplicable(
                "not CT in HU (by its values: labels, MR, or CT stored as HU + 1024)"
            )

    def _as_slices(self, stored: np.ndarray) -> np.ndarray:
        """A view as `(..., slices, rows, columns)`."""
        view = np.flip(np.atleast_3d(stored), self._flips)
        return view.transpose(*range(view.ndim - 1, 2, -1), *self._axes)

    def _values(self, index: int) -> np.ndarray:
        stored = self._slices[np.unravel_index(index, self._slices.shape[:-2])]
        values = np.array(stored, np.float32, order="C")
        return values * np.float32(self._volume.slope) + np.float32(self._volume.intercept)

    def slice(self, index: int) -> Slice:
        values = torch.from_numpy(self._values(index))
        if values.isinf().any():
            raise InputError("the image holds infinite values")
        padding = values.isnan()
        if self._is_ct:
            padding |= find_padding(values.nan_to_num(_LIKE_PADDING_HU))
        identity = f"{hashlib.sha256(values.numpy().data).hexdigest()} {index}"
        return Slice(values, self._pixel_mm, padding, identity)

    def runs(self) -> list[Run]:
        count, spacing = self._slices.shape[-3], Spacing.between(*self._steps_mm)
        return [([*range(start, start + count)], spacing) for start in range(0, len(self), count)]

    def place(self, index: int) -> Place | None:
        header = self._volume.header
        if header is not None and not (header["sform_code"] or header["qform_code"]):
            return None  # its axes are only assumed, so left and right are unknown
        volume, level = divmod(index, self._slices.shape[-3])
        through, down, across = self._steps_mm
        orientation = np.r_[across / self._pixel_mm[1], down / self._pixel_mm[0]]
        position = self._origin_mm + level * through
        return Place(volume, "", (*position.tolist(),), (*orientation.tolist(),), self._pixel_mm)

    def number(self, index: int) -> int:
        count = self._slices.shape[-3]
        level = index % count
        return index - level + (count - level if self._axes[0] in self._flips else level + 1)

    def misplaced(self, other: Reader) -> str | None:
        if (reason := super().misplaced(other)) or not isinstance(other, VolumeReader):
            return reason
        spans = np.subtract(self._slices.shape[-3:], 1)
        drift_mm = np.abs(spans[:, None] * (self._steps_mm - other._steps_mm)).sum(0)
        apart_mm = np.linalg.norm(np.abs(self._origin_mm - other._origin_mm) + drift_mm)
        if apart_mm > 0.25 * min(self._pixel_mm):
            return f"lies up to {apart_mm:.3g} mm from its reference; resample it to the same grid"
        return None

    def encode(self, index: int, image: np.ndarray) -> np.ndarray:
        """Whole HU stay whole."""
        if not self._is_whole:
            return image
        rounded = np.rint(image).clip(-(2**15), 2**15 - 1)
        return rounded if self._has_nan else rounded.astype(np.int16)

    def with_slices(self, images: np.ndarray) -> Volume:
        """The volume with new values. Whole HU keep its type, and all else is float32."""
        old = self._volume.stored
        is_rounded = images.dtype.kind == "i"
        kind = np.promote_types(old.dtype, np.int16) if is_rounded else np.dtype(np.float32)
        stored = np.empty(old.shape, kind.newbyteorder("="), order="F")
        self._as_slices(stored)[...] = images.reshape(self._slices.shape)
        return replace(self._volume, stored=stored, slope=1.0, intercept=0.0)


def _is_whole(values: np.ndarray) -> bool:
    return not ((np.abs(values - np.rint(values)) > 0) | (np.abs(values + 0.5) > 2**15)).any()


def _layout(steps: np.ndarray, sizes: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The axes through, down and across the scanner's slices, and those that run backwards.

    A scanner's slices have square pixels. Where that leaves a choice, they are the axial ones.
    """
    lengths = np.linalg.norm(steps, axis=1)
    units = steps / lengths[:, None]

    def likelihood(plane: tuple[int, int]) -> tuple[bool, bool, float]:
        is_square = math.isclose(lengths[plane[0]], lengths[plane[1]], rel_tol=1e-3)
        axial = abs(np.cross(*units[[*plane]])[2])
        return min(sizes[axis] for axis in plane) >= MIN_SIDE, is_square, axial

    plane = max(combinations(range(3), 2), key=likelihood)
    usual = _USUAL_DIRECTIONS[np.abs(np.cross(*units[[*plane]])).argmax()]
    across, down = sorted(plane, key=lambda axis: -abs(units[axis] @ usual[0]))
    through = 3 - across - down
    wanted = {across: usual[0], down: usual[1], through: np.cross(*usual)}
    return (through, down, across), tuple(a for a, to in wanted.items() if units[a] @ to < 0)
