"""What the CPU kernels need from Numba: a cache that always works, and short vectors.

An array's last axis holds a few lanes that share every index and weight. Numba does not
vectorise across so short an axis by itself, so these two operations spell it out. A vector is a
tuple of float32, and `index` counts vectors from the start of a C-ordered array.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numba
import platformdirs
from llvmlite import ir
from numba.extending import intrinsic

_OPTIONS = {"nogil": True, "fastmath": True, "error_model": "numpy"}


def kernel(function: Callable[..., Any]) -> Any:
    with own_cache() as folder:
        return numba.njit(function, cache=bool(folder), **_OPTIONS)


@contextmanager
def own_cache() -> Iterator[str]:
    """Functions defined inside are cached outside the installed packages.

    Beside the source, a cache would outlast an uninstall and hide a later editable install.
    """
    given = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = given or _cache_folder()
    try:
        yield numba.config.CACHE_DIR
    finally:
        numba.config.CACHE_DIR = given


def _cache_folder() -> str:
    """The user's cache or, for one who has no home to write to, a temporary folder."""
    with suppress(OSError, RuntimeError):
        folder = platformdirs.user_cache_path("ctqfm", ensure_exists=True)
        if os.access(folder, os.W_OK):
            return str(folder)
    folder = Path(tempfile.gettempdir()) / f"ctqfm-numba-{os.getuid()}"
    folder.mkdir(0o700, exist_ok=True)
    # Numba unpickles its cache, so another user's folder must not be trusted.
    return str(folder) if folder.lstat().st_uid == os.getuid() else ""


@intrinsic
def gathered(_: Any, total: Any, values: Any, index: Any, weight: Any) -> Any:
    """total + weight * values[index]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, vector, scale = _operands(context, builder, signature, arguments)
        product = builder.fmul(builder.load(address, align=4), scale, flags=("fast",))
        result, out = builder.fadd(vector, product, flags=("fast",)), arguments[0]
        for lane in range(total.count):
            out = builder.insert_value(out, builder.extract_element(result, _int(lane)), lane)
        return out

    return total(total, values, numba.intp, numba.float32), generate


@intrinsic
def scatter(_: Any, vector: Any, values: Any, index: Any, weight: Any) -> Any:
    """values[index] += weight * vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, added, scale = _operands(context, builder, signature, arguments)
        product = builder.fmul(added, scale, flags=("fast",))
        total = builder.fadd(builder.load(address, align=4), product, flags=("fast",))
        builder.store(total, address, align=4)
        return context.get_dummy_value()

    return numba.void(vector, values, numba.intp, numba.float32), generate


def _operands(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """The address of `values[index]`, and the tuple and the weight as LLVM vectors."""
    lanes, (given, values, index, weight) = signature.args[0].count, arguments
    kind = ir.VectorType(ir.FloatType(), lanes)
    data = context.make_array(signature.args[1])(context, builder, values).data
    vector = scale = kind(ir.Undefined)
    for lane in range(lanes):
        vector = builder.insert_element(vector, builder.extract_value(given, lane), _int(lane))
        scale = builder.insert_element(scale, weight, _int(lane))
    return builder.gep(builder.bitcast(data, kind.as_pointer()), [index]), vector, scale


def _int(value: int) -> Any:
    return ir.IntType(32)(value)
