"""Find where a difference image is least like noise."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import binary_fill_holes, binary_opening

from ctqfm.filters import gaussian, halved

_ACROSS = 256  # larger images are binned to this, which is quick and keeps spots of a few pixels
_BLURS = (1.0, 2.5)  # in binned pixels: for a calcification, and for a small lesion
_SURROUNDINGS = 12.0  # the blur that gives the local level. It is wide beside those above
_LEAST_LEVEL = 0.5  # of the mean level, so that a little where there is next to none is no peak
_THIN = 3  # binned pixels, half the thickness of what is taken for the table and not the patient
_MEDIAN_OF_NORMAL = 0.6745


class Structure(NamedTuple):
    """The spot that stands out most.

    Attributes:
        height: in standard deviations of the noise there.
        pixel: its row and column.
    """

    height: float
    pixel: tuple[int, int]


def find_structure(difference: np.ndarray, wanted: np.ndarray) -> Structure:
    """The highest peak of the blurred image over the local level of the unblurred one.

    Only the mask `wanted` is searched. It leaves out air, whose edges would stand out. So
    would the table's, so thin things outside the body are left out too.
    """
    images = torch.from_numpy(np.stack([np.nan_to_num(difference), wanted], dtype=np.float32))
    factor = 1
    while max(images.shape[1:]) > _ACROSS and min(images.shape[1:]) > 1:
        images, factor = halved(images), 2 * factor
    image, inside = images[0], (images[1] == 1) & (images[0] != 0)
    body = binary_fill_holes(binary_opening(images[1].numpy() == 1, iterations=_THIN))
    if body.any():
        inside &= torch.from_numpy(body)
    if not inside.any():
        return Structure(0.0, (0, 0))
    around = gaussian(
        torch.stack([image.abs(), torch.ones_like(image)]) * inside, (_SURROUNDINGS,) * 2
    )
    least = _LEAST_LEVEL * float(image[inside].abs().mean())
    level = (around[0] / around[1].clamp(min=1e-3)).clamp(min=least)
    found = []
    for blur in _BLURS:
        # Without a margin, the blur would average fewer pixels at the border, and leave more noise.
        margin = int(3 * blur)
        blurred = gaussian(torch.nn.functional.pad(image, (margin,) * 4), (blur, blur))
        sizes = (blurred[margin:-margin, margin:-margin].abs() * inside / level).numpy()
        noise = max(float(np.median(sizes[inside.numpy()])) / _MEDIAN_OF_NORMAL, 1e-6)
        row, column = (
            factor * at + factor // 2 for at in divmod(int(sizes.argmax()), len(sizes.T))
        )
        found.append(Structure(float(sizes.max()) / noise, (row, column)))
    return max(found)
