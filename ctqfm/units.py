"""Units and limits that every layer shares."""

from typing import Literal

from ctqfm.errors import InputError

Units = Literal["HU", "MR magnitude", "line integrals", "k-space", "grey levels"]

AIR_HU = -1000.0
SOFT_TISSUE_HU = (-200.0, 300.0)
WATER_PER_MM = 0.0192

MIN_SIDE = 8
MAX_SIDE = 4096
MAX_PHOTO_SIDE = 12_288
MAX_PIXELS = 2**29
MAX_PHOTONS = 1e15
PIXEL_RANGE_MM = (0.001, 50.0)

_LENGTHS = {
    1e3: ("m", "meter"),
    10.0: ("cm", "centimeter"),
    1.0: ("mm", "millimeter"),
    1e-3: ("um", "\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m", "micron", "micrometer"),
    1e-6: ("nm", "nanometer"),
}


def unit_mm(name: str) -> float | None:
    """The millimetres in a unit of length, however it is spelt, or None if it is unknown."""
    spelt = name.strip().lower().removesuffix("s").replace("metre", "meter")
    return next((mm for mm, names in _LENGTHS.items() if spelt in names), None)


def require_size(frames: int, rows: int, columns: int) -> None:
    """Refuse an image by its header, before any memory is taken for it."""
    if not (min(rows, columns) >= MIN_SIDE and max(rows, columns) <= MAX_SIDE):
        raise InputError(
            f"the image is {rows} x {columns}; sides must be {MIN_SIDE} to {MAX_SIDE} pixels"
        )
    if not 0 < frames * rows * columns <= MAX_PIXELS:
        raise InputError(
            f"the header claims {frames} frames of {rows} x {columns}; "
            f"the limit is {MAX_PIXELS:,} pixels a file"
        )
