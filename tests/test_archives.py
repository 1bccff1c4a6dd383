"""Whole exports, as every CT command meets them, and a real PACS."""

import io
import json
import resource
import shutil
import struct
import subprocess
import urllib.request
import zlib
from contextlib import suppress
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.data import get_testdata_file
from pydicom.fileset import FileSet
from scans import (
    contents,
    ct,
    encoded,
    enhanced,
    free_port,
    hu_of,
    opened,
    process,
    save,
    series,
    small_scan,
    states,
    tool,
    validation_errors,
    values_of,
    wait_for,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
COMMANDS = [
    ["denoise"],
    ["simulate", "--dose", 0.25],
    ["simulate", "--photons", 1e5, "--views", 180],
    ["reconstruct", "ct", "--views", 180, "--steps", 3],
]
NAMES = {
    "latin": ("ISO_IR 100", "Müller^Jürgen", "Thorax Übersicht"),
    "japanese": (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎", "胸部"),
}


def compressed(hu):
    return [
        encoded(uid.JPEGLSLossless, imagecodecs.jpegls_encode, hu),
        encoded(
            uid.JPEG2000Lossless, lambda a: imagecodecs.jpeg2k_encode(a, codecformat="j2k"), hu
        ),
        encoded(
            uid.JPEGLosslessSV1,
            lambda a: imagecodecs.jpeg8_encode(a, lossless=True, bitspersample=16),
            hu,
        ),
    ]


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """The folder, and what should become of each file."""
    folder, hu = tmp_path_factory.mktemp("export"), small_scan()
    good = {
        "fraction": ct(hu, slope=0.25, intercept=-1024),
        "twelve-bits": ct(hu, BitsStored=12, HighBit=11),
        "repeated-uid": ct(hu),
        "repeated-uid.IMA": ct(hu),
        "no-number.DCM": ct(hu, 5, InstanceNumber=None, XRayTubeCurrent=90),
        "coronal": ct(hu, 1, ImageOrientationPatient=[1, 0, 0, 0, 0, -1], PixelSpacing=[1.2, 0.8]),
        "oblong": ct(small_scan(shape=(96, 131)), 2, RescaleType="US", ImageType=None),
        **{f"compressed-{i}": dataset for i, dataset in enumerate(compressed(hu))},
        **{
            name: ct(hu, SpecificCharacterSet=code, PatientName=patient, SeriesDescription=text)
            for name, (code, patient, text) in NAMES.items()
        },
    }
    skipped = {
        "pet": ct(SOPClassUID=uid.PositronEmissionTomographyImageStorage, Modality="PT"),
        "capture": ct(SOPClassUID=uid.SecondaryCaptureImageStorage),
        "localizer": ct(ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]),
        "iodine": ct(RescaleType="mg/ml"),
        "projections": ct(),
    }
    for group in (0x7029, 0x7031):
        skipped["projections"].private_block(group, "CT-PD", create=True)
    failed = {"no-spacing": ct(PixelSpacing=None), "cut": ct()}
    for name, dataset in (good | skipped | failed).items():
        save(dataset, folder / name)
    (folder / "cut").write_bytes((folder / "cut").read_bytes()[:-500])
    save(enhanced([hu, hu], (1, 0.5)), folder / "enhanced")
    (files := FileSet()).write(folder)
    files._stage["t"].cleanup()
    (folder / ".DS_Store").write_bytes(bytes(300))
    return folder, {
        **dict.fromkeys([*good, "enhanced"], "done"),
        **dict.fromkeys([*skipped, "DICOMDIR", ".DS_Store"], "skipped"),
        **dict.fromkeys(failed, "failed"),
    }


@pytest.mark.parametrize("command", COMMANDS, ids=str)
def test_each_command_does_right_by_each_file(ctqfm, export, tmp_path, command):
    (folder, expected), before = export, contents(export[0])
    assert ctqfm(*command, folder, "-o", tmp_path).status == 1
    assert {path: line["status"] for path, line in states(tmp_path).items()} == expected
    assert "PixelSpacing" in states(tmp_path)["no-spacing"]["reason"]
    outputs = {str(name): pydicom.dcmread(tmp_path / name) for name in contents(tmp_path)}
    assert len({dataset.SOPInstanceUID for dataset in outputs.values()}) == len(outputs)
    assert len({dataset.SeriesInstanceUID for dataset in outputs.values()}) == 1
    for name, (_, patient, text) in NAMES.items():
        assert outputs[name].PatientName == patient
        assert outputs[name].SeriesDescription.endswith(text)
    for name in outputs:
        for hu in values_of(tmp_path / name):
            rows, columns = hu.shape
            assert abs(hu[rows // 2 - 22 :, columns // 2 - 22 :][:44, :44].mean()) < 10
        tool("dcmdump", tmp_path / name)
        assert not validation_errors(tmp_path / name) - validation_errors(folder / name)
    assert contents(folder) == before


def test_estimate_accounts_for_the_same_files(ctqfm, export):
    report = json.loads(ctqfm("estimate", export[0], "--json").out)
    kinds = {"images": "done", "skipped": "skipped", "failed": "failed"}
    seen = {Path(each["path"]).name: kinds[kind] for kind in kinds for each in report[kind]}
    assert seen == export[1]
    assert [image["sigma_hu"] for image in report["images"]] == pytest.approx([25] * 14, rel=0.2)


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("693_J2KR.dcm", "693_UNCR.dcm"),
        ("MR2_J2KR.dcm", "MR2_UNCR.dcm"),
        ("MR_small_jpeg_ls_lossless.dcm", "MR_small.dcm"),
        ("emri_small_jpeg_2k_lossless.dcm", "emri_small.dcm"),
        ("emri_small_jpeg_ls_lossless.dcm", "emri_small.dcm"),
    ],
)
def test_published_compressed_files_decode_to_their_plain_twins(name, plain):
    decoded = opened(Path(get_testdata_file(name, download=False))).stored.squeeze()
    assert np.array_equal(
        decoded, pydicom.dcmread(get_testdata_file(plain, download=False)).pixel_array
    )


@pytest.mark.parametrize("command", ["dcmcjpeg +e1", "dcmcjpeg +el +sv 6", "dcmcjpls", "dcmcrle"])
@pytest.mark.parametrize("bits", [12, 16])
def test_compressed_signed_data_stays_negative(tmp_path, command, bits):
    hu = small_scan()
    tool(
        *command.split(),
        save(ct(hu, BitsStored=bits, HighBit=bits - 1), tmp_path / "a"),
        tmp_path / "b",
    )
    assert np.array_equal(values_of(tmp_path / "b")[0], hu)


def damaged_files(folder, count, seed=0):
    """Plain, enhanced and compressed images with bytes changed, and a quarter of them cut."""
    hu, rng, wholes = small_scan(shape=(32, 32)), np.random.default_rng(seed), []
    implicit, deflated, packed = ct(hu), ct(hu), ct(hu)
    implicit.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    deflated.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    packed.compress(uid.RLELossless, generate_instance_uid=False)
    for dataset in (
        ct(hu),
        implicit,
        deflated,
        packed,
        enhanced([hu, hu], (1, 2)),
        *compressed(hu),
    ):
        dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
        wholes.append(np.frombuffer(file.getvalue(), np.uint8))
    folder.mkdir()
    for index in range(count):
        data = wholes[index % len(wholes)].copy()
        places = rng.integers(132, len(data) - 1000, rng.integers(1, 6))
        data[places] = rng.integers(256, size=len(places))
        end = rng.integers(len(data)) if rng.uniform() < 0.25 else None
        (folder / f"{index}.dcm").write_bytes(data[:end])
    return folder


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))


def test_2000_damaged_files_are_each_processed_or_named(tmp_path):
    source, out = damaged_files(tmp_path / "in", 2000), tmp_path / "out"
    with process("denoise", source, "-o", out, preexec_fn=capped) as running:
        errors = running.communicate(timeout=300)[1]
    assert (running.returncode, "Traceback" in errors) == (1, False)
    files = states(out)
    assert len(files) == 2000
    for name, line in files.items():
        assert (out / name).exists() == (line["status"] == "done")
        assert (f"error: {source / name}: " in errors) == (line["status"] == "failed")
    assert len(contents(out)) > 200


def deflated_bomb(path):
    """It claims 4 GB of pixels, and holds them in 4 MB."""
    dataset = ct(Rows=2**15, Columns=2**16 - 1, PixelData=b"")
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    whole = save(dataset, path).read_bytes()
    start = 144 + int.from_bytes(whole[140:144], "little")
    header = zlib.decompress(whole[start:], -15)[:-4] + struct.pack("<I", 2**32 - 2**16)
    packer = zlib.compressobj(wbits=-15)
    first, zeros = (
        packer.compress(part) + packer.flush(zlib.Z_FULL_FLUSH) for part in (header, bytes(2**20))
    )
    path.write_bytes(whole[:start] + first + zeros * 2**12 + packer.flush())


def test_enormous_claims_are_refused_within_2_gb(tmp_path):
    source, hu = tmp_path / "in", small_scan()
    save(ct(Rows=65535, Columns=65535), source / "sides")
    save(ct(NumberOfFrames=10**9), source / "frames")
    save(ct(Rows=4096, Columns=4096, NumberOfFrames=32), source / "short")
    deflated_bomb(source / "deflated")
    for index, dataset in enumerate(compressed(hu)):
        old, new = (struct.pack(">II" if index == 1 else ">HH", n, n) for n in (96, 60_000))
        dataset.PixelData = dataset.PixelData.replace(old, new)
        save(dataset, source / f"codestream-{index}")
    with process("denoise", source, "-o", tmp_path / "out", preexec_fn=capped) as running:
        running.communicate(timeout=60)
    reasons = {name: line["reason"] for name, line in states(tmp_path / "out").items()}
    assert (running.returncode, len(reasons)) == (1, 7)
    assert "4096" in reasons["sides"] and "4096" in reasons["deflated"]
    assert "limit" in reasons["frames"]
    assert not any("memory" in reason for reason in reasons.values())


@pytest.fixture
def orthanc(tmp_path):
    """Calls the REST API of a new Orthanc that answers loopback alone."""
    program = shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin")
    if not program:
        pytest.skip("needs Orthanc")
    port, folder = free_port(), str(tmp_path / "pacs")
    settings = {"HttpPort": port, "DicomServerEnabled": False, "RemoteAccessAllowed": False}
    settings |= {"StorageDirectory": folder, "IndexDirectory": folder}
    (tmp_path / "orthanc.json").write_text(json.dumps(settings))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(path, data=None):
        request = urllib.request.Request(f"http://127.0.0.1:{port}/{path}", data)
        request.add_header("Content-Type", "application/dicom")
        with opener.open(request) as response:
            return response.read()

    def is_up():
        with suppress(OSError):
            return call("system")

    with subprocess.Popen(
        [program, tmp_path / "orthanc.json"], stderr=subprocess.DEVNULL
    ) as server:
        try:
            wait_for(is_up)
            yield call
        finally:
            server.kill()


def test_a_pacs_stores_source_and_output_as_two_series_of_one_study(ctqfm, orthanc, tmp_path):
    source = series(tmp_path / "in")
    ctqfm("denoise", source)
    files = [*contents(source).values(), *contents(tmp_path / "in_denoised").values()]
    stored = [json.loads(orthanc("instances", data)) for data in files]
    assert {each["Status"] for each in stored} == {"Success"}
    (study,) = json.loads(orthanc("studies?expand"))
    sizes = [len(json.loads(orthanc(f"series/{one}"))["Instances"]) for one in study["Series"]]
    assert sizes == [3, 3]
    raw = orthanc(f"instances/{stored[-1]['ID']}/frames/0/raw")
    assert np.array_equal(np.frombuffer(raw, "<i2").reshape(96, 96), hu_of(io.BytesIO(files[-1])))
