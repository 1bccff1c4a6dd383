"""Write new values in a volume's place, with its geometry."""

import gzip
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from ctqfm.errors import InputError
from ctqfm.io.atomic import atomic_file, scratch_folder
from ctqfm.io.files import has_suffix
from ctqfm.io.volumes import (
    DETACHED_SUFFIXES,
    NIFTI_SUFFIXES,
    NOTE_KEY,
    VolumeImage,
    pixels_of,
    read_image,
)

_NIFTI_1 = (348).to_bytes(4, "little")
_NIFTI_GEOMETRY = (slice(76, 108), slice(123, 124), slice(252, 328))  # pixdim, units, both forms


def volume_files(path: Path) -> list[Path]:
    """What writing to `path` makes."""
    return [path, path.with_suffix(".raw")] if has_suffix(path, DETACHED_SUFFIXES) else [path]


def write_volume(source: VolumeImage, slices: np.ndarray, note: str, path: Path) -> None:
    """Whole HU keep the source's type, and all else is float32. Of metadata, only `note` goes."""
    import SimpleITK as sitk

    kind = np.promote_types(source.values.dtype, np.int16) if source.is_whole else np.float32
    values = np.empty(source.values.shape, kind)
    source.as_slices(values)[...] = slices.reshape(source.slices.shape)
    image = sitk.GetImageFromArray(values, isVector=False)
    image.CopyInformation(source.image)
    image.SetMetaData(NOTE_KEY, note)
    is_nifti = has_suffix(path, NIFTI_SUFFIXES)
    with scratch_folder(path) as folder:
        made = folder / ("volume.nii" if is_nifti else path.stem + path.suffix.lower())
        _write_checked(image, made)
        if is_nifti and has_suffix(source.path, NIFTI_SUFFIXES):
            _copy_nifti_geometry(source.path, made)
        # The header goes last, so that it never names data that is not there.
        for part, target in reversed([*zip(volume_files(made), volume_files(path), strict=True)]):
            with part.open("rb") as content, atomic_file(target) as file:
                if has_suffix(target, (".gz",)):
                    with gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:
                        shutil.copyfileobj(content, packed)
                else:
                    shutil.copyfileobj(content, file)


def _write_checked(image: Any, path: Path) -> None:
    """ITK does not always notice that a write fell short."""
    import SimpleITK as sitk

    try:
        sitk.WriteImage(image, str(path).encode().decode())
        written = read_image(path)
        is_whole = np.array_equal(pixels_of(written), pixels_of(image))
    except (RuntimeError, InputError):
        is_whole = False
    if not is_whole:
        # Writing as much again raises the system's own error, such as a full disk.
        path.with_name("probe").write_bytes(pixels_of(image).data)
        raise InputError("ITK could not write the volume")


def _copy_nifti_geometry(source: Path, made: Path) -> None:
    """ITK would drop the sform's shear and the code that names its space."""
    opener: Any = gzip.open if has_suffix(source, (".gz",)) else open
    with opener(source, "rb") as file:
        header = file.read(348)
    with made.open("r+b") as file:
        if header.startswith(_NIFTI_1) and file.read(4) == _NIFTI_1:
            for part in _NIFTI_GEOMETRY:
                file.seek(part.start)
                file.write(header[part])
