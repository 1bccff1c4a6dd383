"""ISMRMRD files of Cartesian scans, and the XML header that fastMRI's files also have.

The acquisitions are read in blocks through h5py, so that each size is checked before it is used.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from xml.parsers import expat

import numpy as np

from ctqfm.errors import InputError
from ctqfm.formats.arrays import find_dataset, finite, require_values

MAX_ACQUISITIONS = 2**22
_MOST_HEADER_BYTES, _DEEPEST = 2**24, 32
_BLOCK, _MOST_NOISE_SCANS = 256, 64
_COUNTERS = ("repetition", "set", "phase", "contrast", "slice")


def _flags(*numbers: int) -> np.uint64:
    return np.uint64(sum(1 << (number - 1) for number in numbers))


_NOISE, _CALIBRATION, _ALSO_IMAGING, _REVERSED = map(_flags, (19, 20, 21, 22))
# Navigators, phase correction, feedback, dummy scans, coil correction and phase stabilisation.
_NOT_IMAGING = _flags(19, 23, 24, 26, 27, 28, 29, 30, 31)


class Header:
    """The text of the first element at each path, whatever its namespace or prefix."""

    def __init__(self, file: Any, name: str) -> None:
        self._texts: dict[str, str] = {}
        dataset = find_dataset(file, name)
        if dataset is None:
            return
        if dataset.nbytes > _MOST_HEADER_BYTES:
            raise InputError(f"the XML header is larger than {_MOST_HEADER_BYTES >> 20} MiB")
        stored = np.asarray(dataset[()])
        content = bytes(stored.flat[0]) if stored.dtype.kind in "OS" else stored.tobytes()
        self._parse(content[:_MOST_HEADER_BYTES].strip(b"\0 \r\n\t"))

    def _parse(self, content: bytes) -> None:
        path: list[str] = []
        text: list[str] = []

        def start(name: str, _attributes: object) -> None:
            if len(path) > _DEEPEST:
                raise InputError("the XML header is nested too deeply")
            path.append(name.rpartition(":")[2])
            text.clear()

        def end(_name: str) -> None:
            self._texts.setdefault("/".join(path[-3:]), "".join(text).strip())
            path.pop()
            text.clear()

        def refuse(*_declaration: object) -> None:
            raise InputError("the XML header declares entities, which are not expanded")

        # Only ASCII is wanted, and a name in another encoding must not make the file unreadable.
        parser = expat.ParserCreate("latin-1")
        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.CharacterDataHandler, parser.EntityDeclHandler = text.append, refuse
        parser.Parse(content.removeprefix(b"\xef\xbb\xbf"))

    def text(self, ending: str) -> str:
        return next((text for path, text in self._texts.items() if path.endswith(ending)), "")

    def numbers(self, name: str) -> list[float] | None:
        """Its x and y, if both are positive."""
        numbers = [float(self.text(f"{name}/{axis}") or 0) for axis in "xy"]
        return numbers if all(0 < number < math.inf for number in numbers) else None

    @property
    def image_shape(self) -> tuple[int, int] | None:
        size = self.numbers("reconSpace/matrixSize")
        return (int(size[0]), int(size[1])) if size else None


@dataclass(frozen=True)
class Acquired:
    """Arrays are `(images, coils, readout, phase, partition)`, with zeros where nothing was taken.

    Attributes:
        calibration: the scan for the coil maps, if it was a separate one.
        noise: `(coils, samples)`, if noise was scanned.
    """

    kspace: np.ndarray
    calibration: np.ndarray | None
    noise: np.ndarray | None
    image_shape: tuple[int, int] | None


def read_ismrmrd(file: Any, group: str) -> Acquired:
    header, table = Header(file, f"{group}/xml"), find_dataset(file, f"{group}/data")
    if (trajectory := header.text("encoding/trajectory")) not in ("cartesian", ""):
        kind = trajectory if trajectory.isalpha() and len(trajectory) < 20 else "another"
        raise InputError(f"the trajectory is {kind}, and only Cartesian scans can be reconstructed")
    most = max(table.size, *table.chunks or (0,))
    if table.ndim != 1 or not table.size or most > MAX_ACQUISITIONS or table.dtype.itemsize > 1024:
        raise InputError(f"the file must hold a list of 1 to {MAX_ACQUISITIONS:,} acquisitions")
    heads = np.concatenate([block["head"].copy() for block in _blocks(table)])
    flags = heads["flags"]
    wanted = (flags & _NOT_IMAGING == 0) & (heads["encoding_space_ref"] == 0)
    apart = wanted & (flags & _CALIBRATION != 0) & (flags & _ALSO_IMAGING == 0)
    apart &= header.text("calibrationMode") in ("separate", "external")
    if not (imaging := wanted & ~apart).any():
        raise InputError("the file holds no imaging acquisitions")
    coils = int(heads["active_channels"][imaging][0])
    if (heads["active_channels"][wanted] != coils).any():
        raise InputError("the acquisitions differ in their number of coils")
    matrix, image_shape = _matrices(header)
    counters = np.stack([heads["idx"][name] for name in _COUNTERS], 1)
    images, places = np.unique(counters[imaging], axis=0, return_inverse=True)
    require_values((len(images) * (1 + int(apart.any())), coils, *matrix))
    centres = [header.text(f"kspace_encoding_step_{axis}/center") for axis in (1, 2)]
    kspace = _gridded(table, heads, imaging, places, matrix, centres)
    calibration = None
    if apart.any():
        # It is taken once for each slice, and may count its lines from its own first.
        slices, places = np.unique(counters[apart, -1], return_inverse=True)
        if not np.isin(images[:, -1], slices).all() or len(slices) > len(images):
            raise InputError("the calibration scan does not have the same slices as the images")
        by_slice = _gridded(table, heads, apart, places, matrix, ["", ""])
        calibration = by_slice[np.searchsorted(slices, images[:, -1])]
    is_noise = (flags & _NOISE != 0) & (heads["active_channels"] == coils)
    scans = [*_readouts(table, is_noise & (is_noise.cumsum() <= _MOST_NOISE_SCANS))]
    noise = np.concatenate(scans, 1) if sum(scan.shape[1] for scan in scans) > 4 * coils else None
    return Acquired(kspace, calibration, noise, image_shape)


def _matrices(header: Header) -> tuple[tuple[int, int, int], tuple[int, int] | None]:
    """The grid of k-space, and the part of its image that lies in the wanted field of view."""
    encoded = header.numbers("encodedSpace/matrixSize")
    if encoded is None:
        raise InputError("the XML header gives no encoded matrix size")
    wide, wanted = (header.numbers(f"{at}Space/fieldOfView_mm") for at in ("encoded", "recon"))
    shape, depth = header.image_shape, int(header.text("encodedSpace/matrixSize/z") or 1)
    if shape and wide and wanted:
        # Zeros are added where the image's pixels are finer than those that were encoded.
        encoded = np.maximum(encoded, np.multiply(shape, wide) / wanted).round().tolist()
        shape = round(encoded[0] * wanted[0] / wide[0]), round(encoded[1] * wanted[1] / wide[1])
    return (int(encoded[0]), int(encoded[1]), max(depth, 1)), shape


def _gridded(
    table: Any,
    heads: np.ndarray,
    chosen: np.ndarray,
    images: np.ndarray,
    matrix: tuple[int, int, int],
    centres: list[str],
) -> np.ndarray:
    """The `chosen` acquisitions, each in its place in its image. Repeats are averaged."""
    heads, steps = heads[chosen], []
    for axis, (size, centre) in enumerate(zip(matrix[1:], centres, strict=True), 1):
        step = heads["idx"][f"kspace_encode_step_{axis}"].astype(int)
        middle = int(centre or 0) or (step.min() + step.max() + 1) // 2
        centred = step - middle + size // 2
        steps.append(centred if 0 <= centred.min() <= centred.max() < size else step)
        if steps[-1].max() >= size:
            raise InputError(f"line {step.max()} lies outside the header's matrix of {matrix}")
    grid = np.zeros(
        (images.max() + 1, *matrix[:0:-1], heads["active_channels"][0], matrix[0]), "c8"
    )
    counts = np.zeros((*grid.shape[:3], 1, matrix[0]), np.float32)
    for head, samples, *place in zip(
        heads, _readouts(table, chosen), images, *steps[::-1], strict=True
    ):
        first, echo = int(head["discard_pre"]), int(head["center_sample"])
        samples = samples[:, first : max(samples.shape[1] - int(head["discard_post"]), 0)]
        length = samples.shape[1]
        echo = echo - first if echo else length // 2
        if head["flags"] & _REVERSED:
            samples, echo = samples[:, ::-1], length - echo
        if length > matrix[0]:
            raise InputError(
                f"a readout of {length} samples exceeds the header's matrix of {matrix}"
            )
        start = min(max(matrix[0] // 2 - echo, 0), matrix[0] - length)
        grid[*place, :, start : start + length] += samples
        counts[*place, :, start : start + length] += 1
    grid /= np.maximum(counts, 1)
    return grid.transpose(0, 3, 4, 2, 1)


def _blocks(table: Any) -> Iterator[np.ndarray]:
    total = 0
    for start in range(0, len(table), _BLOCK):
        block = table[start : start + _BLOCK]
        total += sum(map(len, block["data"])) // 2
        require_values((max(total, 1),))
        yield block


def _readouts(table: Any, chosen: np.ndarray) -> Iterator[np.ndarray]:
    """Each is `(coils, samples)`."""
    for start in np.unique(np.flatnonzero(chosen) // _BLOCK) * _BLOCK:
        for record in table[start : start + _BLOCK][chosen[start : start + _BLOCK]]:
            shape = int(record["head"]["active_channels"]), int(record["head"]["number_of_samples"])
            if len(record["data"]) != 2 * math.prod(shape):
                raise InputError("an acquisition is not as long as its header says")
            samples = record["data"].astype(np.float32).view(np.complex64)
            yield finite(samples).reshape(shape)
