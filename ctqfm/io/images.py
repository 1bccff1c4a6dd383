"""DICOM files and volumes behind one interface: open one, and write what is derived from it."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctqfm.errors import InputError
from ctqfm.io.dataset import as_input_error, open_dataset, text
from ctqfm.io.encoding import Encoding, quantise
from ctqfm.io.files import VOLUME_SUFFIXES, File, has_suffix
from ctqfm.io.header import MANUFACTURER, Header, checked_shape
from ctqfm.io.kinds import Modality
from ctqfm.io.provenance import Derivation, mark_derived
from ctqfm.io.reading import DicomImage, Frame
from ctqfm.io.volume_writing import write_volume
from ctqfm.io.volumes import VolumeImage, read_note
from ctqfm.io.writing import write_dataset

Image = DicomImage | VolumeImage


def is_volume(file: File) -> bool:
    return not isinstance(file, Header) and has_suffix(file.name, VOLUME_SUFFIXES)


def is_image(file: File) -> bool:
    return isinstance(file, Header) or is_volume(file)


def open_image(file: File, modality: Modality = "CT") -> Image:
    return VolumeImage(file.path, modality) if is_volume(file) else DicomImage(file.path)


@dataclass(frozen=True)
class Mark:
    """What a result says of its own origin: DICOM's two UIDs, or the halves of a volume's note.

    Attributes:
        settings: follows from the settings and the source's series.
        source: follows from the settings and the source's pixels.
    """

    settings: str
    source: str

    @classmethod
    def of(cls, file: File, digest: str, derivation: Derivation) -> "Mark":
        if isinstance(file, Header):
            return cls(derivation.series_uid(file.series), derivation.instance_uid(file, digest))
        settings = hashlib.sha256(derivation.description.encode()).hexdigest()
        return cls(f"{MANUFACTURER} {derivation.step} {settings[:20]}", digest[:20])


def read_mark(path: Path, as_volume: bool = False) -> Mark | None:
    """The mark of the whole image at `path`, or None if there is no such image."""
    try:
        with as_input_error("cannot read"):
            if not path.is_file():
                return None
            if as_volume:
                settings, _, source = read_note(path).rpartition(" ")
                return Mark(settings, source)
            dataset = open_dataset(path, pixels=True)
            if len(dataset.PixelData) < 2 * math.prod(checked_shape(dataset)):
                return None
            return Mark(text(dataset, "SeriesInstanceUID"), text(dataset, "SOPInstanceUID"))
    except (InputError, MemoryError):
        return None


class Derived:
    """New pixels for an image, gathered frame by frame from any thread."""

    def __init__(self, image: Image) -> None:
        self._image = image
        self._encoding = Encoding.of(image) if isinstance(image, DicomImage) else Encoding()
        self._rounded = isinstance(image, DicomImage) or image.is_whole
        self._pixels = np.empty(image.shape, "<i2" if self._rounded else np.float32)

    def put(self, index: int, frame: Frame, hu: np.ndarray) -> None:
        self._pixels[index] = quantise(frame, hu, self._encoding) if self._rounded else hu

    def write(self, file: File, derivation: Derivation, mark: Mark, path: Path) -> None:
        if isinstance(self._image, VolumeImage):
            with as_input_error(f"cannot write {path}"):
                write_volume(self._image, self._pixels, f"{mark.settings} {mark.source}", path)
            return
        assert isinstance(file, Header)
        with as_input_error("cannot derive the header"):
            dataset = self._image.take_dataset()
            self._encoding.store(self._pixels, dataset)
            mark_derived(dataset, file, derivation, mark.source)
        with as_input_error(f"cannot write {path}"):
            write_dataset(dataset, path)
