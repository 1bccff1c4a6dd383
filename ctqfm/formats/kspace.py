"""k-space in NumPy files and in fastMRI's HDF5 files."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctqfm.errors import InputError, as_input_error
from ctqfm.formats.arrays import (
    ArrayReader,
    finite,
    read_array,
    read_images,
    require_values,
    write_array,
)
from ctqfm.formats.format import Format, Reader, with_suffix
from ctqfm.formats.provenance import Provenance
from ctqfm.formats.source import Source

_RECON_SIZE = re.compile(r"<reconSpace>\s*<matrixSize>\s*<x>(\d+)</x>\s*<y>(\d+)</y>")


class KSpaceReader(ArrayReader):
    """Each slice is `(coils, rows, columns)`.

    Attributes:
        image_shape: the middle of the image that the file's header asks for, if it does.
    """

    image_shape: tuple[int, int] | None = None


@dataclass(frozen=True)
class KSpace(Format):
    name = "k-space"
    units = "k-space"
    suffixes = (".npy", ".h5")

    def open(self, source: Source) -> KSpaceReader:
        """Three axes begin with slices in a fastMRI file, and with coils in a NumPy one."""
        path = source.path
        is_fastmri = path.suffix.lower() == ".h5"
        values, image_shape = _read_fastmri(path) if is_fastmri else (read_array(path), None)
        if not np.iscomplexobj(values) or not 2 <= values.ndim <= 4:
            raise InputError(
                f"k-space must be complex with 2 to 4 axes, not {values.dtype} {values.shape}"
            )
        is_stack = values.ndim >= 4 - is_fastmri
        slices = values.reshape(len(values) if is_stack else 1, -1, *values.shape[-2:])
        reader = KSpaceReader(slices, is_stack)
        reader.image_shape = image_shape
        return reader

    def outputs(self, source: Source, path: Path) -> list[Path]:
        return with_suffix(path, self.suffixes)

    def encode(self, reader: KSpaceReader, index: int, image: np.ndarray) -> np.ndarray:
        rows, columns = reader.image_shape or image.shape
        top, left = max(len(image) - rows, 0) // 2, max(image.shape[1] - columns, 0) // 2
        return image[top : top + rows, left : left + columns]

    def write(self, reader: Reader, images: np.ndarray, provenance: Provenance, path: Path) -> None:
        write_array(images if reader.is_stack else images[0], path)

    def open_result(self, source: Source, path: Path) -> Reader:
        return read_images(path)


def _read_fastmri(path: Path) -> tuple[np.ndarray, tuple[int, int] | None]:
    import h5py

    with as_input_error("cannot read the HDF5 file"), h5py.File(path) as file:
        if "kspace" not in file:
            raise InputError("the file has no dataset named kspace")
        require_values(file["kspace"].shape)
        values = finite(file["kspace"][()])
        if "mask" in file:
            values *= file["mask"][()] != 0
        header = bytes(file["ismrmrd_header"][()]) if "ismrmrd_header" in file else b""
    size = _RECON_SIZE.search(header.decode(errors="replace"))
    return values, (int(size[1]), int(size[2])) if size else None
