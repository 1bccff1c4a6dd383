"""What a DICOM node needs of the files that it receives and sends."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pydicom import Dataset, dcmread, uid

from ctqfm.formats.dicom.compressed import SYNTAXES
from ctqfm.formats.dicom.dataset import functional_groups, text
from ctqfm.formats.dicom.header import our_notes
from ctqfm.formats.dicom.kinds import CLASSES
from ctqfm.formats.dicom.provenance import put_label

EXPLICIT, IMPLICIT = uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian
_LOSSLESS = {
    EXPLICIT,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    uid.JPEGLossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
}
# Implicit VR loses the types of private attributes, and the last group may lose detail.
_PREFERRED = (_LOSSLESS, {IMPLICIT}, {uid.ExplicitVRBigEndian}, SYNTAXES)


class Uids(NamedTuple):
    sop_class: str
    series: str
    instance: str


def best_first(syntaxes: Sequence[uid.UID]) -> list[uid.UID]:
    """Transfer syntaxes, from those that keep an image as it is to those that cannot be read."""
    return sorted(syntaxes, key=lambda syntax: [syntax not in group for group in _PREFERRED])


def reason_to_skip_class(sop_class: str) -> str | None:
    if sop_class in CLASSES["CT"]:
        return None
    name = uid.UID(sop_class).name
    return f"not CT ({'an unknown class' if name == sop_class else name.removesuffix(' Storage')})"


def uids_of(result: Path) -> Uids:
    keywords = ["SOPClassUID", "SeriesInstanceUID", "SOPInstanceUID"]
    dataset = dcmread(result, stop_before_pixels=True, specific_tags=keywords)
    return Uids(*(text(dataset, keyword) for keyword in keywords))


def uid_in_edition(first: str, edition: int) -> str:
    """The first edition of a series has the command's UIDs."""
    return first if edition == 1 else uid.generate_uid(entropy_srcs=[first, f" edition {edition}"])


def to_send(result: Path, edition: int, syntax: str) -> Dataset | Path:
    """The file itself, unless it must be changed."""
    if edition == 1 and syntax == EXPLICIT:
        return result
    dataset = dcmread(result)
    if edition > 1:
        _reissue(dataset, edition)
    if syntax == IMPLICIT:
        _keep_bytes_as_implicit(dataset)
        dataset.file_meta.TransferSyntaxUID = IMPLICIT
    return dataset


def _reissue(dataset: Dataset, edition: int) -> None:
    # The source of a later step's result is a result too, and is in the same edition.
    has_own_source = len(our_notes(dataset, "ManufacturerModelName")) > 1
    for holder in (dataset, *(_source_references(dataset) if has_own_source else ())):
        for keyword in (
            "SOPInstanceUID",
            "SeriesInstanceUID",
            "ReferencedSOPInstanceUID",
            "ConcatenationUID",
            "SOPInstanceUIDOfConcatenationSource",
        ):
            if holder.get(keyword):
                setattr(holder, keyword, uid_in_edition(text(holder, keyword), edition))
    put_label(dataset, f"V{edition}")


def _source_references(dataset: Dataset) -> Iterator[Dataset]:
    frames = (i for g in functional_groups(dataset) for i in g.get("DerivationImageSequence", []))
    for holder in (dataset, *frames):
        yield from holder.get("SourceImageSequence", [])
    for study in dataset.get("SourceImageEvidenceSequence", []):
        for series in study.ReferencedSeriesSequence:
            yield from (series, *series.ReferencedSOPSequence)


def _keep_bytes_as_implicit(dataset: Dataset) -> None:
    """Only sequences differ inside. pydicom would decode every value, and rewrite some."""
    for tag, element in list(dataset.items()):
        for item in dataset[tag].value if element.VR == "SQ" else ():
            _keep_bytes_as_implicit(item)
    dataset.set_original_encoding(True, True, dataset.original_character_set)
