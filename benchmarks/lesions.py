"""The contrast that inserted lesions keep through denoising, on the validation scans."""

from collections import defaultdict
from functools import partial

import numpy as np
from common import data, frames, table
from floors import apply, arguments, line_up
from scipy.ndimage import distance_transform_edt, gaussian_filter

from ctqfm import denoise, reduce_dose
from ctqfm.series import as_slice
from ctqfm.simulation.scanners import SHARP_KERNEL, SOFT_KERNEL, scanner_noise

# The host's HU after a 2-pixel blur, the mm of it needed around the centre, contrast, sizes.
KINDS = {
    "Liver lesion, -30 HU": ((40, 200), 12, -30, (4, 6, 10, 15)),
    "Ground-glass nodule, +200 HU": ((-950, -650), 6, 200, (3, 4, 6)),
    "Calcification, +400 HU": ((-20, 200), 6, 400, (1, 2, 3)),
}
APART_MM, MOST_A_SLICE = 25, 8


def places(frame, host_hu, room_mm, rng):
    """For each lesion, every pixel's mm from its centre."""
    smooth, pixel_mm = gaussian_filter(frame.hu, 2), frame.pixel_mm[0]
    room = (
        distance_transform_edt((smooth > host_hu[0]) & (smooth < host_hu[1])) * pixel_mm > room_mm
    )
    rows, columns = np.indices(smooth.shape)
    for _ in range(MOST_A_SLICE):
        if room.any():
            row, column = rng.choice(np.argwhere(room)) + rng.uniform(-0.5, 0.5, 2)
            distance_mm = np.hypot(rows - row, columns - column) * pixel_mm
            room &= distance_mm > APART_MM
            yield distance_mm


def low_doses(frame, rng):
    image = as_slice(frame.hu, frame.pixel_mm, frame.padding)
    return {
        "Soft, 25 HU": frame.hu + 25 * scanner_noise(image, SOFT_KERNEL, rng)[0].numpy(),
        "Sharp, 60 HU": frame.hu + 60 * scanner_noise(image, SHARP_KERNEL, rng)[0].numpy(),
        "`--dose 0.25`": reduce_dose(frame.hu, frame.pixel_mm, 0.25, seed=rng),
    }


def trials(every):
    """Each slice's pixel size, its low doses, and a mask for each kind and size of lesion."""
    rng = np.random.default_rng(0)
    for _, frame in frames(data("ct/val"))[::every]:
        masks = {}
        for kind, (host_hu, room_mm, _, sizes) in KINDS.items():
            if centres := list(places(frame, host_hu, room_mm, rng)):
                masks |= {(kind, mm): np.min(centres, 0) <= mm / 2 for mm in sizes}
        yield frame.pixel_mm, low_doses(frame, rng), masks


def contrast_kept(trials, denoisers=None, **settings):
    """The mean over the disks of the output with them minus the output without, over their HU.

    It is by lesion and dose, for the model with these settings. Given a function from a scan and
    its pixel size to `denoisers`, it is by lesion, and by dose and denoiser.
    """
    kept = defaultdict(lambda: defaultdict(list))
    for pixel_mm, scans, masks in trials:
        added = [np.float32(KINDS[kind][2]) * mask for (kind, _), mask in masks.items()]
        for dose, scan in scans.items():
            chosen = (
                denoisers(scan, pixel_mm[0]) if denoisers else {"": partial(denoise, **settings)}
            )
            for name, denoiser in chosen.items():
                plain, *results = apply(denoiser, np.stack([0 * scan, *added]) + scan, pixel_mm[0])
                for (key, mask), result in zip(masks.items(), results, strict=True):
                    shares = (result - plain)[mask] / KINDS[key[0]][2]
                    kept[key][(dose, name) if name else dose].extend(shares)
    return {key: {dose: np.mean(v) for dose, v in row.items()} for key, row in kept.items()}


def main():
    given = arguments(__doc__, every=3)
    kept = contrast_kept(trials(given.every), lambda scan, mm: line_up(given, scan[None], mm))
    order = [
        (kind, mm) for kind, (*_, sizes) in KINDS.items() for mm in sizes if (kind, mm) in kept
    ]
    for dose in dict.fromkeys(dose for dose, _ in kept[order[0]]):
        columns = [column for column in kept[order[0]] if column[0] == dose]
        table(
            [f"Contrast kept: {dose}", "mm", *(name for _, name in columns)],
            [[*key, *(f"{kept[key][column]:.0%}" for column in columns)] for key in order],
        )


if __name__ == "__main__":
    main()
