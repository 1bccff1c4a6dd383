"""NIfTI volumes, through SimpleITK."""

import gzip
import math
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ctqfm.errors import InputError
from ctqfm.io.atomic import atomic_file
from ctqfm.io.dataset import as_input_error
from ctqfm.io.header import require_size

NIFTI_SUFFIXES = (".nii", ".nii.gz")


@dataclass(frozen=True)
class Nifti:
    """`slices` is `(count, rows, columns)`: the planes of the file's first two axes."""

    slices: np.ndarray
    source: Any

    def write(self, slices: np.ndarray, path: Path) -> None:
        """Write new slices as float32, with the source's geometry."""
        import SimpleITK as sitk

        shape = self.source.GetSize()[::-1]
        image = sitk.GetImageFromArray(slices.astype(np.float32).reshape(shape), isVector=False)
        image.CopyInformation(self.source)
        # ITK picks the format from the name, so it cannot write to the partial file itself.
        with tempfile.TemporaryDirectory() as folder, as_input_error(f"cannot write {path}"):
            name = Path(folder) / ("a.nii.gz" if path.suffix.lower() == ".gz" else "a.nii")
            sitk.WriteImage(image, name)
            with atomic_file(path) as file:
                file.write(name.read_bytes())


def read_nifti(path: Path) -> Nifti:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetImageIO("NiftiImageIO")
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        columns, rows, *rest = reader.GetSize()
        require_size(math.prod(rest), rows, columns)
        image = reader.Execute()
    except RuntimeError as error:
        raise InputError("the file is cut short or not NIfTI") from error
    pixels = sitk.GetArrayViewFromImage(image)
    if image.GetNumberOfComponentsPerPixel() > 1 or np.iscomplexobj(pixels):
        raise InputError("the file holds colour, vector or complex values, not magnitudes")
    _require_whole(
        path,
        int(image.GetMetaData("bitpix")) // 8 * pixels.size
        + float(image.GetMetaData("vox_offset")),
    )
    return Nifti(pixels.reshape(-1, rows, columns), image)


def _require_whole(path: Path, size: float) -> None:
    """ITK reads a file that is cut short as if the rest were zeros."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with as_input_error("the file is cut short or damaged"), opener(path, "rb") as file:
        if file.seek(0, os.SEEK_END) < size:
            raise InputError("the file is cut short")
