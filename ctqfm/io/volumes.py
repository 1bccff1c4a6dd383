"""NIfTI, NRRD and MetaImage volumes as slices, through SimpleITK."""

import gzip
import hashlib
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ctqfm.errors import InputError, NotApplicable
from ctqfm.io.dataset import as_input_error
from ctqfm.io.files import has_suffix
from ctqfm.io.header import require_size
from ctqfm.io.kinds import Modality
from ctqfm.io.reading import Frame
from ctqfm.padding import find_padding

NIFTI_SUFFIXES = (".nii", ".nii.gz")
DETACHED_SUFFIXES = (".nhdr", ".mhd")
NOTE_KEY = "ITK_FileNotes"  # NIfTI's description; the other formats keep it under this name
_DATA_FILE = re.compile(rb"^(?:ElementDataFile\s*=|data ?file:)\s*(.+?)\s*$", re.MULTILINE)
_HIGHEST_MINIMUM_HU = -30


class VolumeImage:
    """A volume in memory, with the same interface as a `DicomImage`.

    Attributes:
        is_whole: whether it is CT in whole HU that fit 16 bits, so that results are rounded.
    """

    def __init__(self, path: Path, modality: Modality = "CT") -> None:
        self.path, self.modality, self.image = path, modality, read_image(path)
        self.values = pixels_of(self.image)
        self._axes = _plane_axes(self.image) if modality == "CT" else (1, 0, False)
        self.slices = self.as_slices(self.values)
        self.shape = (math.prod(self.slices.shape[:-2]), *self.slices.shape[-2:])
        require_size(*self.shape)
        lowest, highest = float(self.values.min()), float(self.values.max())
        if modality == "CT" and lowest > _HIGHEST_MINIMUM_HU:
            raise NotApplicable(f"not CT in HU (no value below {_HIGHEST_MINIMUM_HU})")
        if not math.isfinite(lowest + highest):
            raise InputError("the image holds NaN or infinite values")
        self.is_whole = (modality == "CT" and lowest >= -(2**15) and highest < 2**15) and (
            self.values.dtype.kind == "i" or all((a == np.rint(a)).all() for a in self.values)
        )

    def as_slices(self, values: np.ndarray) -> np.ndarray:
        """A view of an array in the file's order as `(..., rows, columns)`."""
        down, across, mirrored = self._axes
        return np.moveaxis(values, (-1 - down, -1 - across), (-2, -1))[..., :: 1 - 2 * mirrored, :]

    @property
    def digest(self) -> str:
        image = self.image
        geometry = image.GetSize(), image.GetSpacing(), image.GetOrigin(), image.GetDirection()
        return hashlib.sha256(
            repr(geometry).encode() + hashlib.sha256(self.values.data).digest()
        ).hexdigest()

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Frame]:
        return map(self.frame, range(len(self)))

    def frame(self, index: int) -> Frame:
        stored = self.slices[np.unravel_index(index, self.slices.shape[:-2])]
        hu = np.array(stored, np.float32, order="C")
        is_ct = self.modality == "CT"
        padding = find_padding(torch.from_numpy(hu)).numpy() if is_ct else np.zeros(hu.shape, bool)
        # NIfTI keeps single precision, so this recovers the decimal that the scanner wrote.
        down, across = (float(str(np.float32(self.image.GetSpacing()[a]))) for a in self._axes[:2])
        return Frame(stored, hu, padding, 1.0, 0.0, (down, across))


def _plane_axes(image: Any) -> tuple[int, int, bool]:
    """The axes down and across the scanner's slices, and whether the first is mirrored.

    Converters such as dcm2niix store the rows bottom up. Undoing that shows the network what the
    DICOM files would.
    """
    if image.GetDimension() == 2:
        return 1, 0, False
    spacing = image.GetSpacing()
    square = (
        p for p in ((0, 1), (0, 2), (1, 2)) if math.isclose(*(spacing[a] for a in p), rel_tol=1e-3)
    )
    across, down = next(square, (0, 1))
    direction = np.reshape(image.GetDirection(), (image.GetDimension(),) * 2)[:3].T
    normal = np.cross(direction[across], direction[down])
    is_axial = np.abs(normal).argmax() == 2
    return down, across, bool(normal[2] < 0 if is_axial else direction[down][2] > 0.5)


def _reader(path: Path) -> Any:
    import SimpleITK as sitk

    kind = "Nrrd" if has_suffix(path, (".nrrd", ".nhdr")) else "Meta"
    reader = sitk.ImageFileReader()
    reader.SetImageIO(f"{'Nifti' if has_suffix(path, NIFTI_SUFFIXES) else kind}ImageIO")
    # SimpleITK aborts the process on a name that is not UTF-8.
    with as_input_error("the path cannot be given to ITK"):
        reader.SetFileName(str(path).encode().decode())
    try:
        reader.ReadImageInformation()
    except RuntimeError as error:
        if "orthonormal" in str(error):
            raise InputError("its axes are sheared, as by a gantry tilt: use the DICOM") from error
        raise InputError("the volume's header is cut short or damaged") from error
    return reader


def read_note(path: Path) -> str:
    reader = _reader(path)
    return reader.GetMetaData(NOTE_KEY) if reader.HasMetaDataKey(NOTE_KEY) else ""


def read_image(path: Path) -> Any:
    """A whole SimpleITK image of real numbers."""
    reader = _reader(path)
    if reader.GetNumberOfComponents() > 1:
        raise NotApplicable("colour, vector or complex values")
    columns, rows, *rest = reader.GetSize()
    require_size(math.prod(rest), rows, columns)
    try:
        image = reader.Execute()
    except RuntimeError as error:
        raise InputError("the volume's data is missing, cut short or damaged") from error
    if has_suffix(path, NIFTI_SUFFIXES):
        size = int(image.GetMetaData("bitpix")) // 8 * image.GetNumberOfPixels()
        _require_length(path, size + float(image.GetMetaData("vox_offset")))
    return image


def pixels_of(image: Any) -> np.ndarray:
    """A view that lasts as long as the image does."""
    import SimpleITK as sitk

    return sitk.GetArrayViewFromImage(image)


def _require_length(path: Path, size: float) -> None:
    """ITK reads a NIfTI file that is cut short as if the rest were zeros."""
    opener: Any = gzip.open if has_suffix(path, (".gz",)) else open
    with as_input_error("the file is cut short or damaged"), opener(path, "rb") as file:
        if file.seek(0, os.SEEK_END) < size:
            raise InputError("the file is cut short")


def data_files(path: Path) -> list[Path]:
    """The file that a detached header keeps its pixels in."""
    if not (has_suffix(path, DETACHED_SUFFIXES) and path.is_file()):
        return []
    with path.open("rb") as file:
        names = _DATA_FILE.findall(file.read(2**20))
    return [path.parent / os.fsdecode(name) for name in names[:1] if b"\0" not in name]
