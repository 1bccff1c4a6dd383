"""The numbers and text in a MATLAB file, of version 5 to 7.3.

SciPy's reader is not used: one wrong byte can crash it, and it inflates without limit.
"""

import math
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ctqfm.errors import InputError, as_input_error
from ctqfm.formats.arrays import read_dataset

MAX_BYTES = 2**32
"""Of a file, and of all that it inflates to."""

Variables = dict[str, np.ndarray | str]
_HEADER_BYTES, _MOST_VARIABLES, _DEEPEST = 128, 10_000, 8
# The format's codes for the type of a data element, and for the class of an array.
_TYPES = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}
_TYPES |= {16: "u1", 17: "u2", 18: "u4"}
_MATRIX, _COMPRESSED = 14, 15
_STRUCT, _TEXT, _NUMERIC, _COMPLEX_FLAG = 2, 4, range(6, 16), 0x800


def read_matlab(path: Path) -> Variables:
    """Each array in MATLAB's own shape. A struct's fields are named as in `scan.angles`.

    Cells, sparse matrices, objects and arrays of structs are left out.
    """
    with as_input_error("cannot read the MATLAB file"):
        _require_bytes(path.stat().st_size)
        with path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
            order = {b"IM": "<", b"MI": ">"}.get(header[126:])
            if order is None:
                raise InputError("not a MATLAB file of version 5 or later")
            is_hdf5 = struct.unpack(f"{order}H", header[124:126]) == (0x200,)
            found = _from_hdf5(path) if is_hdf5 else _from_elements(memoryview(file.read()), order)
        variables: Variables = {}
        for name, value in found:
            variables[name] = value
            if len(variables) > _MOST_VARIABLES:
                raise InputError(f"the file holds more than {_MOST_VARIABLES:,} arrays")
        return variables


def _require_bytes(count: int) -> None:
    if count > MAX_BYTES:
        raise InputError(f"the MATLAB file holds more than the limit of {MAX_BYTES >> 30} GiB")


def _from_elements(content: memoryview, order: str) -> Iterator[tuple[str, Any]]:
    inflated = 0
    for kind, body in _elements(content, order):
        if kind == _COMPRESSED:
            stream = zlib.decompressobj()
            kind, size = struct.unpack(f"{order}II", stream.decompress(body, 8))
            _require_bytes(inflated := inflated + size)
            body = memoryview(stream.decompress(stream.unconsumed_tail, size + 8))
            if not stream.eof:
                raise InputError("the MATLAB file is damaged or cut short")
        if kind == _MATRIX:
            yield from _matrix(body, order, ())


def _elements(content: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    """Each is a type, a length and its bytes. Four bytes or fewer may share the tag's eight."""
    at = 0
    while at + 8 <= len(content):
        kind, size = struct.unpack_from(f"{order}II", content, at)
        if kind >> 16:
            yield kind & 0xFFFF, content[at + 4 : at + 4 + min(kind >> 16, 4)]
            at += 8
        elif not kind or at + 8 + size > len(content):
            raise InputError("the MATLAB file is damaged or cut short")
        else:
            yield kind, content[at + 8 : at + 8 + size]
            at += 8 + size + (0 if kind == _COMPRESSED else -size % 8)


def _matrix(body: memoryview, order: str, names: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    parts = _elements(body, order)

    def numbers() -> np.ndarray:
        kind, content = next(parts, (0, body))
        if kind not in _TYPES:
            raise InputError("the MATLAB file is damaged")
        return np.frombuffer(content, order + _TYPES[kind])

    flags = int(numbers()[0]) if body else 0
    kind = flags & 0xFF
    if kind not in (_STRUCT, _TEXT, *_NUMERIC) or len(names) > _DEEPEST:
        return
    shape, own_name = numbers()[:32].tolist(), numbers()[:64].tobytes().decode("latin-1")
    names = names or (own_name,)
    if kind == _TEXT:
        yield ".".join(names), _text(numbers())
    elif kind in _NUMERIC:
        values = numbers() + 1j * numbers() if flags & _COMPLEX_FLAG else numbers()
        yield ".".join(names), values.reshape(shape, order="F")
    elif math.prod(shape) == 1:
        width, fields = int(numbers()[0]), numbers().tobytes()
        for start, (_, field) in zip(range(0, len(fields), width), parts, strict=False):
            name = fields[start : start + min(width, 64)].split(b"\0")[0].decode("latin-1")
            yield from _matrix(field, order, (*names, name))


def _from_hdf5(path: Path) -> Iterator[tuple[str, Any]]:
    import h5py

    with h5py.File(path) as file:
        names: list[str] = []
        file.visit(names.append)
        total = 0
        for name in names:
            node = file[name]
            if name.startswith("#") or not isinstance(node, h5py.Dataset) or not node.size:
                continue
            is_complex = node.dtype.names == ("real", "imag")
            if "MATLAB_sparse" in node.parent.attrs or not (is_complex or node.dtype.kind in "iuf"):
                continue
            _require_bytes(total := total + node.nbytes)
            values = read_dataset(file, name).T
            if is_complex:
                values = values["real"] + 1j * values["imag"]
            is_text = node.attrs.get("MATLAB_class") in (b"char", "char")
            yield name.replace("/", "."), _text(values) if is_text else values


def _text(codes: np.ndarray) -> str:
    return "".join(map(chr, codes.ravel()[:256].tolist()))
