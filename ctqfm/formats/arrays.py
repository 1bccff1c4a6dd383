"""Plain arrays in NumPy, TIFF, HDF5 and MATLAB files: raw data, and its reconstructions."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ctqfm.errors import InputError, as_input_error
from ctqfm.formats.format import Reader
from ctqfm.io.atomic import atomic_file
from ctqfm.slices import Slice

MAX_VALUES = 2**30
_RESULT = "reconstruction"


class ArrayReader(Reader):
    """The slices along an array's first axis, in single precision."""

    def __init__(self, values: np.ndarray, is_stack: bool = True) -> None:
        self._values, self.shape, self.is_stack = values, values.shape, is_stack

    def slice(self, index: int) -> Slice:
        kind = np.complex64 if np.iscomplexobj(self._values) else np.float32
        values = np.array(self._values[index], kind, order="C")
        return Slice(torch.from_numpy(values), identity=str(index))


def read_array(path: Path) -> np.ndarray:
    """A `.npy` or TIFF file's finite numbers."""
    return finite(read_numbers(path))


def read_numbers(path: Path) -> np.ndarray:
    """A `.npy` or TIFF file's array, which may hold NaN. Nothing is unpickled."""
    with as_input_error("cannot read the array"):
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                np.lib.format.read_magic(file)
            values = np.load(path, mmap_mode="r")
            require_values(values.shape)
            return values
        import tifffile

        # An OME-TIFF's header could name other files to be read.
        with tifffile.TiffFile(path, is_ome=False) as tiff:
            if len(tiff.series) != 1:
                raise InputError(f"the TIFF holds {len(tiff.series)} series of images, not one")
            require_values(tiff.series[0].shape)
            return tiff.asarray()


def find_dataset(file: Any, name: str) -> Any:
    """A dataset of an open HDF5 file, or None. It is refused if it would read other files."""
    import h5py

    node = file
    for part in name.split("/"):
        link = node.get(part, getlink=True) if isinstance(node, h5py.Group) else None
        if link is None:
            return None
        if isinstance(link, h5py.ExternalLink):
            raise InputError(f"{name} is a link to another file, which is not followed")
        node = node[part]
    if not isinstance(node, h5py.Dataset):
        return None
    if node.file != file or node.external or node.is_virtual:
        raise InputError(f"{name} is stored in other files, which are not read")
    return node


def read_dataset(file: Any, name: str, part: tuple[slice, ...] = ()) -> np.ndarray:
    """A dataset of an open HDF5 file, or `part` of it, with its size checked first."""
    dataset = find_dataset(file, name)
    if dataset is None:
        raise InputError(f"the file has no dataset named {name}")
    require_values(np.broadcast_to(False, dataset.shape or ())[part].shape)
    require_values(dataset.chunks or ())
    if dataset.dtype.itemsize > 16 and dataset.size * dataset.dtype.itemsize > MAX_VALUES:
        raise InputError(f"{name} does not hold plain numbers")
    return np.asarray(dataset[part])


def read_images(path: Path) -> ArrayReader:
    """What `write_array` wrote, as `(slices, rows, columns)`."""
    if path.suffix.lower() == ".h5":
        import h5py

        with as_input_error("cannot read the HDF5 file"), h5py.File(path) as file:
            values = read_dataset(file, _RESULT)
    elif path.suffix.lower() == ".mat":
        from ctqfm.formats.matlab import read_matlab  # it imports this module

        values = np.asarray(read_matlab(path).get(_RESULT))
    else:
        values = read_array(path)
    return ArrayReader(values.reshape(-1, *values.shape[-2:]))


def write_array(values: np.ndarray, path: Path, units: str | None = None) -> None:
    """In the format that the name ends with. All but `.npy` can state the `units`.

    In HDF5 and MATLAB files the array is named `reconstruction`, as fastMRI's is.
    """
    suffix, stated = path.suffix.lower(), {"units": units} if units else {}
    with as_input_error(f"cannot write {path}"), atomic_file(path) as file:
        if suffix == ".npy":
            np.save(file, values)
        elif suffix == ".h5":
            import h5py

            with h5py.File(file, "w") as output:
                output.create_dataset(_RESULT, data=values).attrs.update(stated)
        elif suffix == ".mat":
            from scipy.io import savemat

            savemat(file, {_RESULT: values, **stated})
            # SciPy's heading holds the time, which would make equal results differ.
            file.seek(0)
            file.write(b"MATLAB 5.0 MAT-file".ljust(116))
        else:
            import tifffile

            tifffile.imwrite(file, values, photometric="minisblack", metadata=stated)


def require_values(shape: tuple[int, ...]) -> None:
    if not 0 < math.prod(shape) <= MAX_VALUES:
        raise InputError(f"the array's shape is {shape}; it must hold 1 to {MAX_VALUES:,} values")


def finite(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "iufc":
        raise InputError(f"the array holds {values.dtype}, not numbers")
    if not all(np.isfinite(part).all() for part in np.atleast_2d(values)):
        raise InputError("the array holds NaN or infinite values")
    return values
