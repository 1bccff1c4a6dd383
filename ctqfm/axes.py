"""Tell from the values whether a stack has its slices along the wrong axis."""

from torch import Tensor

from ctqfm.errors import InputError
from ctqfm.slices import Array, PixelSize, as_tensor, pixel_size, require_array

_LEAST_SIDE = 128  # patches may be as many as they are wide by chance, and whole slices hardly
_BODY_HU = -500.0
_LEAST_SHARE = 0.02  # of two faces: a neck at one end of a head scan fills more


def require_slices_first(hu: Array, pixel_mm: PixelSize) -> None:
    """Refuse `(x, y, z)`, as nibabel gives it, whose planes would be taken along the body.

    A scan cuts through the body at its first and last slice, and has mostly air at its sides.
    A pixel with two different sides shows that planes along the body are meant.
    """
    require_array(hu)
    if hu.ndim < 3 or 0 in hu.shape or len(set(pixel_size(pixel_mm))) > 1:
        return
    count, rows, columns = hu.shape[-3:]
    if not (count == rows != columns and rows >= _LEAST_SIDE):
        return
    stack = hu[(0,) * (hu.ndim - 3)]
    first, last = (_body_share(as_tensor(ends)) for ends in (stack[[0, -1]], stack[..., [0, -1]]))
    if last > 2 * first + _LEAST_SHARE:
        raise InputError(
            f"an image of {tuple(hu.shape)} seems to have its slices along the last axis, as NIfTI "
            "has; give (slices, rows, columns), as np.moveaxis(image, -1, -3) does"
        )


def _body_share(hu: Tensor) -> float:
    return float((hu > _BODY_HU).float().mean())
