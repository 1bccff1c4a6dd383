"""Series of any length and matrix, made from the real low-dose one."""

import numpy as np
import pydicom
from common import data, frames

from ctqfm.formats.dicom.generated import generated_slice
from ctqfm.formats.dicom.writing import write_dataset


def slices_at(side):
    """Whole-HU slices and their pixel size: the middle at 256, and four in a square at 1024."""
    scan = [frame for _, frame in frames(data("ct/low-dose-series"))]
    hu, pixel_mm = np.stack([frame.hu for frame in scan]), scan[0].pixel_mm[0]
    if side == 1024:
        return np.block(
            [[hu, np.roll(hu, 8, 0)], [np.roll(hu, 16, 0), np.roll(hu, 24, 0)]]
        ), pixel_mm / 2
    edge = (512 - side) // 2
    return hu[:, edge : edge + side, edge : edge + side].copy(), pixel_mm


def there_and_back(index, count):
    """Up the scan and down again, so that every slice has true neighbours."""
    return count - 1 - abs(index % (2 * count - 2) - count + 1)


def series(folder, side, count):
    """At 512 the files keep the scanner's own headers."""
    if folder.exists():
        return folder
    folder.mkdir()
    sources, (hu, pixel_mm) = sorted(data("ct/low-dose-series").iterdir()), slices_at(side)
    for index in range(count):
        if side == 512:
            dataset = pydicom.dcmread(sources[there_and_back(index, len(sources))])
            dataset.SOPInstanceUID, dataset.InstanceNumber = pydicom.uid.generate_uid(), index + 1
            dataset.ImagePositionPatient[2] = index
        else:
            dataset = generated_slice(hu[there_and_back(index, len(hu))], pixel_mm, "TIMING", index)
        write_dataset(dataset, folder / f"{index:04}.dcm")
    return folder
