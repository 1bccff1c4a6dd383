"""k-space in each format, written by the format's own tools where they are installed."""

import shutil
import subprocess

import h5py
import numpy as np
import pytest
from kspaces import IMAGE, MASK, coil_images, coil_maps, kspace_of, noise_like
from scans import contents, rms
from scipy.io import loadmat, savemat

from ctqfm.formats.cfl import read_cfl

KSPACE = kspace_of(coil_images(4)).astype(np.complex64)
PLAIN, QUICK = ("--method", "zero-filled"), ("--steps", 6)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def save_cfl(path, values):
    path.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, values.shape))} \n")
    path.write_bytes(values.astype(np.complex64).tobytes("F"))
    return path


def image_in(path):
    with h5py.File(path) as file:
        return file["reconstruction"][()]


def save_ismrmrd(path, lines, matrix, shown=None, extra="", trajectory="cartesian"):
    """`lines` has `(samples, flag, counters)`, and may have the echo's place after those."""
    ismrmrd = pytest.importorskip("ismrmrd")
    spaces = "".join(
        f"<{name}Space><matrixSize><x>{x}</x><y>{y}</y><z>{z}</z></matrixSize></{name}Space>"
        for name, (x, y, z) in (("encoded", matrix), ("recon", shown or matrix))
    )
    file = ismrmrd.Dataset(path)
    file.write_xml_header(
        f'<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD"><encoding>{spaces}'
        f"<trajectory>{trajectory}</trajectory>{extra}</encoding></ismrmrdHeader>"
    )
    for samples, flag, counters, *echo in lines:
        line = ismrmrd.Acquisition.from_array(samples.astype(np.complex64))
        line.center_sample = echo[0] if echo else samples.shape[1] // 2
        if flag:
            line.set_flag(flag)
        for name, value in counters.items():
            setattr(line.idx, name, value)
        file.append_acquisition(line)
    file.close()
    return path


def lines_of(kspace, columns, flag=0, **counters):
    return [(kspace[..., k], flag, {"kspace_encode_step_1": k, **counters}) for k in columns]


@pytest.mark.parametrize(
    "arrange",
    [lambda k: k.transpose(1, 2, 0)[None], lambda k: k.transpose(1, 2, 0)[:, :, None]],
)
def test_a_bart_file_comes_back_on_its_own_axes(ctqfm, tmp_path, arrange):
    one = arrange(KSPACE)
    stack = np.stack([one, 2 * one], -1).reshape(*one.shape, *[1] * 9, 2)
    assert ctqfm("reconstruct", "mri", save_cfl(tmp_path / "k.cfl", stack), *PLAIN).status == 0
    result = read_cfl(tmp_path / "k_reconstructed.cfl")
    assert result.shape == (*one.shape[:3], *[1] * 10, 2, 1, 1)
    assert rms(np.abs(result.squeeze()[..., 1]) - 2 * IMAGE) < 0.01


@needs("bart")
def test_a_bart_volume_agrees_with_barts_own_transform(ctqfm, tmp_path):
    script = "bart phantom -3 -x 16 -s 2 i; bart fft -u 7 i k; bart rss 8 i truth"
    subprocess.run(script, shell=True, cwd=tmp_path, check=True)
    assert ctqfm("reconstruct", "mri", tmp_path / "k.cfl", *PLAIN).status == 0
    subprocess.run(
        ["bart", "nrmse", "-t", "0.001", "truth", "k_reconstructed"], cwd=tmp_path, check=True
    )


@needs("bart")
def test_barts_two_sets_of_maps_are_used_and_a_change_to_them_is_noticed(ctqfm, tmp_path):
    path = save_cfl(tmp_path / "k.cfl", (KSPACE * MASK).transpose(1, 2, 0)[:, :, None])
    subprocess.run(["bart", "ecalib", "-m2", "k", "maps"], cwd=tmp_path, check=True)
    command = ("reconstruct", "mri", path, "--maps", tmp_path / "maps.cfl", *QUICK)
    assert ctqfm(*command).status == 0
    result = np.abs(read_cfl(tmp_path / "k_reconstructed.cfl").squeeze())
    assert rms(result - IMAGE) < 0.15 * rms(IMAGE)
    save_cfl(tmp_path / "maps.cfl", 2 * read_cfl(tmp_path / "maps.cfl"))
    assert ctqfm(*command).refused(1, "--overwrite")


def test_matlab_with_its_coils_last_and_maps_in_another_file(ctqfm, tmp_path):
    savemat(tmp_path / "k.mat", {"DATA": (KSPACE * MASK).transpose(1, 2, 0), "mask": MASK})
    savemat(tmp_path / "s.mat", {"maps": coil_maps(4).transpose(1, 2, 0)})
    result = ctqfm("reconstruct", "mri", tmp_path / "k.mat", "--maps", tmp_path / "s.mat", *QUICK)
    assert "of 43 lines, held back" in result.err
    image = loadmat(tmp_path / "k_reconstructed.mat")["reconstruction"]
    assert rms(image - IMAGE) < 0.15 * rms(IMAGE)


def test_one_of_several_matlab_arrays_must_be_named(ctqfm, tmp_path):
    savemat(tmp_path / "k.mat", {"first": KSPACE, "scan": {"second": 2 * KSPACE}})
    command = ("reconstruct", "mri", tmp_path / "k.mat", "-o", tmp_path / "x.npy", *PLAIN)
    assert ctqfm(*command).refused(1, "--variable", "first, scan.second")
    assert ctqfm(*command, "--variable", "scan.second").status == 0
    assert rms(np.load(tmp_path / "x.npy") - 2 * IMAGE) < 0.01


@needs("ismrmrd_generate_cartesian_shepp_logan")
def test_the_ismrmrd_generators_accelerated_scan(ctqfm, tmp_path):
    options = ["-m", "64", "-c", "6", "-a", "2", "-w", "20", "-n", "0.005", "-C", "-o", "k.h5"]
    subprocess.run(["ismrmrd_generate_cartesian_shepp_logan", *options], cwd=tmp_path, check=True)
    assert ctqfm("reconstruct", "mri", tmp_path / "k.h5", *QUICK).status == 0
    with h5py.File(tmp_path / "k.h5") as file:
        phantom, maps = (file["dataset"][name][0].view(np.complex64) for name in ("phantom", "csm"))
    truth = np.linalg.norm(phantom * maps, axis=0).T
    for repetition in image_in(tmp_path / "k_reconstructed.h5"):
        assert rms(repetition - truth) < 0.1 * rms(truth)


def test_ismrmrd_lines_find_their_places(ctqfm, tmp_path):
    """A short echo, averages, a navigator and two slices, with the readout oversampled."""
    wide = kspace_of(np.pad(coil_images(2), ((0, 0), (52, 52), (0, 0))))
    wide[:, :60] = 0
    lines = [(*line, 44) for line in lines_of(wide[:, 60:], range(128))]
    for average, gain in enumerate((1, 3)):
        lines += lines_of(gain * wide, range(128), slice=1, average=average)
    lines += lines_of(1e3 * wide, [64], flag=23)
    save_ismrmrd(tmp_path / "k.mrd", lines, (208, 128, 1), (104, 128, 1))
    assert ctqfm("reconstruct", "mri", tmp_path / "k.mrd", *PLAIN).status == 0
    first, second = image_in(tmp_path / "k_reconstructed.mrd.h5")
    assert rms(first - IMAGE) < 0.1 * rms(IMAGE)
    assert rms(second - 2 * first) < 0.01


def test_a_separate_calibration_scan_gives_maps_and_no_data(ctqfm, tmp_path):
    lines = lines_of(KSPACE, range(0, 128, 2)) + lines_of(9j * KSPACE[..., 52:], range(24), flag=20)
    mode = "<parallelImaging><calibrationMode>separate</calibrationMode></parallelImaging>"
    limits = "<kspace_encoding_step_1><center>64</center></kspace_encoding_step_1>"
    save_ismrmrd(tmp_path / "k.h5", lines, (104, 128, 1), extra=mode + limits)
    assert ctqfm("reconstruct", "mri", tmp_path / "k.h5", *QUICK).status == 0
    assert rms(image_in(tmp_path / "k_reconstructed.h5")[0] - IMAGE) < 0.05 * rms(IMAGE)


def test_an_ismrmrd_volume_is_cut_across_its_readout(ctqfm, tmp_path):
    volume = np.pad(1 + np.random.default_rng(0).random((6, 8, 6)), ((5, 5), (2, 2), (2, 2)))
    kspace = kspace_of(volume[None], axes=(1, 2, 3))
    lines = [
        line
        for z in range(10)
        for line in lines_of(kspace[..., z], range(12), kspace_encode_step_2=z)
    ]
    save_ismrmrd(tmp_path / "k.h5", lines, volume.shape, (8, 12, 10))
    assert ctqfm("reconstruct", "mri", tmp_path / "k.h5", *PLAIN).status == 0
    assert np.allclose(image_in(tmp_path / "k_reconstructed.h5"), volume[4:12], atol=1e-4)


def test_empty_slices_come_back_empty_and_a_prefixed_header_crops(ctqfm, tmp_path):
    with h5py.File(tmp_path / "k.h5", "w") as file:
        file["kspace"] = np.stack([KSPACE, 0 * KSPACE, noise_like(KSPACE)]) * MASK
        file["ismrmrd_header"] = (
            '<?xml version="1.0"?><ns0:ismrmrdHeader xmlns:ns0="http://www.ismrm.org/ISMRMRD">'
            "<ns0:encoding><ns0:reconSpace><ns0:matrixSize><ns0:x>64</ns0:x><ns0:y>100</ns0:y>"
            "</ns0:matrixSize></ns0:reconSpace></ns0:encoding></ns0:ismrmrdHeader>"
        )
    options = (*QUICK, "--report", tmp_path / "r.html")
    assert ctqfm("reconstruct", "mri", tmp_path / "k.h5", *options).status == 0
    whole, empty, noise = image_in(tmp_path / "k_reconstructed.h5")
    assert rms(whole - IMAGE[20:84, 14:114]) < 0.15 * rms(IMAGE)
    assert not empty.any()
    assert noise.max() < 5


def with_header(text):
    def write(folder):
        save_cfl(folder / "k.cfl", KSPACE[0]).with_suffix(".hdr").write_text(text)
        return folder / "k.cfl"

    return write


def with_entities(folder):
    with h5py.File(folder / "k.h5", "w") as file:
        file["kspace"], file["ismrmrd_header"] = KSPACE, '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'
    return folder / "k.h5"


def ismrmrd_with(matrix=(104, 128, 1), cut=0, **options):
    def write(folder):
        path = save_ismrmrd(folder / "k.h5", lines_of(KSPACE, [0, 127]), matrix, **options)
        path.write_bytes(path.read_bytes()[: -cut or None])
        return path

    return write


def named(name):
    def write(folder):
        (folder / name).write_bytes(bytes(500))
        return folder / name

    return write


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (with_header("# Dimensions\n104 129\n"), "cut short"),
        (with_header("# Dimensions\n99999 99999\n"), "must hold 1 to"),
        (with_header("# Dimensions\n104 -128\n"), "does not list"),
        (named("k.cfl"), "needs k.hdr"),
        (lambda folder: save_cfl(folder / "k.cfl", np.stack([KSPACE[0]] * 9, 2)), "axis 13"),
        (named("k.mat"), "not a MATLAB file"),
        (named("k.mrd"), "cannot read the HDF5 file"),
        (named("meas.dat"), "known formats: DICOM, .nii"),
        (with_entities, "entities"),
        (ismrmrd_with(trajectory="spiral"), "spiral"),
        (ismrmrd_with((60000, 60000, 1)), "must hold 1 to"),
        (ismrmrd_with((104, 64, 1)), "outside the header's matrix"),
        (ismrmrd_with((64, 128, 1)), "exceeds the header's matrix"),
        (ismrmrd_with(cut=3000), "cannot read the HDF5 file"),
    ],
)
def test_a_bad_file_gets_one_line(ctqfm, tmp_path, write, cause):
    path = write(tmp_path)
    before = contents(tmp_path)
    assert ctqfm("reconstruct", "mri", path).refused(1, cause)
    assert contents(tmp_path) == before
