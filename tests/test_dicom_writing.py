"""What a derived image says about itself."""

import numpy as np
import pydicom
import pytest
from scans import ct, enhanced, hu_of, item, save, series, small_scan, tool, validation_errors

from ctqfm import __version__, load_model

COMMANDS = [["denoise"], ["simulate", "--dose", 0.25], ["simulate", "--photons", 1e4]]


def read_all(folder):
    return [pydicom.dcmread(path) for path in sorted(folder.glob("[!.]*"))]


@pytest.mark.parametrize("command", COMMANDS, ids=str)
def test_the_output_is_a_valid_new_series_of_the_same_study(ctqfm, tmp_path, command):
    source = series(tmp_path / "in", 2, SeriesDescription="x" * 64)
    assert ctqfm(*command, source, "-o", tmp_path / "out").status == 0
    before, after = read_all(source), read_all(tmp_path / "out")
    assert len({d.SOPInstanceUID for d in before + after}) == 4
    assert after[0].SeriesInstanceUID == after[1].SeriesInstanceUID != before[0].SeriesInstanceUID
    for old, new in zip(before, after, strict=True):
        for same in (
            "PatientID",
            "StudyInstanceUID",
            "FrameOfReferenceUID",
            "ImagePositionPatient",
        ):
            assert new[same] == old[same]
        assert new.file_meta.MediaStorageSOPInstanceUID == new.SOPInstanceUID
        assert new.ImageType == ["DERIVED", "SECONDARY", "AXIAL"]
        assert new.SeriesDescription.startswith(f"{command[0].upper()}D")
        assert new.SeriesNumber != old.SeriesNumber
        (reference,), (equipment,) = new.SourceImageSequence, new.ContributingEquipmentSequence
        assert reference.ReferencedSOPInstanceUID == old.SOPInstanceUID
        assert reference.PurposeOfReferenceCodeSequence[0].CodeValue == "121322"
        assert equipment.PurposeOfReferenceCodeSequence[0].CodeValue == "109102"
        assert __version__ in new.DerivationDescription
        assert (
            load_model().digest[:16] if command == ["denoise"] else "seed 0"
        ) in new.DerivationDescription
    assert validation_errors(tmp_path / "out" / "0.dcm") == set()


def test_a_second_reader_gives_the_same_values(ctqfm, tmp_path):
    ctqfm("denoise", save(ct(intercept=-1024, dtype="<u2"), tmp_path / "a.dcm"))
    tool("dcmdump", "+W", tmp_path, tmp_path / "a_denoised.dcm")
    stored = np.fromfile(tmp_path / "a_denoised.dcm.0.raw", "<i2").reshape(96, 96)
    assert np.array_equal(stored - 1024, hu_of(tmp_path / "a_denoised.dcm"))


def test_uids_repeat_for_the_same_settings_only(ctqfm, tmp_path):
    source, identities = series(tmp_path / "in", 1), []
    runs = [*COMMANDS, ["denoise", "--strength", 0.5], [*COMMANDS[1], "--seed", 1], *COMMANDS[:2]]
    for index, command in enumerate(runs):
        ctqfm(*command, source, "-o", tmp_path / str(index))
        (written,) = read_all(tmp_path / str(index))
        identities.append((written.SeriesInstanceUID, written.SOPInstanceUID, written.PixelData))
    assert identities[-2:] == identities[:2]
    assert all(len(set(part)) == 5 for part in zip(*identities, strict=True))


def test_a_repeated_source_uid_gives_distinct_uids_and_noise(ctqfm, tmp_path):
    for name in "ab":
        save(ct(), tmp_path / "in" / name)
    ctqfm("simulate", tmp_path / "in", "--dose", 0.25, "-o", tmp_path / "out")
    first, second = read_all(tmp_path / "out")
    assert first.SOPInstanceUID != second.SOPInstanceUID
    assert first.PixelData != second.PixelData


def test_a_slices_noise_does_not_depend_on_its_name(ctqfm, tmp_path):
    source = series(tmp_path / "in")
    ctqfm("simulate", source, "--dose", 0.25, "-o", tmp_path / "all")
    (source / "2.dcm").rename(source / "-x")
    ctqfm("simulate", source, "--dose", 0.25, "-o", tmp_path / "renamed")
    assert (tmp_path / "renamed/-x").read_bytes() == (tmp_path / "all/2.dcm").read_bytes()


def test_a_simulation_drops_the_sources_exposure(ctqfm, tmp_path):
    save(ct(XRayTubeCurrent=300, Exposure=150, CTDIvol=12.0), tmp_path / "in" / "a")
    source = save(enhanced([small_scan()] * 2, (1, 1)), tmp_path / "in" / "b")
    ctqfm("simulate", tmp_path / "in", "--dose", 0.25, "-o", tmp_path / "out")
    for written in read_all(tmp_path / "out"):
        assert written.SeriesDescription.startswith("SIMULATED 25%")
        assert not any(
            word in e.keyword for e in written.iterall() for word in ("Exposure", "CTDI", "Current")
        )
    assert not validation_errors(tmp_path / "out" / "b") - validation_errors(source)


def test_noise_may_leave_the_sources_range(ctqfm, tmp_path):
    dataset = ct(intercept=-1024, dtype="<u2", BitsStored=12, HighBit=11)
    ctqfm("simulate", save(dataset, tmp_path / "a"), "--dose", 0.05, "-o", tmp_path / "b")
    result = hu_of(tmp_path / "b")
    assert result.min() < -1200
    assert abs((result - hu_of(tmp_path / "a")).mean()) < 1


def test_full_dose_keeps_every_value(ctqfm, tmp_path):
    source = save(ct(intercept=-1024, slope=1.000244, dtype="<u2"), tmp_path / "a")
    ctqfm("simulate", source, "--dose", 1, "-o", tmp_path / "b")
    assert np.array_equal(hu_of(tmp_path / "b"), hu_of(source))


def test_what_describes_the_old_pixels_is_dropped(ctqfm, tmp_path):
    dataset = ct(IconImageSequence=item(Rows=1))
    dataset.add_new("LargestImagePixelValue", "SS", 99)
    ctqfm("denoise", save(dataset, tmp_path / "a"), "-o", tmp_path / "b")
    assert not {"IconImageSequence", "LargestImagePixelValue"} & set(
        pydicom.dcmread(tmp_path / "b").dir()
    )


@pytest.mark.parametrize(
    "syntax", [pydicom.uid.ExplicitVRLittleEndian, pydicom.uid.ImplicitVRLittleEndian]
)
@pytest.mark.parametrize(
    ("charset", "name"),
    [
        ("ISO_IR 100", "Müller^Zoë"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎"),
        ("ISO_IR 192", "王^小東"),
    ],
)
def test_names_in_any_character_set_are_unchanged(ctqfm, tmp_path, charset, name, syntax):
    dataset = ct(SpecificCharacterSet=charset, PatientName=name, SeriesDescription=name)
    dataset.file_meta.TransferSyntaxUID = syntax
    ctqfm("denoise", save(dataset, tmp_path / "a"), "-o", tmp_path / "b")
    written = pydicom.dcmread(tmp_path / "b")
    assert (written.PatientName, written.SeriesDescription) == (name, f"DENOISED {name}")
