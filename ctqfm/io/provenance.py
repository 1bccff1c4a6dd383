"""Mark a dataset as derived: new UIDs, a description, and references to its source."""

from dataclasses import dataclass

from pydicom import Dataset, uid

from ctqfm.io.dataset import (
    frame_count,
    functional_groups,
    is_enhanced,
    is_mr,
    numbers,
    text,
    values,
)
from ctqfm.io.files import SPREAD_STEP
from ctqfm.io.header import MANUFACTURER, Header
from ctqfm.version import VERSION

_SOURCE_IMAGE = ("121322", "Source image for image processing operation")
_PROCESSING_EQUIPMENT = ("109102", "Processing Equipment")
_EXPOSURE = (
    "XRayTubeCurrent",
    "XRayTubeCurrentInmA",
    "XRayTubeCurrentInuA",
    "Exposure",
    "ExposureInmAs",
    "ExposureInuAs",
    "CTDIvol",
    "CTDIPhantomTypeCodeSequence",
    "EstimatedDoseSaving",
    "GeneratorPower",
    "ImageAndFluoroscopyAreaDoseProduct",
    "CommentsOnRadiationDose",
    "CTExposureSequence",
    "CTAdditionalXRaySourceSequence",
)


@dataclass(frozen=True)
class Derivation:
    """What was done to an image.

    Attributes:
        step: the command, such as `denoise`.
        label: what the series description begins with.
        settings: the method and everything else that decides the pixels. UIDs follow from it.
        code: the value and meaning of the nearest DCM derivation code.
        series_offset: what is added to the series number.
    """

    step: str
    label: str
    settings: str
    code: tuple[str, str]
    series_offset: int
    changes_dose: bool = False

    @property
    def description(self) -> str:
        return f"ctqfm {VERSION} {self.step}: {self.settings}. Research use only."

    def series_uid(self, source_series: str) -> str:
        return uid.generate_uid(entropy_srcs=["series", source_series, self.description])

    def instance_uid(self, source: Header, pixel_digest: str) -> str:
        return uid.generate_uid(entropy_srcs=[source.identity, pixel_digest, self.description])


def mark_derived(
    dataset: Dataset, source: Header, derivation: Derivation, instance_uid: str
) -> None:
    dataset.SOPClassUID = (
        dataset.get("SOPClassUID")
        or dataset.file_meta.get("MediaStorageSOPClassUID")
        or (uid.MRImageStorage if is_mr(dataset) else uid.CTImageStorage)
    )
    if is_enhanced(dataset):
        _derive_enhanced(dataset, source, derivation)
    else:
        dataset.ImageType = [
            "DERIVED",
            "SECONDARY",
            *(values(dataset, "ImageType")[2:] or ["OTHER" if is_mr(dataset) else "AXIAL"]),
        ]
        _describe(
            dataset, derivation, [_source_item(dataset, source)] if source.instance_uid else []
        )
    dataset.SOPInstanceUID = instance_uid
    dataset.SeriesInstanceUID = derivation.series_uid(source.series)
    described = f"{derivation.label} {text(dataset, 'SeriesDescription')}".replace("\\", " ")
    dataset.SeriesDescription = described.encode()[:64].decode(errors="ignore").strip()
    (number,) = numbers(dataset, "SeriesNumber", 1) or (0,)
    dataset.SeriesNumber = (int(number) + derivation.series_offset) % 2**31
    dataset.ContributingEquipmentSequence = [
        *dataset.get("ContributingEquipmentSequence", []),
        _item(
            Manufacturer=MANUFACTURER,
            ManufacturerModelName=derivation.step,
            SoftwareVersions=VERSION,
            ContributionDescription=derivation.description,
            PurposeOfReferenceCodeSequence=[_code(*_PROCESSING_EQUIPMENT)],
        ),
    ]
    for keyword in ("InstanceCreationDate", "InstanceCreationTime", "InstanceCreatorUID"):
        dataset.pop(keyword, None)
    if derivation.step == SPREAD_STEP:
        for keyword in ("WindowCenter", "WindowWidth", "WindowCenterWidthExplanation"):
            dataset.pop(keyword, None)
    if derivation.changes_dose:
        for holder in (dataset, *functional_groups(dataset), *_unassigned(dataset)):
            for keyword in _EXPOSURE:
                holder.pop(keyword, None)


def _derive_enhanced(dataset: Dataset, source: Header, derivation: Derivation) -> None:
    """An enhanced image stays PRIMARY, and names its source frame by frame (PS3.3 C.8.16.1)."""
    dataset.ImageType = ["DERIVED", *values(dataset, "ImageType")[1:]]
    for group in functional_groups(dataset):
        group.pop("DerivationImageSequence", None)
        for item in group.get(f"{'MR' if is_mr(dataset) else 'CT'}ImageFrameTypeSequence", []):
            item.FrameType = ["DERIVED", *values(item, "FrameType")[1:]]
    if not dataset.get("PerFrameFunctionalGroupsSequence"):
        dataset.PerFrameFunctionalGroupsSequence = [Dataset() for _ in range(frame_count(dataset))]
    for number, group in enumerate(dataset.PerFrameFunctionalGroupsSequence, 1):
        reference = _source_item(dataset, source)
        reference.ReferencedFrameNumber = number
        group.DerivationImageSequence = [Dataset()]
        _describe(group.DerivationImageSequence[0], derivation, [reference])
    series = _item(
        SeriesInstanceUID=source.series_uid, ReferencedSOPSequence=[_reference(dataset, source)]
    )
    dataset.SourceImageEvidenceSequence = [
        _item(StudyInstanceUID=dataset.get("StudyInstanceUID"), ReferencedSeriesSequence=[series])
    ]
    if dataset.get("ConcatenationUID"):
        for keyword in ("ConcatenationUID", "SOPInstanceUIDOfConcatenationSource"):
            entropy = [text(dataset, keyword), derivation.description]
            setattr(dataset, keyword, uid.generate_uid(entropy_srcs=entropy))
    if "ContentQualification" in dataset:
        dataset.ContentQualification = "RESEARCH"


def _unassigned(dataset: Dataset) -> list[Dataset]:
    """Where an image converted from classic ones keeps their other attributes."""
    return [
        item
        for group in functional_groups(dataset)
        for kind in ("Shared", "PerFrame")
        for item in group.get(f"Unassigned{kind}ConvertedAttributesSequence", [])
    ]


def _describe(holder: Dataset, derivation: Derivation, sources: list[Dataset]) -> None:
    holder.DerivationDescription = derivation.description
    holder.DerivationCodeSequence = [
        *holder.get("DerivationCodeSequence", []),
        _code(*derivation.code),
    ]
    holder.pop("SourceImageSequence", None)
    if sources:
        holder.SourceImageSequence = sources


def _source_item(dataset: Dataset, source: Header) -> Dataset:
    item = _reference(dataset, source)
    item.PurposeOfReferenceCodeSequence = [_code(*_SOURCE_IMAGE)]
    item.SpatialLocationsPreserved = "YES"
    return item


def _reference(dataset: Dataset, source: Header) -> Dataset:
    return _item(
        ReferencedSOPClassUID=dataset.SOPClassUID, ReferencedSOPInstanceUID=source.instance_uid
    )


def _code(value: str, meaning: str) -> Dataset:
    return _item(CodeValue=value, CodingSchemeDesignator="DCM", CodeMeaning=meaning)


def _item(**attributes: object) -> Dataset:
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item
