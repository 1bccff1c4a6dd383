"""The functions and transforms, as they meet other people's programs."""

import contextlib
from pathlib import Path

import numpy as np
import pytest
import torch
from monai.data import PersistentDataset
from monai.transforms import Compose
from scans import rms, series, small_scan, water

import ctqfm
from ctqfm import InputError
from ctqfm.physics import to_attenuation
from ctqfm.physics.mri import to_kspace
from ctqfm.transforms import Denoise, Denoised, LoadCTd, SimulateLowDose

HU = torch.from_numpy(np.stack([small_scan(seed) for seed in range(3)])).float()
PROJECTOR = ctqfm.Projector(ctqfm.Geometry(views=30, columns=140), (96, 96), 0.8)
CALLS = {
    "denoise": lambda hu: ctqfm.denoise(hu, 0.8, spacing_mm=1),
    "estimate_noise": lambda hu: ctqfm.estimate_noise(hu[0], 0.8).map_hu,
    "reduce_dose": lambda hu: ctqfm.reduce_dose(hu, 0.8, 0.5),
    "simulate_photons": lambda hu: ctqfm.simulate_photons(
        hu, 0.8, 1e4, geometry=PROJECTOR.geometry
    ),
    "evaluate": lambda hu: torch.tensor(ctqfm.evaluate(hu, hu.flip(0)).psnr_db).float(),
    "Denoise": lambda hu: Denoise(pixel_mm=0.8)(hu),
}
OTHERS = {
    "denoise_photo": lambda hu: ctqfm.denoise_photo(hu[0]),
    "fbp": lambda hu: PROJECTOR.fbp(PROJECTOR.forward(hu)),
    "reconstruct_ct": lambda hu: (
        ctqfm.reconstruct_ct(
            PROJECTOR.forward(to_attenuation(hu[0])), PROJECTOR, ctqfm.Method("dps", steps=2)
        ).mean
    ),
    "reconstruct_mri": lambda hu: (
        ctqfm.reconstruct_mri(to_kspace(hu[0] + 1100), None, ctqfm.Method(steps=2)).mean
    ),
}


@contextlib.contextmanager
def doubles():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


MODES = {
    "float16": lambda: torch.autocast("cpu", torch.float16),
    "bfloat16": lambda: torch.autocast("cpu", torch.bfloat16),
    "inference": torch.inference_mode,
    "no_grad": torch.no_grad,
    "float64": doubles,
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", CALLS | OTHERS)
def test_torchs_modes_change_nothing(name, mode):
    call = (CALLS | OTHERS)[name]
    with MODES[mode]():
        inside = call(HU.clone())
    assert torch.equal(inside, call(HU))


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    "rescale",
    [
        lambda hu: (hu.clip(-160, 240) + 160) / 400,
        lambda hu: hu.clip(-1000, 1000) / 1000,
        lambda hu: (hu - hu.mean()) / hu.std(),
        lambda hu: hu + 1024,
        lambda hu: (hu.clip(-160, 240) + 160) / (hu.max() + 160) * 255,
        lambda hu: ((hu + 1200) / 8).to(torch.uint8),
        lambda hu: hu + 32768,
        lambda hu: hu - 1024,
        lambda hu: hu + 2048,
        lambda hu: hu * 10,
    ],
    ids=[
        *("[0, 1]", "[-1, 1]", "z-scored", "stored", "[0, 255]", "8 bits"),
        *("raised", "lowered", "stored + 1024", "tenths"),
    ],
)
def test_values_that_are_not_hu_are_refused(name, rescale):
    with pytest.raises(InputError, match="not HU"):
        CALLS[name](rescale(HU))


@pytest.mark.parametrize(
    "change",
    [
        lambda hu: (hu / 4 + 35).clip(0, 80).to(torch.uint8),
        lambda hu: (hu + 255 - hu.max()) * (hu > -100),
        lambda hu: torch.where(hu > -500, hu - 1000, -2048),
        lambda hu: torch.where(hu > -500, hu - 1000, hu * 0 - 2000) + 400 * torch.randn_like(hu),
    ],
    ids=["brain window", "masked organ", "air in padding", "heavy noise"],
)
def test_hu_that_resemble_other_values_are_taken(change):
    torch.manual_seed(0)
    assert ctqfm.denoise(change(HU), 0.8).shape == HU.shape


SLICES_LAST = np.stack([small_scan(seed, (128, 128)) for seed in range(9)], -1)


@pytest.mark.parametrize("name", ["denoise", "reduce_dose", "simulate_photons"])
def test_a_volume_with_its_slices_last_is_refused(name):
    with pytest.raises(InputError, match=r"slices along the last axis.*moveaxis"):
        CALLS[name](SLICES_LAST)


@pytest.mark.parametrize("columns", [slice(96), slice(50, 80)])
def test_a_stack_that_is_as_long_as_it_is_high_is_taken(columns):
    stack = np.tile(SLICES_LAST[:, columns, 0], (128, 1, 1))
    assert np.array_equal(ctqfm.denoise(stack, 0.8, strength=0), stack.astype(np.float32))


def test_planes_along_the_body_are_taken_if_their_pixel_size_says_so():
    assert ctqfm.denoise(SLICES_LAST, (0.8, 3), strength=0).shape == SLICES_LAST.shape


def test_a_default_device_changes_nothing():
    with torch.device("meta"):
        inside = ctqfm.denoise(HU, 0.8)
    assert torch.equal(inside, ctqfm.denoise(HU, 0.8))


def test_a_quiet_patch_of_water_is_hu():
    patch = HU[:, 28:68, 28:68] / 10
    assert rms(ctqfm.denoise(patch, 0.8)) < 0.7 * rms(patch)


@pytest.mark.parametrize(
    "call",
    [
        lambda: ctqfm.denoise(HU.tolist(), 0.8),
        lambda: ctqfm.denoise("series", 0.8),
        lambda: ctqfm.denoise(HU, None),
        lambda: ctqfm.denoise(HU, "fine"),
        lambda: ctqfm.denoise(HU, 0.8, strength="0.5"),
        lambda: ctqfm.denoise(HU, 0.8, spacing_mm=-1),
        lambda: ctqfm.denoise(HU, 0.8, strength=HU.abs()),
        lambda: ctqfm.denoise(HU, 0.8, model=3),
        lambda: ctqfm.denoise(HU + 0j, 0.8),
        lambda: ctqfm.estimate_noise(Path("a.dcm"), 0.8),
        lambda: ctqfm.estimate_white_noise([[1, 2], [3, 4]]),
        lambda: ctqfm.denoise_photo("a.png"),
        lambda: ctqfm.evaluate(HU, "series"),
        lambda: ctqfm.reduce_dose(HU, 0.8, 0.5, seed=-1),
        lambda: ctqfm.simulate_photons(HU, 0.8, 1e4, seed=0.5),
        lambda: ctqfm.reconstruct_ct([[0]], PROJECTOR),
        lambda: ctqfm.reconstruct_mri("k.npy"),
        lambda: ctqfm.reconstruct_mri(to_kspace(HU[0] + 1100), seed=-1),
        lambda: ctqfm.run_pipeline("p.yaml", HU, "out"),
    ],
)
def test_a_wrong_type_is_an_input_error(call):
    with pytest.raises(InputError):
        call()


def test_dir_lists_the_public_names():
    assert {"denoise", "reduce_dose", "Projector", "InputError"} <= set(dir(ctqfm))


def test_with_no_seed_other_images_get_other_noise():
    first, second = (ctqfm.reduce_dose(hu, 0.8, 0.25) - hu for hu in HU[:2])
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.08
    twice = ctqfm.reduce_dose(ctqfm.reduce_dose(HU, 0.8, 0.5), 0.8, 0.5)
    inside = water() == 0
    once = ctqfm.reduce_dose(HU, 0.8, 0.25)
    assert rms((twice - HU)[:, inside]) == pytest.approx(rms((once - HU)[:, inside]), rel=0.1)


class Simulated(torch.utils.data.Dataset):
    def __init__(self, transform):
        self.transform = transform

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.transform(HU[0])


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("wrap", [lambda each: each, Compose], ids=["bare", "composed"])
def test_torchs_loader_gets_new_noise_that_its_seed_repeats(wrap):
    def two_epochs():
        data = Simulated(wrap(SimulateLowDose(dose=0.5, pixel_mm=0.8)))
        torch.manual_seed(0)
        loader = torch.utils.data.DataLoader(data, num_workers=2)
        return [float(image.square().sum()) for _ in range(2) for image in loader]

    first = two_epochs()
    assert len(set(first)) == 8
    assert first == two_epochs()


def test_a_persistent_dataset_gets_the_setting_that_works(tmp_path):
    def epochs(cache, **options):
        steps = [LoadCTd("image", ensure_channel_first=True), Denoised("image")]
        data = PersistentDataset([{"image": series(tmp_path / "in")}], steps[0], cache, **options)
        return [steps[1](data[0])["image"] for _ in range(2)]

    with pytest.raises(InputError, match="track_meta=True, weights_only=False"):
        epochs(tmp_path / "a")
    assert torch.equal(*epochs(tmp_path / "b", track_meta=True, weights_only=False))
