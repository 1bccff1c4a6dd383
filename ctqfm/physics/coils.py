"""Coil maps and the image's smooth phase, from the fully sampled centre of k-space."""

import torch
from torch import Tensor

from ctqfm.errors import InputError
from ctqfm.physics.mri import to_image

MAX_VIRTUAL_COILS = 12
_ESPIRIT_WIDTHS = range(8, 25)
_PHASE_WIDTH = 64


def calibration_width(mask: Tensor) -> int:
    """The side of the largest centred square that is sampled, but for a stray zero or two."""
    width = 0
    while width < min(*mask.shape, _PHASE_WIDTH) and _centre(mask, width + 1).float().mean() > 0.99:
        width += 1
    return width


def compress_coils(kspace: Tensor) -> Tensor:
    """Mix many coils into their strongest principal components. White noise stays white."""
    if len(kspace) <= MAX_VIRTUAL_COILS:
        return kspace
    samples = kspace.flatten(1)
    strongest = torch.linalg.eigh(samples @ samples.mH).eigenvectors[:, -MAX_VIRTUAL_COILS:]
    return (strongest.flip(1).mH @ samples).view(-1, *kspace.shape[1:])


def phased_maps(kspace: Tensor, mask: Tensor) -> Tensor:
    """`(coils, rows, columns)` maps that hold the smooth phase, so the image is nearly real."""
    width = calibration_width(mask)
    if width < (1 if len(kspace) == 1 else _ESPIRIT_WIDTHS[0]):
        raise InputError(
            f"only {width} x {width} samples at the centre of k-space are all measured; "
            "one coil needs the centre, and several need {0} x {0}".format(_ESPIRIT_WIDTHS[0])
        )
    maps = torch.ones_like(kspace) if len(kspace) == 1 else _espirit(kspace, width)
    window = torch.zeros_like(kspace.real[0])
    taper = torch.hann_window(width + 2, periodic=width % 2 == 0, device=kspace.device)[1:-1]
    _centre(window, width).copy_(taper[:, None] * taper)
    smooth = (maps.conj() * to_image(kspace * window)).sum(0)
    return maps * torch.exp(1j * smooth.angle())


def _espirit(kspace: Tensor, width: int) -> Tensor:
    from ctqfm.physics.compiled import own_cache

    with own_cache():  # SigPy fails to import if Numba finds nowhere to cache
        from sigpy.mri.app import EspiritCalib

    width = min(width, _ESPIRIT_WIDTHS[-1])
    kernel = min(width // 2 - 1, 6)
    # Maps cropped to the object would erase dark anatomy, so they are left whole.
    app = EspiritCalib(
        kspace.cpu().numpy(), width, kernel_width=kernel, crop=0, max_iter=30, show_pbar=False
    )
    return torch.from_numpy(app.run()).to(kspace)


def _centre(plane: Tensor, width: int) -> Tensor:
    top, left = (size // 2 - width // 2 for size in plane.shape)
    return plane[top : top + width, left : left + width]
