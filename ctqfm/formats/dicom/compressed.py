"""JPEG, JPEG-LS and JPEG 2000 pixel data.

pydicom's own decoders are passed over: GDCM aborts the process on damaged data, and the others
allocate whatever size a codestream claims.
"""

import struct
from typing import Any

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames

from ctqfm.errors import InputError

SYNTAXES = {
    *uid.JPEGTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    *uid.JPEG2000TransferSyntaxes,
}
_END_OF_IMAGE = b"\xff\xd9"
_MOST_FILL_BYTES = 1024


def decode_frames(dataset: Dataset, shape: tuple[int, int, int]) -> np.ndarray:
    """The stored values, as 16-bit `(frames, rows, columns)`."""
    stored = np.empty(shape, "<i2" if dataset.PixelRepresentation else "<u2")
    syntax, unused_bits = dataset.file_meta.TransferSyntaxUID, 16 - dataset.BitsStored
    if not 0 <= unused_bits < 16:
        raise InputError("BitsStored is not 1 to 16")
    frames = generate_frames(dataset.PixelData, number_of_frames=len(stored))
    for pixels, data in zip(stored, frames, strict=True):
        decoded = _decode(data, syntax, shape[1:])
        if decoded.shape != pixels.shape:
            raise InputError("the compressed image is not the size that the header states")
        pixels[:] = decoded
        # Only JPEG 2000 can mark its values as signed, and some encoders fail to.
        if syntax not in uid.JPEG2000TransferSyntaxes or decoded.dtype.kind != stored.dtype.kind:
            pixels <<= unused_bits
            pixels >>= unused_bits
    return stored


def _decode(data: bytes, syntax: uid.UID, shape: tuple[int, int]) -> np.ndarray:
    """A frame that would not fit `shape` is refused before memory is taken for it."""
    room: Any = bytearray(2 * shape[0] * shape[1])
    if syntax in uid.JPEG2000TransferSyntaxes:
        size = struct.unpack_from(">8IH", data, data.index(b"\xff\x4f\xff\x51") + 8)
        if (size[1] - size[3], size[0] - size[2], size[8]) != (*shape, 1):
            raise InputError("the compressed image is not the size that the header states")
        return imagecodecs.jpeg2k_decode(data, out=room)
    # libjpeg would fill what is missing with grey.
    if _END_OF_IMAGE not in data.rstrip(b"\0")[-_MOST_FILL_BYTES:]:
        raise InputError("the compressed pixel data is cut short")
    if syntax in uid.JPEGLSTransferSyntaxes:
        return imagecodecs.jpegls_decode(data, out=room)
    return imagecodecs.jpeg8_decode(data, out=room)
