"""File formats. Each finds its files, reads them as slices, and writes what is derived from them.

A format of CT or MR images that is added to these lists is taken by every command.
"""

from ctqfm.formats.dicom import Dicom
from ctqfm.formats.format import Format
from ctqfm.formats.volumes import Volumes

CT_IMAGES: tuple[Format, ...] = (Dicom("HU"), Volumes("HU"))
MR_IMAGES: tuple[Format, ...] = (Dicom("MR magnitude"), Volumes("MR magnitude"))
