"""Files as scanners and archives really store them."""

from functools import partial

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from scans import (
    changed,
    contents,
    ct,
    encoded,
    enhanced,
    hu_of,
    item,
    outside_circle,
    save,
    series,
    small_scan,
    tool,
    validation_errors,
    values_of,
)

from ctqfm import denoise

HU = small_scan().clip(-1024)


@pytest.fixture
def denoised(ctqfm, tmp_path):
    """Denoise a dataset or a file, and return the output's path."""

    def call(source):
        path = save(source, tmp_path / "in.dcm") if isinstance(source, pydicom.Dataset) else source
        result = ctqfm("denoise", path, "-o", tmp_path / "out.dcm", "--overwrite")
        assert result.status == 0, result.err
        return tmp_path / "out.dcm"

    return call


@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"intercept": -1024, "dtype": "<u2", "BitsStored": 12, "HighBit": 11},
        {"intercept": -1024, "slope": 0.25},
        {"intercept": -1024, "slope": 0.02, "dtype": "<u2"},
        {"intercept": -40_000, "dtype": "<u2"},
        {"BitsStored": 12, "HighBit": 11},
        {"RescaleType": "Houndsfield Unit", "ImageType": None},
        {"RescaleType": "US"},
    ],
    ids=str,
)
def test_every_rescale_gives_the_same_hu(denoised, storage):
    error = np.abs(hu_of(denoised(ct(HU, **storage))) - denoise(HU, 0.8))
    assert error.mean() < 0.3
    assert error.max() < 1.5  # half a step, and bfloat16's answer to a rounding in the input


def test_the_unused_bits_of_signed_12_bit_data_are_ignored(tmp_path):
    dataset = ct(HU, BitsStored=12, HighBit=11)
    dataset.PixelData = (HU.astype("<i2") & 0x0FFF).tobytes()
    assert np.array_equal(values_of(save(dataset, tmp_path / "a.dcm"))[0], HU)


@pytest.mark.parametrize(
    "command",
    [
        "dcmconv +ti",
        "dcmconv +tb",
        "dcmconv +td",
        "dcmcrle",
        "dcmcjpeg +e1",
        "dcmcjpls",
        "dcmconv -F +ti",
        "dcmconv -F +te",
        "dcmconv -F +tb",
    ],
)
def test_every_transfer_syntax_gives_the_same_file(denoised, tmp_path, command):
    expected = denoised(ct(HU, intercept=-1024, dtype="<u2")).read_bytes()
    tool(*command.split(), tmp_path / "in.dcm", tmp_path / "IM0001")
    output, plain = (
        pydicom.dcmread(denoised(tmp_path / "IM0001")),
        pydicom.dcmread(pydicom.filebase.DicomBytesIO(expected)),
    )
    assert output.file_meta.TransferSyntaxUID == uid.ExplicitVRLittleEndian
    assert output.PixelData == plain.PixelData
    # dcmcjpeg also adds a note to the header, which makes it another image.
    assert (output.SOPInstanceUID == plain.SOPInstanceUID) != command.startswith("dcmcjpeg")
    assert not validation_errors(tmp_path / "out.dcm") - validation_errors(tmp_path / "IM0001")


def test_jpeg_2000_is_read_and_a_lossy_mark_stays(denoised):
    encode = partial(imagecodecs.jpeg2k_encode, codecformat="j2k")
    output = denoised(encoded(uid.JPEG2000Lossless, encode, HU, LossyImageCompression="01"))
    assert np.abs(hu_of(output) - denoise(HU, 0.8)).max() <= 0.501
    assert pydicom.dcmread(output).LossyImageCompression == "01"


@pytest.mark.parametrize(
    ("stored", "tag"),
    [
        (-2000, ("SS", -2000)),
        (-2000, ("US", 63536)),
        (-2000, None),
        (-1024, ("SS", -2000)),
        (0, None),
        (1024, None),
    ],
)
@pytest.mark.parametrize("command", [["denoise"], ["simulate", "--dose", 0.1]])
def test_padding_is_air_inside_and_restored_outside(ctqfm, tmp_path, stored, tag, command):
    padding, results = outside_circle(HU.shape), []
    scan = small_scan() + 0.0
    for value, declared in ((stored, tag), (-30_000, None)):
        dataset = ct(np.where(padding, value - 1024, scan), intercept=-1024)
        if declared:
            dataset.add_new("PixelPaddingValue", *declared)
        assert (
            ctqfm(
                *command, save(dataset, tmp_path / "a.dcm"), "-o", tmp_path / "b.dcm", "--overwrite"
            ).status
            == 0
        )
        results.append(hu_of(tmp_path / "b.dcm"))
    assert (results[0][padding] == stored - 1024).all()
    assert not (results[0] == stored - 1024)[scan != stored - 1024][
        ~padding[scan != stored - 1024]
    ].any()
    assert np.abs(results[0] - results[1])[~padding].mean() < 1


def test_a_padding_range_is_restored_pixel_for_pixel(denoised):
    padding = outside_circle(HU.shape)
    hu = np.where(padding, np.random.default_rng(0).integers(-2100, -2000, HU.shape), HU)
    dataset = ct(hu)
    dataset.add_new("PixelPaddingValue", "SS", -2100)
    dataset.add_new("PixelPaddingRangeLimit", "SS", -2000)
    assert np.array_equal(hu_of(denoised(dataset))[padding], hu[padding])


def test_unsigned_padding_at_the_top_of_the_range_survives(denoised):
    padding = outside_circle(HU.shape)
    dataset = ct(np.where(padding, 63536 - 1024, HU), intercept=-1024, dtype="<u2")
    dataset.add_new("PixelPaddingValue", "US", 63536)
    output = denoised(dataset)
    written = pydicom.dcmread(output)
    assert (written.pixel_array[padding] == written.PixelPaddingValue).all()
    assert (
        np.abs(hu_of(output) - denoise(HU, 0.8, padding=padding).clip(-1024))[~padding].max()
        <= 0.501
    )


def test_a_padding_tag_on_a_tissue_value_makes_no_holes(denoised):
    dataset = ct(HU)
    dataset.add_new("PixelPaddingValue", "SS", 0)
    assert np.abs(hu_of(denoised(dataset)) - denoise(HU, 0.8)).max() <= 1.001


@pytest.mark.parametrize("slopes", [(1, 1), (0.5, 1)], ids=["shared", "per-frame"])
def test_enhanced_frames_keep_their_own_rescale(denoised, tmp_path, slopes):
    frames = [HU, small_scan(1, sigma_hu=50)]
    output = denoised(enhanced(frames, slopes))
    written = pydicom.dcmread(output)
    expected = denoise(np.stack(frames), 0.8, spacing_mm=1)
    for stored, slope, hu in zip(written.pixel_array, slopes, expected, strict=True):
        assert np.abs(stored * slope - 1024 - hu).max() <= slope / 2 + 0.001
    assert written.ImageType[:2] == ["DERIVED", "PRIMARY"]
    second = written.PerFrameFunctionalGroupsSequence[1].DerivationImageSequence[0]
    assert second.SourceImageSequence[0].ReferencedFrameNumber == 2
    assert not validation_errors(output) - validation_errors(tmp_path / "in.dcm")


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"SOPClassUID": uid.MRImageStorage, "Modality": "MR"}, "MR Image"),
        ({"SOPClassUID": uid.XRayRadiationDoseSRStorage, "PixelData": None}, "Dose"),
        ({"SOPClassUID": uid.SecondaryCaptureImageStorage}, "Secondary Capture"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "localizer"),
        ({"ImageType": ["DERIVED", "SECONDARY", "REFORMATTED", "MIP"]}, "projection"),
        ({"BurnedInAnnotation": "YES"}, "burned-in"),
        ({"PhotometricInterpretation": "RGB"}, "colour"),
        ({"RescaleType": "Z_EFF"}, "not in HU"),
        ({"RescaleType": "100ug/cm3"}, "not in HU"),
        (
            {
                "RealWorldValueMappingSequence": item(
                    MeasurementUnitsCodeSequence=item(CodeValue="mg/cm3")
                )
            },
            "not in HU",
        ),
    ],
)
def test_what_is_not_a_ct_slice_is_skipped_with_its_reason(ctqfm, tmp_path, attributes, reason):
    folder = series(tmp_path / "in", 1)
    save(changed(ct(index=1), **attributes), folder / "other")
    (folder / ".DS_Store").write_bytes(bytes(300))
    (folder / "._0.dcm").write_bytes(b"\x00\x05\x16\x07" * 99)
    (folder / "report.pdf").write_bytes(b"%PDF-1.4" * 99)
    result = ctqfm("denoise", folder)
    assert result.status == 0
    assert reason in result.err
    assert "skipped 3, not DICOM" in result.err
    assert [path.name for path in contents(tmp_path / "in_denoised")] == ["0.dcm"]


@pytest.mark.parametrize("missing", ["PixelSpacing", "RescaleIntercept"])
def test_a_missing_attribute_is_named_with_its_file(ctqfm, tmp_path, missing):
    path = save(ct(**{missing: None}), tmp_path / "a.dcm")
    assert ctqfm("denoise", path).refused(1, missing, path)


@pytest.mark.parametrize("kept", [0, 60, 140, 400, 700, 5000, -1])
def test_a_truncated_file_fails_by_name_and_the_rest_are_written(ctqfm, tmp_path, kept):
    folder = series(tmp_path / "in")
    (folder / "1.dcm").write_bytes((folder / "1.dcm").read_bytes()[:kept])
    result = ctqfm("denoise", folder, "-o", tmp_path / "out")
    assert result.status == 1
    assert f"error: {folder / '1.dcm'}: " in result.err
    assert sorted(path.name for path in contents(tmp_path / "out")) == ["0.dcm", "2.dcm"]


def test_an_enormous_claim_is_refused_from_the_header(ctqfm, tmp_path):
    assert ctqfm("denoise", save(ct(Rows=65535), tmp_path / "a")).refused(1, "4096")
    assert ctqfm("denoise", save(ct(NumberOfFrames=10**9), tmp_path / "b")).refused(1, "limit")
