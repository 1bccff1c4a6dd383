"""Sinograms and k-space in NumPy, TIFF and fastMRI's HDF5 files."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctqfm.errors import InputError
from ctqfm.io.atomic import atomic_file
from ctqfm.io.dataset import as_input_error

SINOGRAM_SUFFIXES = (".npy", ".tif", ".tiff")
KSPACE_SUFFIXES = (".npy", ".h5")
MAX_VALUES = 2**30
_RECON_SIZE = re.compile(r"<reconSpace>\s*<matrixSize>\s*<x>(\d+)</x>\s*<y>(\d+)</y>")


@dataclass(frozen=True)
class KSpace:
    """`values` is `(slices, coils, rows, columns)`.

    Attributes:
        is_stack: whether the file had an axis of slices.
        image_shape: the middle of the image that the file's header asks for, if it does.
    """

    values: np.ndarray
    is_stack: bool
    image_shape: tuple[int, int] | None = None


def read_array(path: Path) -> np.ndarray:
    """A `.npy` or TIFF file's finite numbers. Nothing is unpickled."""
    with as_input_error("cannot read the array"):
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                np.lib.format.read_magic(file)
            values = np.load(path, mmap_mode="r")
            _require_size(values.shape)
            return _finite(values)
        import tifffile

        with tifffile.TiffFile(path) as tiff:
            if len(tiff.series) != 1:
                raise InputError(f"the TIFF holds {len(tiff.series)} series of images, not one")
            _require_size(tiff.series[0].shape)
            return _finite(tiff.asarray())


def read_kspace(path: Path) -> KSpace:
    """Three axes begin with slices in a fastMRI file, and with coils in a NumPy one."""
    is_fastmri = path.suffix.lower() == ".h5"
    values, image_shape = _read_fastmri(path) if is_fastmri else (read_array(path), None)
    if not np.iscomplexobj(values) or not 2 <= values.ndim <= 4:
        raise InputError(
            f"k-space must be complex with 2 to 4 axes, not {values.dtype} {values.shape}"
        )
    is_stack = values.ndim >= 4 - is_fastmri
    slices = len(values) if is_stack else 1
    return KSpace(values.reshape(slices, -1, *values.shape[-2:]), is_stack, image_shape)


def _read_fastmri(path: Path) -> tuple[np.ndarray, tuple[int, int] | None]:
    import h5py

    with as_input_error("cannot read the HDF5 file"), h5py.File(path) as file:
        if "kspace" not in file:
            raise InputError("the file has no dataset named kspace")
        _require_size(file["kspace"].shape)
        values = _finite(file["kspace"][()])
        if "mask" in file:
            values *= file["mask"][()] != 0
        header = bytes(file["ismrmrd_header"][()]) if "ismrmrd_header" in file else b""
    size = _RECON_SIZE.search(header.decode(errors="replace"))
    return values, (int(size[1]), int(size[2])) if size else None


def read_images(path: Path) -> np.ndarray:
    """What `write_array` wrote, as `(slices, rows, columns)`."""
    if path.suffix.lower() == ".h5":
        import h5py

        with as_input_error("cannot read the HDF5 file"), h5py.File(path) as file:
            values = file["reconstruction"][()]
    else:
        values = read_array(path)
    return values.reshape(-1, *values.shape[-2:])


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


def _require_size(shape: tuple[int, ...]) -> None:
    if not 0 < math.prod(shape) <= MAX_VALUES:
        raise InputError(f"the array's shape is {shape}; it must hold 1 to {MAX_VALUES:,} values")


def _finite(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "iufc":
        raise InputError(f"the array holds {values.dtype}, not numbers")
    if not all(np.isfinite(part).all() for part in np.atleast_2d(values)):
        raise InputError("the array holds NaN or infinite values")
    return values
