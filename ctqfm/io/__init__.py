"""DICOM in and out: find CT images, decode them to HU, and write derived images."""
