"""One series as one array, with its place in the patient."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctqfm.errors import InputError, naming
from ctqfm.formats.dicom import Dicom
from ctqfm.formats.dicom.header import DicomSource
from ctqfm.formats.dicom.reading import DicomReader
from ctqfm.formats.runs import find_runs
from ctqfm.formats.search import find_sources

_AXIAL = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
_SAME_MM = 0.01


@dataclass(frozen=True)
class Stack:
    """Slices ordered along their normal.

    Attributes:
        hu: `(slices, rows, columns)` float32.
        affine: from (column, row, slice) to DICOM's LPS coordinates in mm. Its slice step is the
            mean one, so a gantry tilt is kept as shear and uneven spacing is evened out.
        numbered_backwards: whether InstanceNumber falls along the normal.
        is_even: whether the slices are one run, with no gap between them.
    """

    hu: np.ndarray
    affine: np.ndarray
    numbered_backwards: bool
    is_even: bool


def read_stack(path: str | Path) -> Stack:
    """Read one file, or a folder that holds one series with one slice at each position."""
    found = find_sources(path, [Dicom("HU")]).require_all()
    headers = [source for source in found if isinstance(source, DicomSource)]
    _require_one_stack(headers, path)
    headers.sort(key=lambda header: header.depth_mm or 0)
    orientation = np.array(headers[0].orientation or _AXIAL)
    normal = np.cross(orientation[:3], orientation[3:])
    hu = np.empty((sum(header.shape[0] for header in headers), *headers[0].shape[1:]), np.float32)
    positions: list[tuple[float, ...]] = []
    spacings, all_even = [], True
    for header in headers:
        with naming(header.path):
            reader = DicomReader(header, "HU")
            all_even &= len(reader.runs()) == 1
            for image, position in zip(reader, reader.positions, strict=True):
                if position is None and len(hu) > 1:
                    raise InputError("ImagePositionPatient is missing, so slices have no order")
                hu[len(positions)] = image.values
                positions.append(position or (0.0, 0.0, 0.0))
                spacings.append(image.pixel_mm)
    if np.ptp(spacings, axis=0).max() > 1e-3:
        raise InputError(f"the slices in {path} differ in PixelSpacing")
    depths = np.array(positions) @ normal
    order = np.argsort(depths)
    if (np.diff(depths[order]) < _SAME_MM).any():
        raise InputError(f"{path} has several slices at one position; load each acquisition alone")
    first, last = np.array(positions)[order[[0, -1]]]
    affine = np.eye(4)
    affine[:3, 0] = orientation[:3] * spacings[0][1]
    affine[:3, 1] = orientation[3:] * spacings[0][0]
    affine[:3, 2] = (last - first) / (len(hu) - 1) if len(hu) > 1 else normal
    affine[:3, 3] = first
    in_order = (np.diff(order) > 0).all()
    start, end = headers[0].instance_number, headers[-1].instance_number
    backwards = start.isdecimal() and end.isdecimal() and int(start) > int(end)
    is_even = len(find_runs([header.place for header in headers])) == 1
    return Stack(hu if in_order else hu[order], affine, backwards, is_even and all_even)


def _require_one_stack(headers: list[DicomSource], path: str | Path) -> None:
    if (count := len({header.series for header in headers})) > 1:
        raise InputError(f"{path} holds {count} series; give a folder with one")
    orientations = [header.orientation or _AXIAL for header in headers]
    if len({h.shape[1:] for h in headers}) > 1 or np.ptp(orientations, axis=0).max() > 1e-3:
        raise InputError(f"the slices in {path} differ in size or orientation")
