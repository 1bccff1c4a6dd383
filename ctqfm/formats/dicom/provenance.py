"""Mark a dataset as derived: new UIDs, a description, and references to its source."""

from pydicom import Dataset, uid

from ctqfm.formats.dicom.dataset import (
    frame_count,
    functional_groups,
    is_enhanced,
    is_mr,
    numbers,
    text,
    values,
)
from ctqfm.formats.provenance import MANUFACTURER, Derivation, Provenance
from ctqfm.formats.source import SPREAD_STEP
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
)
_EXPOSURE_SEQUENCES = ("CTExposureSequence", "CTAdditionalXRaySourceSequence")
# The MR Pulse Sequence module, which an enhanced image may have only while it is ORIGINAL.
_PULSE_SEQUENCE = (
    "PulseSequenceName",
    "MRAcquisitionType",
    "EchoPulseSequence",
    "MultipleSpinEcho",
    "MultiPlanarExcitation",
    "PhaseContrast",
    "VelocityEncodingAcquisitionSequence",
    "TimeOfFlightContrast",
    "ArterialSpinLabelingContrast",
    "SteadyStatePulseSequence",
    "EchoPlanarPulseSequence",
    "SaturationRecovery",
    "SpectrallySelectedSuppression",
    "OversamplingPhase",
    "GeometryOfKSpaceTraversal",
    "RectilinearPhaseEncodeReordering",
    "SegmentedKSpaceTraversal",
    "CoverageOfKSpace",
    "NumberOfKSpaceTrajectories",
)
_MOST_DESCRIPTION_BYTES = 64


def mark_derived(dataset: Dataset, source_series: str, provenance: Provenance) -> None:
    """The image's UID follows from all that decides its pixels, so one UID is one image."""
    derivation = provenance.derivation
    description = " ".join(filter(None, (derivation.description, provenance.remark)))
    if is_enhanced(dataset):
        _derive_enhanced(dataset, derivation, description)
    else:
        dataset.ImageType = [
            "DERIVED",
            "SECONDARY",
            *(values(dataset, "ImageType")[2:] or ["OTHER" if is_mr(dataset) else "AXIAL"]),
        ]
        sources = [_source_item(dataset)] if dataset.get("SOPInstanceUID") else []
        _describe(dataset, derivation, description, sources)
    made_from = [str(provenance.fingerprint), provenance.machine]
    dataset.SOPInstanceUID = uid.generate_uid(entropy_srcs=[*made_from, description])
    series = ["series", ascii(source_series), derivation.description]
    dataset.SeriesInstanceUID = uid.generate_uid(entropy_srcs=series)
    put_label(dataset, derivation.label)
    if provenance.remark:
        dataset.ImageComments = provenance.remark
    (number,) = numbers(dataset, "SeriesNumber", 1) or (0,)
    dataset.SeriesNumber = (int(number) + derivation.series_offset) % 2**31
    dataset.ContributingEquipmentSequence = [
        *dataset.get("ContributingEquipmentSequence", []),
        _item(
            Manufacturer=MANUFACTURER,
            ManufacturerModelName=derivation.step,
            SoftwareVersions=VERSION,
            ContributionDescription=f"{description} Fingerprint {provenance.fingerprint}",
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
            for keyword in (*_EXPOSURE, *_EXPOSURE_SEQUENCES):
                holder.pop(keyword, None)
        for acquisition in dataset.get("MultienergyCTAcquisitionSequence", []):
            for name in ("CTExposureSequence", "MultienergyCTXRaySourceSequence"):
                for item in acquisition.get(name, []):
                    _blank_exposure(item)


def _blank_exposure(item: Dataset) -> None:
    """A multi-energy image must state a current and an exposure. Zero is plainly not the scan's."""
    for keyword in _EXPOSURE:
        if keyword in item and keyword in ("XRayTubeCurrentInmA", "ExposureInmAs"):
            setattr(item, keyword, 0.0)
        elif keyword in item and keyword == "CTDIvol":
            item.CTDIvol = None
        else:
            item.pop(keyword, None)


def put_label(dataset: Dataset, label: str) -> None:
    """Put `label` before the series description, whose own bytes are kept wherever they fit."""
    element = dataset.get_item("SeriesDescription") if "SeriesDescription" in dataset else None
    if element is not None and isinstance(element.value, bytes):
        joined = f"{label} ".encode() + element.value.rstrip(b" \0")
        if len(joined) <= _MOST_DESCRIPTION_BYTES and (b"\\" not in joined or not joined.isascii()):
            dataset.add_new("SeriesDescription", "LO", joined.strip())
            return
    described = f"{label} {text(dataset, 'SeriesDescription')}".replace("\\", " ")
    cut = described.encode()[:_MOST_DESCRIPTION_BYTES]
    dataset.SeriesDescription = cut.decode(errors="ignore").strip()


def _derive_enhanced(dataset: Dataset, derivation: Derivation, description: str) -> None:
    """An enhanced image stays PRIMARY, and names its source frame by frame (PS3.3 C.8.16.1)."""
    dataset.ImageType = ["DERIVED", *values(dataset, "ImageType")[1:]]
    for group in functional_groups(dataset):
        group.pop("DerivationImageSequence", None)
        for item in group.get(f"{'MR' if is_mr(dataset) else 'CT'}ImageFrameTypeSequence", []):
            item.FrameType = ["DERIVED", *values(item, "FrameType")[1:]]
    if not dataset.get("PerFrameFunctionalGroupsSequence"):
        dataset.PerFrameFunctionalGroupsSequence = [Dataset() for _ in range(frame_count(dataset))]
    for number, group in enumerate(dataset.PerFrameFunctionalGroupsSequence, 1):
        reference = _source_item(dataset)
        reference.ReferencedFrameNumber = number
        group.DerivationImageSequence = [Dataset()]
        _describe(group.DerivationImageSequence[0], derivation, description, [reference])
    series = _item(
        SeriesInstanceUID=dataset.get("SeriesInstanceUID"),
        ReferencedSOPSequence=[_reference(dataset)],
    )
    dataset.SourceImageEvidenceSequence = [
        _item(StudyInstanceUID=dataset.get("StudyInstanceUID"), ReferencedSeriesSequence=[series])
    ]
    if dataset.get("ConcatenationUID"):
        for keyword in ("ConcatenationUID", "SOPInstanceUIDOfConcatenationSource"):
            entropy = [text(dataset, keyword), derivation.description]
            setattr(dataset, keyword, uid.generate_uid(entropy_srcs=entropy))
    for keyword in _PULSE_SEQUENCE if is_mr(dataset) else ():
        dataset.pop(keyword, None)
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


def _describe(
    holder: Dataset, derivation: Derivation, description: str, sources: list[Dataset]
) -> None:
    holder.DerivationDescription = description
    holder.DerivationCodeSequence = [
        *holder.get("DerivationCodeSequence", []),
        _code(*derivation.code),
    ]
    holder.pop("SourceImageSequence", None)
    if sources:
        holder.SourceImageSequence = sources


def _source_item(dataset: Dataset) -> Dataset:
    item = _reference(dataset)
    item.PurposeOfReferenceCodeSequence = [_code(*_SOURCE_IMAGE)]
    item.SpatialLocationsPreserved = "YES"
    return item


def _reference(dataset: Dataset) -> Dataset:
    return _item(
        ReferencedSOPClassUID=dataset.SOPClassUID,
        ReferencedSOPInstanceUID=dataset.get("SOPInstanceUID"),
    )


def _code(value: str, meaning: str) -> Dataset:
    return _item(CodeValue=value, CodingSchemeDesignator="DCM", CodeMeaning=meaning)


def _item(**attributes: object) -> Dataset:
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item
