"""Overlays that old scanners hide in the unused high bits of the pixels."""

import numpy as np
from pydicom import Dataset
from pydicom.pixels import pack_bits

_GROUPS = range(0x6000, 0x6020, 2)
_BITS_ALLOCATED, _BIT_POSITION, _DATA = 0x0100, 0x0102, 0x3000


def embedded_overlays(dataset: Dataset, shape: tuple[int, int, int]) -> dict[int, bytes | None]:
    """Each such overlay's packed bits by its group, or None if the pixels do not hold them."""
    found: dict[int, bytes | None] = {}
    for group in _GROUPS:
        if (group, _BIT_POSITION) not in dataset or (group, _DATA) in dataset:
            continue
        syntax, bit = dataset.file_meta.TransferSyntaxUID, dataset[group, _BIT_POSITION].value or 0
        found[group] = None
        if not syntax.is_encapsulated and dataset.BitsStored <= bit < dataset.BitsAllocated == 16:
            order = "<" if syntax.is_little_endian else ">"
            words = np.frombuffer(dataset.PixelData, f"{order}u2", int(np.prod(shape)))
            found[group] = pack_bits((words >> bit & 1).astype(np.uint8))
    return found


def keep_overlays(overlays: dict[int, bytes | None], dataset: Dataset) -> None:
    """Give each overlay data of its own, since results use all 16 bits, or else drop its tags."""
    for group, bits in overlays.items():
        if bits is None:
            del dataset[group << 16 : (group + 1) << 16]
        else:
            dataset.add_new((group, _BITS_ALLOCATED), "US", 1)
            dataset.add_new((group, _BIT_POSITION), "US", 0)
            dataset.add_new((group, _DATA), "OW", bits)
