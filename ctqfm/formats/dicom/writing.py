"""Write a dataset as Explicit VR Little Endian."""

from pathlib import Path

from pydicom import Dataset, FileMetaDataset, dcmwrite, uid

from ctqfm.io.atomic import atomic_file
from ctqfm.version import VERSION

_IMPLEMENTATION = uid.generate_uid(entropy_srcs=["ctqfm"])


def write_dataset(dataset: Dataset, path: Path) -> None:
    """The dataset must be little endian, and its pixel data uncompressed."""
    for tag in [tag for tag in dataset.keys() if tag.group < 8]:  # noqa: SIM118
        del dataset[tag]  # command and file meta elements, left by some network tools
    dataset.preamble = None  # it may point into the old pixels, as a TIFF header does
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.file_meta.ImplementationClassUID = _IMPLEMENTATION
    dataset.file_meta.ImplementationVersionName = f"CTQFM_{VERSION}"
    with atomic_file(path) as file:
        dcmwrite(file, dataset, enforce_file_format=True)
