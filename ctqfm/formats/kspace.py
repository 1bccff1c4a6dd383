"""k-space in NumPy, BART, MATLAB, fastMRI and ISMRMRD files, and the user's coil maps."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ctqfm.errors import InputError, as_input_error, naming
from ctqfm.formats.arrays import (
    ArrayReader,
    find_dataset,
    finite,
    read_array,
    read_dataset,
    read_images,
    write_array,
)
from ctqfm.formats.cfl import SLICE_AXIS, header_of, planes, read_cfl, write_cfl
from ctqfm.formats.format import Format, Reader, with_suffix
from ctqfm.formats.ismrmrd import Header, read_ismrmrd
from ctqfm.formats.matlab import read_matlab
from ctqfm.formats.provenance import Provenance
from ctqfm.formats.source import Source, has_suffix
from ctqfm.physics.kspace import standard_order
from ctqfm.slices import Slice

_WRITTEN, _ONLY_READ = (".npy", ".h5", ".cfl", ".mat"), (".mrd", ".hdf5")


class KSpaceSlice(Slice):
    """`(coils, rows, columns)`, and those of `reconstruct_mri`'s arrays that came with it."""

    aids: dict[str, Tensor]


class KSpaceReader(ArrayReader):
    """`(slices, coils, rows, columns)`.

    Attributes:
        image_shape: the middle of the image that the file's header asks for, if it does.
        bart_shape: that of the result in a `.cfl` file, if the input was one.
        aids: by the name of `reconstruct_mri`'s argument, an array with an entry for each slice.
    """

    def __init__(
        self, values: np.ndarray, is_stack: bool, image_shape: tuple[int, int] | None = None
    ) -> None:
        if not np.iscomplexobj(values) or values.ndim != 4:
            raise InputError(
                f"k-space must be complex with 2 to 4 axes, not {values.dtype} {values.shape}"
            )
        if not any(part.any() for part in values):
            raise InputError("the sampling mask is empty: no sample of k-space is measured")
        super().__init__(values, is_stack)
        self.image_shape = image_shape
        self.bart_shape: tuple[int, ...] | None = None
        self.aids: dict[str, np.ndarray] = {}

    def slice(self, index: int) -> KSpaceSlice:
        plain = super().slice(index)
        kspace = KSpaceSlice(plain.values, identity=plain.identity)
        kspace.aids = {
            name: torch.from_numpy(np.array(values[index], np.complex64))
            for name, values in self.aids.items()
        }
        return kspace


@dataclass(frozen=True)
class KSpace(Format):
    """`maps` is a file of coil maps. `variable` names the array in a MATLAB or HDF5 file."""

    maps: Path | None = None
    variable: str | None = None
    name = "k-space"
    units = "k-space"
    suffixes = (*_WRITTEN, *_ONLY_READ)

    def inspect(self, folder: Path, name: str) -> Source | str | None:
        if self.maps and (folder / name).resolve() == self.maps.resolve():
            return "the coil maps"
        return super().inspect(folder, name)

    def parts(self, path: Path) -> list[Path]:
        return [part for main in (path, self.maps) if main for part in _with_header(main)]

    def open(self, source: Source) -> KSpaceReader:
        path = source.path
        if has_suffix(path, (".cfl",)):
            reader = _from_bart(read_cfl(path))
        elif has_suffix(path, (".npy", ".mat")):
            values = _read_plain(path, self.variable)
            is_usable = np.iscomplexobj(values) and 2 <= values.ndim <= 4
            reader = KSpaceReader(standard_order(values) if is_usable else values, values.ndim == 4)
        else:
            import h5py

            with as_input_error("cannot read the HDF5 file"), h5py.File(path) as file:
                reader = _from_hdf5(file, self.variable)
        if self.maps:
            reader.aids.pop("calibration", None)
            reader.aids["maps"] = _read_maps(self.maps, reader.shape)
        return reader

    def outputs(self, source: Source, path: Path) -> list[Path]:
        if has_suffix(path, _ONLY_READ):
            return [path.with_name(f"{path.name}.h5")]
        return _with_header(*with_suffix(path, _WRITTEN))

    def encode(self, reader: KSpaceReader, index: int, image: np.ndarray) -> np.ndarray:
        rows, columns = map(_middle, image.shape, reader.image_shape or image.shape)
        return image[rows, columns]

    def write(
        self, reader: KSpaceReader, images: np.ndarray, provenance: Provenance, path: Path
    ) -> None:
        if has_suffix(path, (".cfl",)):
            shape = (*images.shape[1:], *[1] * (SLICE_AXIS - 2), len(images))
            write_cfl(images, reader.bart_shape or shape, path)
        else:
            write_array(images if reader.is_stack else images[0], path)

    def open_result(self, source: Source, path: Path) -> Reader:
        if has_suffix(path, (".cfl",)):
            return ArrayReader(planes(read_cfl(path))[:, 0, 0])
        return read_images(path)


def _with_header(path: Path) -> list[Path]:
    return [path, header_of(path)] if has_suffix(path, (".cfl",)) else [path]


def _middle(size: int, wanted: int) -> slice:
    start = max(size - wanted, 0) // 2
    return slice(start, start + max(wanted, 1))


def _read_plain(path: Path, variable: str | None) -> np.ndarray:
    if not has_suffix(path, (".mat",)):
        return read_array(path)
    arrays = {k: v for k, v in read_matlab(path).items() if isinstance(v, np.ndarray)}
    likely = [k for k, v in arrays.items() if np.iscomplexobj(v) and np.squeeze(v).ndim > 1]
    if variable not in arrays and (variable or len(likely) != 1):
        found = ", ".join(likely[:8]) or "none"
        raise InputError(f"name the array with --variable; the file's complex images are: {found}")
    return finite(np.squeeze(arrays[variable or likely[0]]))


def _from_bart(values: np.ndarray) -> KSpaceReader:
    if values.shape[4] > 1:
        raise InputError("it has several sets of maps along axis 4, so it is not k-space")
    stack = planes(values)[:, 0]
    if min(values.shape[:3]) > 1:
        power = np.square(np.abs(stack[len(stack) // 2]), dtype=float).sum((0, 1))
        if power.max() < 3 * np.median(power):
            raise InputError(
                f"axis 2 has no echo, so it is not kz; put slices on axis {SLICE_AXIS}"
            )
        stack = _along_readout(stack.reshape(-1, values.shape[0], *stack.shape[1:]))
    reader = KSpaceReader(stack, len(stack) > 1)
    reader.bart_shape = (*values.shape[:3], 1, 1, *values.shape[5:])
    return reader


def _along_readout(volumes: np.ndarray, kept: int | None = None) -> np.ndarray:
    """`(volumes, kx, coils, ky, kz)` as the 2-D k-spaces of the middle `kept` places along x."""
    shifted = np.fft.ifft(np.fft.ifftshift(volumes, 1), axis=1, norm="ortho")
    places = np.fft.fftshift(shifted, 1)[:, _middle(volumes.shape[1], kept or volumes.shape[1])]
    return places.reshape(-1, *volumes.shape[2:])


def _from_hdf5(file: Any, variable: str | None) -> KSpaceReader:
    if find_dataset(file, variable or "kspace") is not None:
        values = finite(read_dataset(file, variable or "kspace"))
        if find_dataset(file, "mask") is not None:
            values *= read_dataset(file, "mask") != 0
        # In fastMRI's files, three axes begin with slices.
        stack = values[:, None] if values.ndim == 3 else values
        is_usable = np.iscomplexobj(values) and values.ndim in (2, 3, 4)
        shape = Header(file, "ismrmrd_header").image_shape
        return KSpaceReader(standard_order(stack) if is_usable else values, values.ndim > 2, shape)
    group = variable or "dataset"
    if find_dataset(file, f"{group}/data") is None:
        wanted = variable or "kspace, as fastMRI's have, and no ISMRMRD group named dataset"
        raise InputError(f"the file has no dataset named {wanted}; name another with --variable")
    scan = read_ismrmrd(file, group)
    is_volume = scan.kspace.shape[-1] > 1
    rows, columns = scan.image_shape or scan.kspace.shape[2:4]

    def slices(values: np.ndarray) -> np.ndarray:
        return _along_readout(values.swapaxes(1, 2), rows) if is_volume else values[..., 0]

    shape = (columns, scan.kspace.shape[-1]) if is_volume else (rows, columns)
    reader = KSpaceReader(slices(scan.kspace), True, shape)
    if scan.calibration is not None:
        reader.aids["calibration"] = slices(scan.calibration)
    if scan.noise is not None:
        reader.aids["noise_scan"] = np.broadcast_to(scan.noise, (len(reader), *scan.noise.shape))
    return reader


def _read_maps(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """`(slices, sets, coils, rows, columns)`, for k-space of `shape`."""
    if not has_suffix(path, (".npy", ".cfl", ".mat")):
        raise InputError(f"the maps {path.name} must be in a .npy, .cfl or .mat file")
    with naming(f"the maps {path.name}"):
        maps = planes(read_cfl(path)) if has_suffix(path, (".cfl",)) else _read_plain(path, None)
    stored, (slices, coils, rows, columns) = maps.shape, shape
    if maps.shape[:2] == (rows, columns) != maps.shape[-2:]:  # as in MATLAB
        maps = maps.T.swapaxes(-1, -2)
    ending = (rows, columns) if coils == 1 else (coils, rows, columns)
    sets, rest = divmod(maps.size, math.prod(shape))
    if maps.shape[-len(ending) :] != ending or rest or sets not in (1, 2):
        raise InputError(
            f"maps of {stored} do not fit {slices} slices of {coils} coils of {rows} x {columns}: "
            "each slice needs one set or two"
        )
    return maps.reshape(slices, sets, coils, rows, columns)
