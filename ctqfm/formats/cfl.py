"""BART's arrays: complex numbers in a `.cfl` file, and their dimensions in a `.hdr` beside it."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ctqfm.errors import InputError, as_input_error
from ctqfm.formats.arrays import finite, require_values
from ctqfm.io.atomic import atomic_file

_DIMENSIONS, SLICE_AXIS = 16, 13
_MOST_HEADER_BYTES = 2**16
_SIZES = re.compile(rb"^# *Dimensions\s+((?:\d{1,10}[ \t]+)*\d{1,10})\s*$", re.MULTILINE)


def header_of(path: Path) -> Path:
    return path.with_suffix(".HDR" if path.suffix.isupper() else ".hdr")


def read_cfl(path: Path) -> np.ndarray:
    """With all of BART's 16 axes: three of space, coils, sets of maps, and so on."""
    header = header_of(path)
    if not header.is_file():
        raise InputError(f"a .cfl file needs {header.name} beside it")
    with as_input_error("cannot read the .cfl file"):
        with header.open("rb") as file:
            sizes = _SIZES.search(file.read(_MOST_HEADER_BYTES))
        shape = [int(size) for size in sizes[1].split()] if sizes else []
        if not shape or math.prod(shape[_DIMENSIONS:]) != 1:
            raise InputError(f"{header.name} does not list 1 to {_DIMENSIONS} dimensions")
        require_values(tuple(shape))
        if (held := path.stat().st_size) != (wanted := 8 * math.prod(shape)):
            raise InputError(
                f"the file holds {held:,} bytes and its header promises {wanted:,}: "
                "it is cut short, or they do not belong together"
            )
        return finite(np.memmap(path, "<c8", "r", shape=math.prod(shape))).reshape(
            _padded(shape), order="F"
        )


def planes(values: np.ndarray) -> np.ndarray:
    """`(planes, sets, coils, rows, columns)`. A volume's planes lie across its first axis."""
    moved = values.transpose(_order(values.shape))
    return moved.reshape(-1, *moved.shape[-4:])


def write_cfl(images: np.ndarray, shape: Sequence[int], path: Path) -> None:
    """Write the array of `shape` whose `planes` are `images`."""
    shape = _padded(shape)
    order = _order(shape)
    values = images.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))
    with as_input_error(f"cannot write {path}"):
        with atomic_file(header_of(path)) as file:
            file.write(f"# Dimensions\n{' '.join(map(str, shape))}\n".encode())
        with atomic_file(path) as file:
            file.write(values.astype("<c8").tobytes("F"))


def _padded(shape: Sequence[int]) -> tuple[int, ...]:
    return (*shape, *[1] * _DIMENSIONS)[:_DIMENSIONS]


def _order(shape: Sequence[int]) -> list[int]:
    across = shape.index(1) if 1 in shape[:3] else 0
    return [*range(_DIMENSIONS - 1, 4, -1), across, 4, 3, *(k for k in range(3) if k != across)]
