"""Write a dataset as Explicit VR Little Endian."""

from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, dcmwrite, uid

from ctqfm.io.atomic import atomic_file
from ctqfm.version import VERSION

_IMPLEMENTATION = uid.generate_uid(entropy_srcs=["ctqfm"])
_WORD_BYTES = {"OW": 2, "OF": 4, "OL": 4, "OD": 8, "OV": 8}


def write_dataset(dataset: Dataset, path: Path) -> None:
    """The pixel data must be little endian and uncompressed already."""
    if dataset.original_encoding[1] is False:
        dataset = _to_little_endian(dataset)
    for tag in [tag for tag in dataset.keys() if tag.group < 8]:  # noqa: SIM118
        del dataset[tag]  # command and file meta elements, left by some network tools
    dataset.preamble = None  # it may point into the old pixels, as a TIFF header does
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.file_meta.ImplementationClassUID = _IMPLEMENTATION
    dataset.file_meta.ImplementationVersionName = f"CTQFM_{VERSION}"
    with atomic_file(path) as file:
        dcmwrite(file, dataset, enforce_file_format=True)


def _to_little_endian(source: Dataset) -> Dataset:
    """pydicom will re-encode numbers, but leaves words in byte strings to the caller."""
    dataset = Dataset()
    for element in source:
        if element.VR == "SQ":
            element.value = [_to_little_endian(item) for item in element.value]
        elif element.VR in _WORD_BYTES and element.value and element.keyword != "PixelData":
            element.value = (
                np.frombuffer(element.value, f"u{_WORD_BYTES[element.VR]}").byteswap().tobytes()
            )
        dataset.add(element)
    return dataset
