"""Plain arrays in NumPy, TIFF and HDF5 files: raw data, and its reconstructions."""

import math
from pathlib import Path

import numpy as np
import torch

from ctqfm.errors import InputError, as_input_error
from ctqfm.formats.format import Reader
from ctqfm.io.atomic import atomic_file
from ctqfm.slices import Slice

MAX_VALUES = 2**30


class ArrayReader(Reader):
    """The slices along an array's first axis, in single precision."""

    def __init__(self, values: np.ndarray, is_stack: bool = True) -> None:
        self._values, self.shape, self.is_stack = values, values.shape, is_stack

    def slice(self, index: int) -> Slice:
        kind = np.complex64 if np.iscomplexobj(self._values) else np.float32
        values = np.array(self._values[index], kind, order="C")
        return Slice(torch.from_numpy(values), identity=str(index))


def read_array(path: Path) -> np.ndarray:
    """A `.npy` or TIFF file's finite numbers. Nothing is unpickled."""
    with as_input_error("cannot read the array"):
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                np.lib.format.read_magic(file)
            values = np.load(path, mmap_mode="r")
            require_values(values.shape)
            return finite(values)
        import tifffile

        with tifffile.TiffFile(path) as tiff:
            if len(tiff.series) != 1:
                raise InputError(f"the TIFF holds {len(tiff.series)} series of images, not one")
            require_values(tiff.series[0].shape)
            return finite(tiff.asarray())


def read_images(path: Path) -> ArrayReader:
    """What `write_array` wrote, as `(slices, rows, columns)`."""
    if path.suffix.lower() == ".h5":
        import h5py

        with as_input_error("cannot read the HDF5 file"), h5py.File(path) as file:
            values = file["reconstruction"][()]
    else:
        values = read_array(path)
    return ArrayReader(values.reshape(-1, *values.shape[-2:]))


def write_array(values: np.ndarray, path: Path) -> None:
    """In the format that the name ends with. HDF5 gets fastMRI's dataset `reconstruction`."""
    with as_input_error(f"cannot write {path}"), atomic_file(path) as file:
        if path.suffix.lower() == ".npy":
            np.save(file, values)
        elif path.suffix.lower() == ".h5":
            import h5py

            with h5py.File(file, "w") as output:
                output["reconstruction"] = values
        else:
            import tifffile

            tifffile.imwrite(file, values, photometric="minisblack")


def require_values(shape: tuple[int, ...]) -> None:
    if not 0 < math.prod(shape) <= MAX_VALUES:
        raise InputError(f"the array's shape is {shape}; it must hold 1 to {MAX_VALUES:,} values")


def finite(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "iufc":
        raise InputError(f"the array holds {values.dtype}, not numbers")
    if not all(np.isfinite(part).all() for part in np.atleast_2d(values)):
        raise InputError("the array holds NaN or infinite values")
    return values
