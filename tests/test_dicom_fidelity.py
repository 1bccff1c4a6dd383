"""What we have no reason to change stays as it was, and the header stays true."""

import shutil
import zipfile

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.data import get_testdata_file
from pydicom.fileset import FileSet
from pydicom.sr.codedict import codes
from scans import ct, encoded, hu_of, item, save, small_scan, validation_errors

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")


def implicit(dataset):
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    return dataset


def hu_mapping():
    unit = item(CodeValue="[hnsf'U]", CodingSchemeDesignator="UCUM", CodeMeaning="Hounsfield unit")
    mapping = item(LUTExplanation="HU", LUTLabel="HU", MeasurementUnitsCodeSequence=unit)
    mapping[0].update({"RealWorldValueSlope": 1.0, "RealWorldValueIntercept": -40_000.0})
    mapping[0].add_new("RealWorldValueFirstValueMapped", "US", 0)
    mapping[0].add_new("RealWorldValueLastValueMapped", "US", 65535)
    return mapping


@pytest.mark.parametrize("peak", [3000, 40_000, 65_000])
def test_bright_mr_keeps_its_units(ctqfm, tmp_path, peak):
    image = np.rint((small_scan() + 1100) * peak / (small_scan().max() + 1100))
    dataset = ct(image, dtype="<u2", SOPClassUID=uid.MRImageStorage, Modality="MR")
    del dataset.RescaleSlope, dataset.RescaleIntercept
    source = save(dataset, tmp_path / "a.dcm")
    ctqfm("reconstruct", "mri", source, "--method", "zero-filled", "--acceleration", 1)
    assert np.abs(hu_of(tmp_path / "a_reconstructed.dcm") - image).max() <= 1


@pytest.mark.parametrize("command", [["denoise"], ["simulate", "--dose", 0.5]], ids=str)
def test_a_monoenergetic_image_stays_valid_and_mapped(ctqfm, tmp_path, command):
    exposure = item(
        XRayTubeCurrentInmA=321.0, ExposureInmAs=123.0, CTDIvol=9.0, ExposureTimeInms=5.0
    )
    dataset = ct(
        intercept=-40_000,
        dtype="<u2",
        RescaleType="HU",
        ImageType=["ORIGINAL", "PRIMARY", "AXIAL", "VMI"],
        MultienergyCTAcquisition="YES",
        RealWorldValueMappingSequence=hu_mapping(),
        MultienergyCTAcquisitionSequence=item(CTExposureSequence=exposure),
    )
    source, out = save(dataset, tmp_path / "a.dcm"), tmp_path / "b.dcm"
    assert ctqfm(*command, source, "-o", out).status == 0
    result = pydicom.dcmread(out)
    (line,) = result.RealWorldValueMappingSequence
    assert np.array_equal(result.pixel_array + line.RealWorldValueIntercept, hu_of(out))
    assert line.RealWorldValueFirstValueMapped <= result.pixel_array.min()
    assert ("321.0" in str(result.MultienergyCTAcquisitionSequence)) == (command == ["denoise"])
    assert not validation_errors(out) - validation_errors(source)


@pytest.mark.parametrize(
    ("unit", "flavour", "is_hu"),
    [
        ("ml/100ml/min", "AXIAL", False),
        ("s", "AXIAL", False),
        ("10^23/ML", "AXIAL", False),
        ("US", "IODINE", False),
        (None, "CT_SOM5 CBF", False),
        ("HU", "BLOOD_VOLUME", False),
        ("US", "EFFECTIVE Z", False),
        ("US", "Electron Density", False),
        ("HU", "MAT_VALUE_BASED", False),
        ("HU", "PERFUSION", True),
        ("Houndsfield Unit", "AXIAL", True),
        ("hu", "VMI", True),
        ("US", "HELIX", True),
        ("HU", "MAT_REMOVED", True),
    ],
)
def test_only_hu_are_denoised(ctqfm, tmp_path, unit, flavour, is_hu):
    dataset = ct(RescaleType=unit, ImageType=["DERIVED", "PRIMARY", "AXIAL", flavour])
    result = ctqfm("denoise", save(dataset, tmp_path / "a.dcm"))
    assert result.status == 0 if is_hu else result.refused(1, "not in HU")


def test_reconstructed_enhanced_mr_is_valid_and_coded_from_the_standards_group(ctqfm, tmp_path):
    dataset = pydicom.dcmread(get_testdata_file("emri_small.dcm", download=False))
    source, out = save(dataset, tmp_path / "a.dcm"), tmp_path / "b.dcm"
    assert ctqfm("reconstruct", "mri", source, "-o", out, "--steps", 2, "--samples", 2).status == 0
    assert "PulseSequenceName" in dataset
    assert not [line for line in validation_errors(out) if "MRPulseSequence" in line]
    for path in (out, tmp_path / "b_std.dcm"):
        (derived,) = (
            pydicom.dcmread(path).PerFrameFunctionalGroupsSequence[0].DerivationImageSequence
        )
        known = {code.value: code.meaning for code in codes.cid7203.concepts.values()}
        assert all(known[c.CodeValue] == c.CodeMeaning for c in derived.DerivationCodeSequence)


@pytest.mark.parametrize(
    "encode", [implicit, lambda dataset: dataset], ids=["implicit", "explicit"]
)
def test_bytes_in_an_undeclared_character_set_stay(ctqfm, tmp_path, encode):
    name = "Müller^Jürgen".encode("latin-1")
    dataset = ct(
        SpecificCharacterSet="ISO_IR 192", PatientName="X" * 13, SeriesDescription="Y" * 13
    )
    dataset.OtherPatientIDsSequence = item(PatientID="Z" * 13)
    source = save(encode(dataset), tmp_path / "a.dcm")
    for letter in (b"X", b"Y", b"Z"):
        source.write_bytes(source.read_bytes().replace(letter * 13, name))
    assert ctqfm("denoise", source).status == 0
    assert (tmp_path / "a_denoised.dcm").read_bytes().count(name) == 3


def test_a_private_element_that_is_not_as_the_dictionary_says_stays(ctqfm, tmp_path):
    dataset = ct()
    block = dataset.private_block(0x0019, "GEMS_ACQU_01", create=True)
    block.add_new(0x02, "OB", b"\1\2\3\4\5\6")  # the dictionary has SL, of 4 bytes
    block.add_new(0x23, "DS", "1.5")
    assert ctqfm("denoise", save(implicit(dataset), tmp_path / "a.dcm")).status == 0
    result = pydicom.dcmread(tmp_path / "a_denoised.dcm")
    assert result.get_item(0x00191002).value == b"\1\2\3\4\5\6"
    assert result[0x00191023].value == 1.5


def test_an_overlay_in_a_high_bit_gets_data_of_its_own(ctqfm, tmp_path):
    overlay = np.tri(96, dtype="<u2")
    dataset = ct(intercept=-1200, dtype="<u2", BitsStored=12, HighBit=11)
    dataset.PixelData = (dataset.pixel_array | overlay << 14).tobytes()
    tags = {0x10: 96, 0x11: 96, 0x100: 16, 0x102: 14}
    for element, value in tags.items():
        dataset.add_new((0x6000, element), "US", value)
    dataset.add_new((0x6000, 0x40), "CS", "G")
    dataset.add_new((0x6000, 0x50), "SS", [1, 1])
    assert ctqfm("denoise", save(dataset, tmp_path / "a.dcm")).status == 0
    assert np.array_equal(
        pydicom.dcmread(tmp_path / "a_denoised.dcm").overlay_array(0x6000), overlay
    )
    assert hu_of(tmp_path / "a_denoised.dcm").max() < 200


def test_what_cannot_be_read_gets_its_cause_and_what_to_do(ctqfm, tmp_path):
    retired = encoded(uid.UID("1.2.840.10008.1.2.4.55"), lambda pixels: bytes(40), small_scan())
    retired.save_as(
        tmp_path / "a.dcm", implicit_vr=False, little_endian=True, enforce_file_format=True
    )
    assert ctqfm("denoise", tmp_path / "a.dcm").refused(1, "JPEG Full Progression", "dcmdjpeg")
    (files := FileSet()).write(tmp_path)
    files._stage["t"].cleanup()
    assert ctqfm("denoise", tmp_path / "DICOMDIR").refused(1, "give the folder")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(tmp_path / "a.dcm")
    for path in (tmp_path / "a.zip", shutil.copy(tmp_path / "a.zip", tmp_path / "b.tar.gz")):
        assert ctqfm("denoise", path).refused(1, "unpack it")


@pytest.mark.parametrize("encode", [implicit, lambda dataset: dataset])
@pytest.mark.parametrize("tail", [b"\r\n--boundary--\r\n", bytes(100)], ids=["download", "zeros"])
def test_bytes_after_the_pixels_change_nothing(ctqfm, tmp_path, encode, tail):
    (tmp_path / "b.dcm").write_bytes(save(encode(ct()), tmp_path / "a.dcm").read_bytes() + tail)
    assert [ctqfm("denoise", tmp_path / f"{name}.dcm").status for name in "ab"] == [0, 0]
    assert len({path.read_bytes() for path in tmp_path.glob("?_denoised.dcm")}) == 1


def test_values_in_the_high_bits_are_refused_and_a_misstated_high_bit_is_not(ctqfm, tmp_path):
    dataset = ct(BitsStored=12, HighBit=15)
    assert ctqfm("denoise", save(dataset, tmp_path / "a.dcm")).status == 0
    dataset.PixelData = (small_scan().astype("<i2") << 4).tobytes()
    assert ctqfm("denoise", save(dataset, tmp_path / "b.dcm")).refused(1, "HighBit")


def test_an_attribute_that_was_appended_after_the_pixels_stays(ctqfm, tmp_path):
    path = save(ct(), tmp_path / "a.dcm")
    path.write_bytes(path.read_bytes() + b"\x12\0\x62\0CS\4\0YES ")
    assert pydicom.dcmread(ctqfm("denoise", path).out.strip()).PatientIdentityRemoved == "YES"
