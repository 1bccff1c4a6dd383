"""Which DICOM objects are CT slices in HU, or MR magnitude images."""

import re
from difflib import SequenceMatcher
from typing import Literal

from pydicom import Dataset, uid

from ctqfm.errors import InputError
from ctqfm.formats.dicom.dataset import functional_groups, text, values

Modality = Literal["CT", "MR"]
CLASSES = {
    "CT": (
        uid.CTImageStorage,
        uid.EnhancedCTImageStorage,
        uid.LegacyConvertedEnhancedCTImageStorage,
    ),
    "MR": (
        uid.MRImageStorage,
        uid.EnhancedMRImageStorage,
        uid.LegacyConvertedEnhancedMRImageStorage,
    ),
}
_MODALITIES = {"CT", "MR", "PT", "NM", "XA", "OT", "SC", "US", "DX", "CR", "MG", "RF", "RTIMAGE"}
_NOT_MAGNITUDE = {"P", "PHASE", "PHASE MAP", "R", "REAL", "I", "IMAGINARY", "ADC", "MOSAIC"}
_PROJECTIONS = {"MIP", "MINIP", "MIN IP", "MIN_IP", "MAX_IP", "MAX IP", "MAXIMUM", "MINIMUM", "VRT"}
# The standard's terms for a map in ImageType, and other ways to spell them.
_MAP_NAME = re.compile(
    r"\b(EFF ATOMIC NUM|Z EFF(ECTIVE)?|EFF(ECTIVE)? Z|ELECTRON DENSITY|MATERIAL DENSITY|"
    r"MAT (SPECIFIC|FRACTIONAL|VALUE BASED)|BLOOD VOLUME|PBV|TTD|PERMEABILITY|PERFUSION MAP|"
    r"MEAN TRANSIT TIME|TIME TO PEAK)\b"
)
# Words by which makers mark a map in ImageType, whatever its RescaleType says.
_MAP_WORDS = {"IODINE", "ZEFF", "RHO", "CBF", "CBV", "RCBF", "RCBV", "MTT", "TTP", "TMAX", "FLOW"}
_HU_OR_UNSTATED = {"", "HU", "US", "UNSPECIFIED", "UNKNOWN", "CT", "CTNUMBER", "CTNUMBERS"}


def reason_to_skip(dataset: Dataset, wanted: Modality) -> str | None:
    """Why this object is not an image of the `wanted` modality, or None if it is."""
    stored_as = text(dataset.file_meta, "MediaStorageSOPClassUID")
    sop_class = uid.UID(text(dataset, "SOPClassUID") or stored_as)
    modality = text(dataset, "Modality").upper()
    if not sop_class and not modality:
        raise InputError("the header is cut short or damaged: it has no SOPClassUID or Modality")
    if sop_class == uid.MediaStorageDirectoryStorage:
        return "DICOMDIR (an index: give the folder that holds it)"
    if _is_projection_data(dataset):
        return "raw projection data"
    if sop_class and sop_class not in CLASSES[wanted]:
        if not sop_class.is_valid or (
            sop_class.name == sop_class and stored_as not in ("", sop_class)
        ):
            raise InputError("the header is cut short or damaged: SOPClassUID is not a known UID")
        name = "an unknown class" if sop_class.name == sop_class else sop_class.name
        return f"not {wanted} ({name.removesuffix(' Storage')})"
    if modality != wanted and (modality or not sop_class):
        if sop_class and modality not in _MODALITIES:
            raise InputError(
                f"the header is damaged: the class is {wanted}, and Modality is unknown"
            )
        return f"not {wanted} (another Modality)"
    image_type = {str(value).strip().upper() for value in values(dataset, "ImageType")}
    if image_type & {"LOCALIZER", "SCOUT", "TOPOGRAM"}:
        return "localizer"
    if "SCREEN SAVE" in image_type or text(dataset, "BurnedInAnnotation").upper() == "YES":
        return "burned-in text"
    if image_type & _PROJECTIONS or any(
        "MIP" in value.replace("_", " ").split() for value in image_type
    ):
        return "intensity projection or rendering"
    if text(dataset, "PhotometricInterpretation").startswith(("RGB", "YBR", "PALETTE")):
        return "colour image"
    if wanted == "MR":
        return "not a magnitude image" if image_type & _NOT_MAGNITUDE else None
    words = {word for value in image_type for word in re.split("[ _]", value)}
    if (
        any(_MAP_NAME.search(re.sub("[_-]", " ", value)) for value in image_type)
        or (words & _MAP_WORDS and "REMOVED" not in words)
        or _has_other_unit(dataset)
    ):
        return "not in HU (a material, density or perfusion map)"
    return None


def _is_projection_data(dataset: Dataset) -> bool:
    """Mayo's DICOM-CT-PD files describe the detector and the focal spot in private groups."""
    return {0x7029, 0x7031} <= {tag >> 16 for tag in dataset.keys()}  # noqa: SIM118


def _has_other_unit(dataset: Dataset) -> bool:
    for holder in (dataset, *functional_groups(dataset)):
        for item in holder.get("PixelValueTransformationSequence") or [holder]:
            unit = re.sub("[ ._]", "", text(item, "RescaleType").upper())
            # Scanners write "Houndsfield Unit" and the like.
            is_hounsfield = SequenceMatcher(None, unit[:11], "HOUNSFIELD").ratio() > 0.75
            if unit not in _HU_OR_UNSTATED and not is_hounsfield:
                return True
        mapped = {
            text(code, "CodeValue")
            for item in holder.get("RealWorldValueMappingSequence", [])
            for code in item.get("MeasurementUnitsCodeSequence", [])
        }
        if mapped and not any("hnsf" in unit or unit == "HU" for unit in mapped):
            return True
    return False
