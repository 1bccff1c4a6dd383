"""NIfTI-1 and NIfTI-2. nibabel is imported late, because DICOM work does not need it."""

import gzip
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from ctqfm.errors import InputError, NotApplicable
from ctqfm.formats.source import has_suffix
from ctqfm.formats.volumes.reading import Volume
from ctqfm.io.atomic import atomic_file
from ctqfm.units import MAX_PIXELS

SUFFIXES = (".nii", ".nii.gz")
_RAS_AND_LPS = np.diag([-1.0, -1, 1, 1])
_MM = {2: 1.0, 1: 1000.0, 3: 0.001}  # by the code of the spatial unit
_FREE_TEXT = ("aux_file", "db_name", "data_type", "intent_name")

# nibabel would print each small fault that it mends in a header.
logging.getLogger("nibabel.global").disabled = True


@contextmanager
def _opened(path: Path, part: str) -> Iterator[tuple[Any, Any]]:
    """The file and its header, without the extensions. `part` names what an error is blamed on."""
    import nibabel as nib

    # A browser may unpack a download and leave its name as it was.
    with path.open("rb") as head:
        is_packed = head.read(2) == b"\x1f\x8b"
    with gzip.open(path) if is_packed else path.open("rb") as file:
        try:
            start = file.read(nib.Nifti2Header.sizeof_hdr)
            is_second = nib.Nifti2Header.may_contain_header(start)
            kind = nib.Nifti2Header if is_second else nib.Nifti1Header
            yield file, kind(start[: kind.sizeof_hdr])
        except (InputError, MemoryError):
            raise
        except Exception as error:  # nibabel, gzip and zlib each have their own
            raise InputError(f"the volume's {part} is cut short or damaged") from error


def read_note(path: Path) -> str:
    with _opened(path, "header") as (_, header):
        return header["descrip"].item().decode(errors="replace")


def read(path: Path) -> Volume:
    with _opened(path, "data") as (file, header):
        from nibabel.arrayproxy import ArrayProxy

        shape = header.get_data_shape()
        if header.get_data_dtype().kind not in "iuf" or (len(shape) > 4 and header["intent_code"]):
            raise NotApplicable("colour, vector or complex values")
        if len(shape) < 2 or not 0 < math.prod(shape) <= MAX_PIXELS:
            raise InputError(
                f"the header claims {shape}; the limit is {MAX_PIXELS:,} pixels a file"
            )
        voxels = ArrayProxy(file, header, mmap=False)
        stored = voxels.get_unscaled()
        file.read(1)  # gzip checks its sum at the end
        mm = _MM.get(int(header["xyzt_units"]) % 8, 1.0)
        placed = header["sform_code"] or header["qform_code"]
        # With neither form, the voxels are taken to be in DICOM's order.
        affine = np.diag([*header["pixdim"][1:4], 1.0])
        affine = _RAS_AND_LPS @ header.get_best_affine() if placed else affine
        affine[:3] *= mm
        later = tuple(map(float, header.get_zooms()[3:]))
        return Volume(stored, affine, float(voxels.slope), float(voxels.inter), header, None, later)


def write(volume: Volume, note: str, path: Path) -> None:
    """A NIfTI source's header is kept, but for its free text and extensions."""
    import nibabel as nib

    if volume.header is None:
        image = nib.Nifti1Image(volume.stored, _RAS_AND_LPS @ volume.affine)
        image.set_qform(image.affine, "scanner")
        image.set_sform(image.affine, "scanner")
        image.header.set_xyzt_units("mm")
        image.header["pixdim"][4 : 4 + len(volume.later_steps)] = volume.later_steps
    else:
        kind = nib.Nifti2Image if isinstance(volume.header, nib.Nifti2Header) else nib.Nifti1Image
        image = kind(volume.stored, None, volume.header, dtype=volume.stored.dtype)
    for key in set(_FREE_TEXT) & set(image.header):
        image.header[key] = b""
    image.header["descrip"] = note.encode()
    with atomic_file(path) as file:
        packed = has_suffix(path, (".gz",))
        with gzip.GzipFile("", "wb", 1, file, mtime=0) if packed else nullcontext(file) as stream:
            image.to_stream(stream)  # type: ignore[arg-type]
