"""Generated slices and DICOM files with a known truth."""

import copy
import json
import shutil
import socket
import subprocess
import sys
import time

import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from ctqfm import body_phantom
from ctqfm.formats import CT_IMAGES, MR_IMAGES
from ctqfm.formats.dicom.generated import generated_slice
from ctqfm.formats.search import find_sources
from ctqfm.formats.source import RECORD_NAME
from ctqfm.series import as_slice
from ctqfm.simulation.phantom import ellipse
from ctqfm.simulation.scanners import SOFT_KERNEL, scanner_noise


def with_noise(clean, pixel_mm, sigma_hu, kernel=SOFT_KERNEL, seed=0):
    field, _ = scanner_noise(as_slice(clean, pixel_mm), kernel, np.random.default_rng(seed))
    return clean + sigma_hu * field.numpy()


def shared_noise(clean, pixel_mm, count, correlation, kernel=SOFT_KERNEL):
    """Unit noise for a run of slices, with `correlation` between adjacent ones."""
    fields = [with_noise(clean, pixel_mm, 1, kernel, seed) - clean for seed in range(count)]
    lags = np.subtract.outer(np.arange(count), np.arange(count))
    return np.tensordot(np.linalg.cholesky(correlation ** (lags**2.0)), fields, 1).astype("f4")


def disk(shape, pixel_mm, radius_mm, centre_mm=(0, 0)):
    return ellipse(shape, tuple(np.broadcast_to(pixel_mm, 2)), centre_mm, (radius_mm, radius_mm))


def water(shape=(96, 96), pixel_mm=0.8):
    radius_mm = 0.42 * min(np.multiply(shape, pixel_mm))
    return 1000 * disk(shape, pixel_mm, radius_mm) - 1000


def small_scan(seed=0, shape=(96, 96), sigma_hu=25):
    """A noisy water disk at 0.8 mm, in whole HU."""
    return np.rint(with_noise(water(shape), 0.8, sigma_hu, seed=seed))


def abdomen(sigma_hu, kernel=SOFT_KERNEL, seed=0):
    """The clean and the noisy body phantom at 0.7 mm."""
    clean = body_phantom()
    return clean, with_noise(clean, 0.7, sigma_hu, kernel, seed)


def outside_circle(shape):
    return disk(shape, 1, min(shape) / 2) < 0.5


def rms(values):
    return float(np.sqrt(np.mean(np.square(np.asarray(values, float)))))


def ct(hu=None, index=0, name="P1", *, slope=1, intercept=0, dtype="<i2", **attributes):
    """A dataset that stores `hu`. An attribute given as None is removed."""
    hu = small_scan(index) if hu is None else hu
    dataset = generated_slice(np.zeros_like(hu), 0.8, name, index)
    limits = np.iinfo(dtype)
    stored = np.rint((hu - intercept) / slope).clip(limits.min, limits.max).astype(dtype)
    dataset.PixelData, dataset.PixelRepresentation = stored.tobytes(), int(limits.min < 0)
    dataset.RescaleSlope, dataset.RescaleIntercept = slope, intercept
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return changed(dataset, **attributes)


def changed(dataset, **attributes):
    for keyword, value in attributes.items():
        if value is None:
            dataset.pop(keyword, None)
        else:
            setattr(dataset, keyword, value)
    return dataset


def item(**attributes):
    return [changed(Dataset(), **attributes)]


def enhanced(frames, slopes):
    """An enhanced multi-frame image. Equal slopes go in the shared group."""
    classic = [
        ct(hu, i, slope=s, intercept=-1024)
        for i, (hu, s) in enumerate(zip(frames, slopes, strict=True))
    ]
    dataset, shared, per_frame = copy.deepcopy(classic[0]), Dataset(), []
    kind = {
        "PixelPresentation": "MONOCHROME",
        "VolumetricProperties": "VOLUME",
        "VolumeBasedCalculationTechnique": "NONE",
    }
    image_type = ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]
    shared.PixelMeasuresSequence = item(PixelSpacing=[0.8, 0.8], SliceThickness=1)
    shared.PlaneOrientationSequence = item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])
    shared.CTImageFrameTypeSequence = item(FrameType=image_type, **kind)
    shared.CTExposureSequence = item(
        ExposureTimeInms=500.0,
        XRayTubeCurrentInmA=200.0,
        ExposureInmAs=100.0,
        ExposureModulationType="NONE",
        CTDIvol=9.0,
    )
    shared.CTAcquisitionTypeSequence = item(
        AcquisitionType="SPIRAL", ConstantVolumeFlag="NO", FluoroscopyFlag="NO"
    )
    shared.CTAcquisitionDetailsSequence = item(
        RotationDirection="CW",
        RevolutionTime=0.5,
        SingleCollimationWidth=0.6,
        TotalCollimationWidth=38.4,
        TableHeight=150,
        GantryDetectorTilt=0,
        DataCollectionDiameter=500,
    )
    shared.CTTableDynamicsSequence = item(
        TableSpeed=60.0, TableFeedPerRotation=30.0, SpiralPitchFactor=0.8
    )
    shared.CTPositionSequence = item(
        TablePosition=0.0,
        DataCollectionCenterPatient=[0.0] * 3,
        ReconstructionTargetCenterPatient=[0.0] * 3,
    )
    shared.CTGeometrySequence = item(
        DistanceSourceToDetector=1086, DistanceSourceToDataCollectionCenter=595.0
    )
    shared.CTReconstructionSequence = item(
        ReconstructionAlgorithm="FILTER_BACK_PROJ",
        ConvolutionKernel="B30f",
        ConvolutionKernelGroup="SOFT_TISSUE",
        ReconstructionDiameter=77,
        ReconstructionPixelSpacing=[0.8, 0.8],
        ReconstructionAngle=360.0,
        ImageFilter="NONE",
    )
    shared.CTXRayDetailsSequence = item(
        KVP=120, FocalSpots=1.2, FilterType="FLAT", FilterMaterial="ALUMINUM"
    )
    for source in classic:
        group = Dataset()
        group.PlanePositionSequence = item(ImagePositionPatient=source.ImagePositionPatient)
        holder = shared if len(set(slopes)) == 1 else group
        holder.PixelValueTransformationSequence = item(
            RescaleSlope=source.RescaleSlope, RescaleIntercept=-1024, RescaleType="HU"
        )
        per_frame.append(group)
    moved = "PixelSpacing SliceThickness ImageOrientationPatient ImagePositionPatient RescaleSlope"
    return changed(
        dataset,
        SOPClassUID=uid.EnhancedCTImageStorage,
        ImageType=image_type,
        NumberOfFrames=len(frames),
        AcquisitionDateTime="20200101120000",
        AcquisitionDuration=1.0,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=per_frame,
        PixelData=b"".join(source.PixelData for source in classic),
        **kind,
        **dict.fromkeys([*moved.split(), "RescaleIntercept", "KVP", "WindowCenter", "WindowWidth"]),
    )


def encoded(syntax, encode, hu, **attributes):
    dataset = ct(hu, intercept=-2048, dtype="<u2", **attributes)
    dataset.add_new("PixelData", "OB", encapsulate([encode(dataset.pixel_array)]))
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def save(dataset, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def series(folder, count=3, name="P1", **attributes):
    for index in range(count):
        save(ct(None, index, name, **attributes), folder / f"{index}.dcm")
    return folder


def hu_of(path):
    """A classic image's HU, by pydicom alone."""
    dataset = pydicom.dcmread(path)
    return pydicom.pixels.apply_rescale(dataset.pixel_array, dataset)


def opened(path, formats=CT_IMAGES + MR_IMAGES):
    """A file as ctqfm reads it."""
    (source,) = next(f.sources for each in formats if (f := find_sources(path, [each])).sources)
    return source.format.open(source)


def values_of(path):
    """`(slices, rows, columns)` as ctqfm reads them."""
    return np.stack([image.values.numpy() for image in opened(path)])


def contents(folder):
    """Every file but the record, which holds times."""
    paths = [path for path in folder.rglob("*") if path.is_file() and path.name != RECORD_NAME]
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def record(folder, kind="file"):
    lines = map(json.loads, (folder / RECORD_NAME).read_text().splitlines())
    return [line for line in lines if line["kind"] == kind]


def states(folder):
    """Each file's last line in the record."""
    return {line["path"]: line for line in record(folder)}


def process(*arguments, **options):
    """Start the command in a process of its own."""
    line = [sys.executable, "-m", "ctqfm", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(line, **pipes, **options)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def tool(name, *arguments):
    """The output of a program from dicom3tools or DCMTK."""
    if not shutil.which(name):
        pytest.skip(f"needs {name}")
    done = subprocess.run([name, *arguments], capture_output=True, text=True, errors="replace")
    assert name == "dciodvfy" or done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def validation_errors(path):
    return {line for line in tool("dciodvfy", path).splitlines() if "Error" in line}
