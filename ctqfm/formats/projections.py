"""Measured projections as their files hold them: Data Exchange, MATLAB, TIFF and NumPy."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ctqfm.errors import InputError, NotApplicable, as_input_error
from ctqfm.formats.arrays import find_dataset, read_dataset, read_numbers
from ctqfm.formats.matlab import Variables, read_matlab
from ctqfm.units import unit_mm

_PIXEL_SIZE = "measurement/instrument/detector/actual_pixel_size_x"
_LISTED = 6


@dataclass(frozen=True)
class Projections:
    """A real array of two or three axes, and what its file says of it.

    Attributes:
        stated: keys of a geometry file.
        flats, darks: `(frames, slices, columns)`, with the beam on and off and no object.
        is_cut: whether only the wanted slices were read.
    """

    values: np.ndarray
    stated: dict[str, Any] = field(default_factory=dict)
    flats: np.ndarray | None = None
    darks: np.ndarray | None = None
    is_cut: bool = False


def read_projections(path: Path, variable: str | None, slices: slice) -> Projections:
    """`variable` names the array in a MATLAB or HDF5 file of no known layout."""
    suffix = path.suffix.lower()
    if suffix == ".mat":
        found = _from_matlab(read_matlab(path), variable)
    elif suffix in (".h5", ".hdf5", ".hdf"):
        import h5py

        with as_input_error("cannot read the HDF5 file"), h5py.File(path) as file:
            if variable:
                found = Projections(read_dataset(file, variable.strip("/")))
            else:
                found = _from_data_exchange(file, slices)
    else:
        found = Projections(read_numbers(path))
    values = found.values
    if values.dtype.kind not in "iuf" or values.ndim not in (2, 3):
        raise InputError(
            f"a sinogram must be real ([slices,] views, columns), not {values.dtype} {values.shape}"
        )
    return found


def _from_data_exchange(file: Any, slices: slice) -> Projections:
    data = find_dataset(file, "exchange/data")
    if data is None or data.ndim != 3:
        raise NotApplicable("not Data Exchange (name its sinogram with --variable)")

    def frames(name: str) -> np.ndarray | None:
        """As `(frames, slices, columns)`, whichever way it is stored."""
        if (dataset := find_dataset(file, name)) is None or not dataset.size:
            return None
        if dataset.ndim == 2:
            return read_dataset(file, name, (slices,))[None]
        if _attribute(dataset, "axes").startswith("y"):
            return read_dataset(file, name, (slices,)).swapaxes(0, 1)
        return read_dataset(file, name, (slice(None), slices))

    rows = data.shape[0 if _attribute(data, "axes").startswith("y") else 1]
    require_slices(slices, rows)
    try:
        values = np.asarray(frames("exchange/data"))
    except InputError as error:
        hint = "; take some of its rows with --slices" if "shape" in str(error) else ""
        raise InputError(f"{error}{hint}") from error
    stated: dict[str, Any] = {"beam": "parallel", "view_axis": 0}
    if (theta := find_dataset(file, "exchange/theta")) is not None:
        angles = read_dataset(file, "exchange/theta").ravel().astype(float)
        units = _attribute(theta, "units")
        in_radians = units.startswith("rad") if units else np.abs(angles).max() < 2.1 * math.pi
        stated["angles_degrees"] = np.degrees(angles) if in_radians else angles
    if (size := find_dataset(file, _PIXEL_SIZE)) is not None:
        mm = unit_mm(_attribute(size, "units")) or 0
        if mm := mm * float(read_dataset(file, _PIXEL_SIZE).flat[0]):
            stated["column_mm"] = mm
    fields = frames("exchange/data_white"), frames("exchange/data_dark")
    return Projections(values, stated, *fields, is_cut=True)


def require_slices(slices: slice, count: int) -> None:
    if (slices.start or 0) >= count or (slices.stop or 0) > count:
        raise InputError(f"--slices reaches past the file's {count} slices, which count from 0")


def _attribute(dataset: Any, name: str) -> str:
    value = np.ravel(dataset.attrs.get(name, ""))[0]
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).lower()


def _from_matlab(variables: Variables, variable: str | None) -> Projections:
    """The Helsinki laboratory's struct holds `sinogram`, and its geometry in `parameters`."""
    arrays = {
        name: value
        for name, value in variables.items()
        if isinstance(value, np.ndarray) and sum(side > 1 for side in value.shape) > 1
    }
    if variable:
        names = [name for name in (variable, f"{variable}.sinogram") if name in arrays]
    else:
        names = [name for name in arrays if name.endswith(".sinogram")]
    if len(names) != 1:
        listed = ", ".join(ascii(name)[1:-1] for name in [*arrays][:_LISTED]) or "none"
        if variable:
            raise InputError(f"the file has no array named {variable}; it has {listed}")
        raise NotApplicable(f"name the sinogram with --variable (the arrays are {listed})")
    found, prefix = Projections(arrays[names[0]]), f"{names[0].rpartition('.')[0]}.parameters."
    parameters = {k.removeprefix(prefix): v for k, v in variables.items() if k.startswith(prefix)}
    if not parameters:
        return found
    if found.values.ndim == 3:
        raise InputError("the struct holds a cone-beam scan; only its 2-D sinograms can be used")
    with as_input_error("cannot read the struct's parameters"):
        return replace(found, stated=_helsinki_geometry(parameters))


def _helsinki_geometry(parameters: dict[str, Any]) -> dict[str, Any]:
    if not (unit := unit_mm(str(parameters.get("distanceUnit", "mm")))):
        raise InputError("the struct's distanceUnit is not a known unit of length")

    def length(*names: str) -> float:
        """The first that is there. Their names changed when binning became a later step."""
        for name in names:
            if name in parameters:
                return float(parameters[name].item()) * unit
        raise InputError(f"the struct's parameters lack {names[0]}")

    if "angles" not in parameters:
        raise InputError("the struct's parameters lack angles")
    source_mm, detector_mm = length("distanceSourceOrigin"), length("distanceSourceDetector")
    pixel_mm = length("effectivePixelSizePost", "effectivePixelSize")
    return {
        "beam": "fan",
        "source_mm": source_mm,
        "detector_mm": detector_mm,
        "column_mm": pixel_mm * detector_mm / source_mm,
        "pixel_mm": pixel_mm,
        "angles_degrees": parameters["angles"].ravel().astype(float),
    }
