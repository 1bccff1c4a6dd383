"""Photographs and micrographs."""

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms
from scans import contents, ct, rms, save
from skimage import data

from ctqfm import InputError, denoise_photo
from ctqfm.flow import photos
from ctqfm.noise.poisson import fit_photon_noise

GREY = data.camera()[100:228, 150:310] / 255
COLOUR = data.chelsea()[60:188, 100:260] / 255


def noisy(clean, sigma=0.05, seed=0):
    return clean + np.random.default_rng(seed).normal(0, sigma, clean.shape)


def stored(values, dtype):
    return np.rint(values.clip(0, 1) * np.iinfo(dtype).max).astype(dtype)


@pytest.mark.parametrize("sigma", [0.02, 1])
def test_adaptive_beats_fixed_inference_at_both_ends(sigma):
    image = noisy(GREY, sigma)
    fixed, adaptive = (rms(denoise_photo(image, sigma=each) - GREY) for each in (0.2, None))
    assert adaptive < min(0.7 * fixed, 0.9 * sigma)


@given(st.floats(1e-3, 1e4), st.floats(-100, 100))
def test_the_units_do_not_matter(gain, offset):
    image = noisy(GREY[:32, :32])
    scaled = denoise_photo(gain * (image + offset)) / gain - offset
    assert rms(scaled - denoise_photo(image)) < 1e-3


def test_tiles_leave_no_seam(monkeypatch):
    whole = denoise_photo(image := noisy(np.tile(GREY, (2, 2))))
    monkeypatch.setattr(photos, "_TILE", 128)
    assert np.abs(denoise_photo(image) - whole).max() < 0.01


@pytest.mark.parametrize(("gain", "black", "read"), [(1, 0, 0), (7.5, 100, 4)])
def test_photon_noise_is_fitted_and_removed_without_bias(gain, black, read):
    rng, photons = np.random.default_rng(0), data.camera()[::2, ::2] / 255 * 40
    image = gain * rng.poisson(photons) + black + rng.normal(0, read, photons.shape)
    assert fit_photon_noise(torch.from_numpy(image)).gain == pytest.approx(gain, rel=0.12)
    errors = {
        k: (denoise_photo(image, k) - black) / gain - photons for k in ("gaussian", "poisson")
    }
    assert rms(errors["poisson"]) < rms(errors["gaussian"])
    assert abs(errors["poisson"].mean()) < 0.15


def test_white_noise_called_poisson_and_an_empty_channel_are_safe():
    image = noisy(GREY)
    assert rms(denoise_photo(image, "poisson") - GREY) < 0.03
    two = np.dstack([np.random.default_rng(0).poisson(30 * GREY), image, 0 * GREY])
    for kind in ("gaussian", "poisson"):
        assert not denoise_photo(two, kind)[..., 2].any()
    with pytest.raises(InputError, match="NaN"):
        denoise_photo(GREY * np.nan)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("clean", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_files_keep_their_type_and_their_alpha(ctqfm, tmp_path, dtype, clean, suffix):
    values = np.dstack([stored(noisy(clean), dtype), stored(GREY[::-1], dtype)])
    path = tmp_path / f"a{suffix}"
    if suffix == ".png":
        path.write_bytes(imagecodecs.png_encode(values))
    else:
        kind = "rgb" if clean is COLOUR else "minisblack"
        tifffile.imwrite(path, values, photometric=kind, extrasamples=[2], compression="lzw")
    assert ctqfm("denoise", path, "--noise", "gaussian").status == 0
    output = tmp_path / f"a_denoised{suffix}"
    result = (
        imagecodecs.png_decode(output.read_bytes()) if suffix == ".png" else tifffile.imread(output)
    )
    assert (result.dtype, result.shape) == (values.dtype, values.shape)
    assert np.array_equal(result[..., -1], values[..., -1])
    assert rms(result[..., :-1] / np.iinfo(dtype).max - np.atleast_3d(clean)) < 0.03


@pytest.mark.parametrize("kind", ["imagej", "ome", "pages"])
def test_a_stack_keeps_its_axes_and_scale(ctqfm, tmp_path, kind):
    clean = 30 * np.stack([GREY, GREY[::-1]] * 3).reshape(3, 2, *GREY.shape)
    values = np.random.default_rng(0).poisson(clean).astype(np.uint16)
    if kind == "pages":
        for page in values.reshape(6, *GREY.shape):
            tifffile.imwrite(tmp_path / "a.tif", page, append=True, resolution=(4, 4))
    else:
        metadata = {"axes": "ZCYX", "spacing": 2.5, "PhysicalSizeZ": 2.5}
        tifffile.imwrite(
            tmp_path / "a.tif", values, resolution=(4, 4), metadata=metadata, **{kind: True}
        )
    assert ctqfm("denoise", tmp_path / "a.tif", "--noise", "poisson", "--report").status == 0
    with tifffile.TiffFile(tmp_path / "a_denoised.tif") as tiff:
        assert rms(tiff.asarray().reshape(clean.shape) - clean) < 0.5 * rms(values - clean)
        assert tiff.pages.first.resolution == (4, 4)
        if kind != "pages":
            assert tiff.series[0].axes == "ZCYX"
            assert "2.5" in tiff.pages.first.description


def test_a_palette_is_expanded_and_a_profile_kept(ctqfm, tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    picture = Image.fromarray(stored(noisy(COLOUR), np.uint8)).quantize()
    picture.save(tmp_path / "a.png", icc_profile=profile)
    assert ctqfm("denoise", tmp_path / "a.png", "--noise", "gaussian").status == 0
    with Image.open(tmp_path / "a_denoised.png") as result:
        assert (result.mode, result.info["icc_profile"]) == ("RGB", profile)


def test_ct_and_photos_never_take_each_others_path(ctqfm, tmp_path):
    source = save(ct(), tmp_path / "in/a.dcm").parent
    Image.fromarray(stored(noisy(GREY), np.uint8)).save(source / "b.png")
    (source / "cut.png").write_bytes((source / "b.png").read_bytes()[:900])
    ctqfm("denoise", source, "-o", tmp_path / "ct")
    result = ctqfm("denoise", source, "-o", tmp_path / "photos", "--noise", "gaussian")
    assert (result.status, "cut.png: cannot read" in result.err) == (1, True)
    assert [[*map(str, contents(tmp_path / n))] for n in ("ct", "photos")] == [["a.dcm"], ["b.png"]]
