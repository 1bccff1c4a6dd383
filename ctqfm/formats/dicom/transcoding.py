"""Bring a dataset to Explicit VR Little Endian without decoding its values.

pydicom would decode each value and encode it again. That rewrites a name in an undeclared character
set, and fails on a private element that is not what its dictionary expects.
"""

from collections.abc import Iterator

import numpy as np
from pydicom import Dataset
from pydicom.datadict import DicomDictionary
from pydicom.dataelem import DataElement, RawDataElement, convert_raw_data_element
from pydicom.errors import BytesLengthException
from pydicom.filewriter import correct_ambiguous_vr_element

_NOT_CONTENT = (0x7FE0, 0xFFFC)  # the pixels with their offset tables, and trailing padding
_WORD_BYTES = {
    **dict.fromkeys(("US", "SS", "OW", "AT"), 2),
    **dict.fromkeys(("UL", "SL", "FL", "OF", "OL"), 4),
    **dict.fromkeys(("FD", "OD", "OV", "SV", "UV"), 8),
}


def as_explicit_little_endian(source: Dataset) -> Dataset:
    if source.original_encoding == (False, True):
        return source
    result = Dataset(parent_encoding=source.original_character_set)
    for tag, element in list(source.items()):
        vr = element.VR or _implied_vr(element, source)
        if vr == "SQ":
            items = [as_explicit_little_endian(item) for item in source[tag].value]
            result.add(DataElement(tag, "SQ", items))
        elif isinstance(element, RawDataElement):
            value = _little_endian(element)
            vr = "UN" if len(value) % _WORD_BYTES.get(vr, 1) else vr
            # `Dataset.__setitem__` would decode a private element.
            result._dict[tag] = RawDataElement(tag, vr, len(value), value, 0, False, True)
        else:
            result.add(element)
    result.set_original_encoding(False, True, source.original_character_set)
    return result


def header_bytes(dataset: Dataset) -> Iterator[bytes]:
    """Every attribute but the pixels, the same in any transfer syntax. It must not be read yet."""
    for tag, element in sorted(dataset.items()):
        if tag < 0x00080000 or tag & 0xFFFF == 0 or tag >> 16 in _NOT_CONTENT:
            continue
        yield b"%08x" % tag
        if (element.VR or DicomDictionary.get(tag, "?")[0]) == "SQ":
            for item in dataset[tag].value:
                yield from (b"(", *header_bytes(item), b")")
        else:
            value = (
                _little_endian(element)
                if isinstance(element, RawDataElement)
                else ascii(element.value or "").encode()
            )
            yield b"%d:%b" % (len(value), value)


def _little_endian(element: RawDataElement) -> bytes:
    value, size = element.value or b"", _WORD_BYTES.get(element.VR or "", 1)
    if element.is_little_endian or len(value) % size:
        return value
    return np.frombuffer(value, f"u{size}").byteswap().tobytes()


def _implied_vr(element: DataElement | RawDataElement, dataset: Dataset) -> str:
    """The dictionary's VR if the bytes can be of it, and else UN."""
    assert isinstance(element, RawDataElement)
    try:
        decoded = convert_raw_data_element(element, ds=dataset)
        vr = correct_ambiguous_vr_element(decoded, dataset, True).VR
    except (BytesLengthException, ValueError, TypeError, AttributeError, OSError, EOFError):
        return "UN"
    return vr if vr and len(vr) == 2 else "UN"
