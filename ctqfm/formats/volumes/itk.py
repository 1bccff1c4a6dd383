"""NRRD and MetaImage. SimpleITK is imported late, because it is slow to import."""

import glob
import math
import os
import re
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from ctqfm.errors import InputError, NotApplicable, UsageError, as_input_error
from ctqfm.formats.source import has_suffix
from ctqfm.formats.volumes.reading import Volume
from ctqfm.io.atomic import atomic_file, scratch_folder
from ctqfm.units import MAX_PIXELS, unit_mm

SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd")
_NRRD, _DETACHED = (".nrrd", ".nhdr"), (".nhdr", ".mhd")
_NOTE_KEY = "ITK_FileNotes"
_DATA_FILE = re.compile(rb"^(?:ElementDataFile\s*=|data ?file:)[ \t]*(.+?)\s*$", re.MULTILINE)
_UNITS = re.compile(
    rb"^(?:(?:space ?)?units:|DistanceUnits\s*=)(.*)$", re.MULTILINE | re.IGNORECASE
)


def read_note(path: Path) -> str:
    reader = _reader(path)
    return reader.GetMetaData(_NOTE_KEY) if reader.HasMetaDataKey(_NOTE_KEY) else ""


def read(path: Path) -> Volume:
    import SimpleITK as sitk

    reader = _reader(path)
    size, count = reader.GetSize(), reader.GetDimension()
    if reader.GetNumberOfComponents() > 1 or "complex" in sitk.GetPixelIDValueAsString(
        reader.GetPixelID()
    ):
        raise NotApplicable("colour, vector or complex values")
    if not 0 < math.prod(size) <= MAX_PIXELS:
        raise InputError(f"the header claims {size}; the limit is {MAX_PIXELS:,} pixels a file")
    try:
        image = reader.Execute()
    except RuntimeError as error:
        raise InputError("the volume's data is missing, cut short or damaged") from error
    affine, spatial = np.eye(4), slice(min(count, 3))
    steps = np.reshape(image.GetDirection(), (count, count)) * image.GetSpacing()
    mm = _unit_mm(path)
    affine[spatial, spatial] = mm * steps[spatial, spatial]
    affine[spatial, 3] = mm * np.array(image.GetOrigin()[spatial])
    exact = (image.GetSpacing(), image.GetDirection(), image.GetOrigin()) if mm == 1 else None
    stored = sitk.GetArrayFromImage(image).T
    return Volume(stored, affine, itk_geometry=exact, later_steps=image.GetSpacing()[3:])


def write(volume: Volume, note: str, path: Path) -> None:
    """Lengths are in mm. Of other metadata, only `note` is written."""
    import SimpleITK as sitk

    image = sitk.GetImageFromArray(volume.stored.T, isVector=False)
    spacing, direction, origin = volume.itk_geometry or _from_affine(volume)
    image.SetSpacing(spacing)
    image.SetDirection(direction)
    image.SetOrigin(origin)
    image.SetMetaData(_NOTE_KEY, note)
    with scratch_folder(path) as folder:
        made = folder / (path.stem + path.suffix.lower())
        _write_checked(image, volume.stored, made)
        # The header goes last, so that it never names data that is not there.
        parts = zip([*written_beside(made), made], [*written_beside(path), path], strict=True)
        for part, target in parts:
            with part.open("rb") as content, atomic_file(target) as file:
                shutil.copyfileobj(content, file)


def _from_affine(volume: Volume) -> tuple[Any, Any, Any]:
    count, spatial = volume.stored.ndim, slice(min(volume.stored.ndim, 3))
    lengths = np.linalg.norm(volume.affine[:3, spatial], axis=0)
    direction = np.eye(count)
    direction[spatial, spatial] = volume.affine[spatial, spatial] / lengths
    spacing = [*lengths, *(step or 1.0 for step in volume.later_steps)]
    return spacing, direction.ravel(), [*volume.affine[spatial, 3], *[0.0] * (count - 3)]


def written_beside(path: Path) -> list[Path]:
    """The file that a detached header written to `path` keeps its pixels in."""
    if not has_suffix(path, _DETACHED):
        return []
    if re.search(r"%|^(LIST|LOCAL|\s)|[\r\n]", path.name):
        raise UsageError(
            f"the output {path} cannot be written: its format reads a name with %, or that begins "
            "with LIST, LOCAL or a space, as something else; use another name, or .mha or .nrrd"
        )
    return [path.with_suffix(".raw")]


def data_files(path: Path) -> list[Path]:
    """The files that a detached header keeps its pixels in: one, a list, or a numbered set."""
    if not (has_suffix(path, _DETACHED) and path.is_file()):
        return []
    header = _header(path)
    if not (match := _DATA_FILE.search(header)) or b"\0" in match[1]:
        return []
    name = os.fsdecode(match[1])
    if name.startswith("LIST"):
        lines = header[match.end() :].splitlines()
        return [path.parent / os.fsdecode(n.strip()) for n in lines if n.strip() and b"\0" not in n]
    if numbered := re.match(r"([^/%]*)%\d*d(\S*)", name):
        return sorted(path.parent.glob("*".join(map(glob.escape, numbered.groups()))))
    return [path.parent / name]


def _header(path: Path) -> bytes:
    with path.open("rb") as file:
        return re.split(rb"\r?\n\r?\n", file.read(2**20), maxsplit=1)[0]


def _unit_mm(path: Path) -> float:
    """ITK ignores the unit of a file's lengths. NRRD quotes one for each axis."""
    match = _UNITS.search(_header(path))
    line = match[1].decode(errors="replace") if match else ""
    stated = re.findall(r'"([^"]*)"', line)[:3] or line.strip(" ?\r").split()
    sizes = {unit_mm(unit or "mm") for unit in stated} or {1.0}
    if (size := sizes.pop()) is None or sizes:
        raise InputError(f"its lengths are not all in one known unit: {', '.join(stated)}")
    return size


def _reader(path: Path) -> Any:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if has_suffix(path, _NRRD) else "MetaImageIO")
    # SimpleITK aborts the process on a name that is not UTF-8.
    with as_input_error("the path cannot be given to ITK"):
        reader.SetFileName(str(path).encode().decode())
    try:
        reader.ReadImageInformation()
    except RuntimeError as error:
        raise InputError("the volume's header is cut short or damaged") from error
    return reader


def _write_checked(image: Any, stored: np.ndarray, path: Path) -> None:
    """ITK does not always notice that a write fell short."""
    import SimpleITK as sitk

    try:
        sitk.WriteImage(image, str(path).encode().decode())
        is_whole = np.array_equal(read(path).stored.squeeze(), stored.squeeze(), equal_nan=True)
    except (RuntimeError, InputError):
        is_whole = False
    if not is_whole:
        # Writing as much again raises the system's own error, such as a full disk.
        path.with_name("probe").write_bytes(stored.tobytes("F"))
        raise InputError("ITK could not write the volume")
