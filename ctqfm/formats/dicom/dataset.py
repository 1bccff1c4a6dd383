"""Open a DICOM file, and look attributes up wherever a classic or an enhanced image keeps them."""

import io
import math
import os
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import pydicom
from pydicom import Dataset, uid
from pydicom.filereader import read_dataset, read_partial, read_preamble
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from ctqfm.units import MAX_PIXELS

_MAX_DEFLATED_HEADER_BYTES = 2**26
_SHARED_GROUPS, _FRAME_GROUPS = Tag(0x5200, 0x9229), Tag(0x5200, 0x9230)
_PIXEL_TAGS = (0x7FE00008, 0x7FE00009, 0x7FE00010)
_UNDEFINED_LENGTH = 2**32 - 1
_IMPLIED_SYNTAX = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


def is_dicom(path: Path) -> bool:
    """Whether the file has DICOM's prefix or, lacking a preamble, starts with its first groups."""
    with path.open("rb") as file:
        head = file.read(132)
    return head[128:] == b"DICM" or (
        len(head) == 132 and head[:2] in (b"\x02\x00", b"\x08\x00", b"\x00\x08") and head[3] < 0x20
    )


def open_dataset(path: Path, *, pixels: bool) -> Dataset:
    with path.open("rb") as file:
        read_preamble(file, force=True)
        meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
        if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
            # pydicom would inflate it all, to a thousand times its size, before reading a tag.
            most = _MAX_DEFLATED_HEADER_BYTES + 2 * MAX_PIXELS * pixels
            body = io.BytesIO(zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read(), most))
            dataset = pydicom.dcmread(body, force=True, stop_before_pixels=not pixels)
            dataset.file_meta.update(meta)
        else:
            file.seek(0)
            dataset = read_partial(file, _end_of_image(file, pixels), force=True)
    if not dataset.file_meta.get("TransferSyntaxUID"):
        implicit, little_endian = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = _IMPLIED_SYNTAX[bool(implicit), bool(little_endian)]
    return dataset


def _end_of_image(file: BinaryIO, pixels: bool) -> Callable[..., bool]:
    """Tells pydicom where to stop. A download can leave bytes after the pixels that are no tags."""
    is_past_pixels = False

    def stops(tag: int, vr: str | None, length: int) -> bool:
        nonlocal is_past_pixels
        if is_past_pixels:
            return os.fstat(file.fileno()).st_size - file.tell() < length != _UNDEFINED_LENGTH
        is_past_pixels = tag in _PIXEL_TAGS
        return is_past_pixels and not pixels

    return stops


def is_mr(dataset: Dataset) -> bool:
    return text(dataset, "Modality").upper() == "MR"


def is_enhanced(dataset: Dataset) -> bool:
    if "Enhanced" in uid.UID(text(dataset, "SOPClassUID")).name:
        return True
    return (
        "PerFrameFunctionalGroupsSequence" in dataset or "SharedFunctionalGroupsSequence" in dataset
    )


def frame_count(dataset: Dataset) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def functional_groups(dataset: Dataset) -> list[Dataset]:
    """The shared item and every frame's; none for a classic image."""
    return [
        *dataset.get("SharedFunctionalGroupsSequence", []),
        *dataset.get("PerFrameFunctionalGroupsSequence", []),
    ]


def of_frame(dataset: Dataset, frame: int, group: str) -> Dataset:
    """What holds a functional group's attributes: the frame, all frames, or the image itself."""
    if _SHARED_GROUPS not in dataset and _FRAME_GROUPS not in dataset:
        return dataset
    own = dataset.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1]
    for holder in (*own, *dataset.get("SharedFunctionalGroupsSequence", [])):
        if holder.get(group):
            return holder.get(group)[0]
    return dataset


_tag = cache(Tag)  # looking an absent attribute up by its name is several times slower


def values(dataset: Dataset, keyword: str) -> list[Any]:
    """An attribute as a list, which is empty if it is absent or has no value."""
    tag = _tag(keyword)
    value = dataset[tag].value if tag in dataset else None
    if isinstance(value, MultiValue | list):
        return list(value)
    return [] if value is None or value == "" else [value]


def text(dataset: Dataset, keyword: str) -> str:
    return "\\".join(str(value).strip() for value in values(dataset, keyword))


def numbers(dataset: Dataset, keyword: str, count: int) -> tuple[float, ...] | None:
    """Exactly `count` finite numbers, or None if the attribute holds anything else."""
    try:
        found = tuple(float(value) for value in values(dataset, keyword))
    except (TypeError, ValueError):
        return None
    return found if len(found) == count and all(map(math.isfinite, found)) else None
