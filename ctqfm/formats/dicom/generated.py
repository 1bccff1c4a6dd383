"""A valid CT dataset for an image that no scanner made."""

import numpy as np
from pydicom import Dataset, uid
from pydicom.valuerep import format_number_as_ds

_PRESENT_BUT_EMPTY = (
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
    "PositionReferenceIndicator",
    "KVP",
    "AcquisitionNumber",
)


def generated_slice(hu: np.ndarray, pixel_mm: float, name: str, index: int = 0) -> Dataset:
    """Slice `index` of an axial series, 1 mm apart, whose UIDs follow from `name`."""
    dataset = Dataset()
    for keyword in _PRESENT_BUT_EMPTY:
        setattr(dataset, keyword, None)
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"):
        setattr(dataset, keyword, uid.generate_uid(entropy_srcs=[keyword, name]))
    dataset.SOPInstanceUID = uid.generate_uid(entropy_srcs=[name, f"#{index}"])
    dataset.SOPClassUID = uid.CTImageStorage
    dataset.Modality, dataset.Manufacturer = "CT", "ctqfm"
    dataset.ImageType = ["ORIGINAL", "PRIMARY", "AXIAL"]
    dataset.PatientName = dataset.PatientID = dataset.SeriesDescription = name
    dataset.BodyPartExamined, dataset.PatientPosition = "ABDOMEN", "HFS"
    dataset.SeriesNumber, dataset.InstanceNumber = 1, index + 1
    dataset.Rows, dataset.Columns = hu.shape
    corner = [-(size - 1) / 2 * pixel_mm for size in hu.shape[::-1]]
    dataset.ImagePositionPatient = [*map(format_number_as_ds, corner), index]
    dataset.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    dataset.PixelSpacing = [format_number_as_ds(float(pixel_mm))] * 2
    dataset.SliceThickness = 1
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 1, "MONOCHROME2"
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 16, 16, 15
    dataset.PixelRepresentation = 1
    dataset.RescaleSlope, dataset.RescaleIntercept = 1, 0
    dataset.WindowCenter, dataset.WindowWidth = 40, 400
    dataset.add_new("PixelData", "OW", np.rint(hu).astype("<i2").tobytes())
    return dataset
