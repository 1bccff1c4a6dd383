import pickle

import numpy as np
import pytest
import torch
from monai.data import DataLoader, Dataset, MetaTensor, list_data_collate
from monai.transforms import Compose, LoadImage
from scans import ct, hu_of, rms, save, series, small_scan

from ctqfm import InputError, denoise, estimate_noise
from ctqfm.transforms import (
    Denoise,
    Denoised,
    EstimateNoise,
    EstimateNoised,
    LoadCT,
    LoadCTd,
    SimulateLowDose,
    SimulateLowDosed,
)
from ctqfm.workers import on_one_thread


def oblong_series(folder, step_mm=2.0, **attributes):
    for index in range(3):
        position = [-30, -20, 5 + step_mm * index]
        dataset = ct(
            small_scan(index, (64, 96)),
            index,
            PixelSpacing=[0.9, 0.6],
            ImagePositionPatient=position,
            **attributes,
        )
        save(dataset, folder / f"{index * 2 % 3}.dcm")
    return folder


@pytest.mark.filterwarnings("ignore:NvImgCodec")
@pytest.mark.parametrize("step_mm", [2.0, -2.0])
@pytest.mark.parametrize("part", ["", "1.dcm"], ids=["series", "file"])
@pytest.mark.parametrize("channel", [False, True])
def test_axes_and_affine_are_those_of_loadimage(tmp_path, step_mm, part, channel):
    path = oblong_series(tmp_path, step_mm, intercept=-1024) / part
    ours, theirs = (load(ensure_channel_first=channel)(path) for load in (LoadCT, LoadImage))
    assert torch.equal(ours.as_tensor(), theirs.as_tensor())
    assert torch.allclose(ours.affine, theirs.affine)


def test_itks_order_is_along_the_normal(tmp_path):
    image = LoadCT(like="ITKReader")(oblong_series(tmp_path, -2.0))
    assert image.affine[2, 2:].tolist() == [2, 1]
    assert np.array_equal(image[..., 0].T, small_scan(2, (64, 96)))


def test_a_folder_that_is_not_one_stack_is_refused(tmp_path):
    save(ct(), series(tmp_path / "phases") / "again")
    series(series(tmp_path / "two") / "more", name="P2")
    for folder, cause in (("phases", "one position"), ("two", "2 series")):
        with pytest.raises(InputError, match=cause):
            LoadCT()(tmp_path / folder)


@pytest.mark.parametrize("channel", [False, True])
@pytest.mark.parametrize("part", ["", "0.dcm"], ids=["series", "file"])
def test_transforms_give_what_the_commands_give(ctqfm, tmp_path, channel, part):
    ctqfm("denoise", oblong_series(tmp_path / "in") / part, "-o", tmp_path / "out" / part)
    load = LoadCT(ensure_channel_first=channel)
    image, written = load(tmp_path / "in" / part), load(tmp_path / "out" / part)
    with on_one_thread():  # as the command runs each slice, so that bfloat16 rounds alike
        result = Denoise()(image)
    assert (result - written).abs().max() < 0.6
    assert torch.equal(result.affine, image.affine)
    expected = estimate_noise(hu_of(tmp_path / "in" / "0.dcm"), (0.9, 0.6)).map_hu
    assert torch.allclose(
        EstimateNoise()(image).as_tensor().reshape(96, 64, -1)[..., 0].T, expected
    )


def test_an_image_with_no_affine_needs_a_pixel_size():
    hu = small_scan()
    assert np.allclose(Denoise(pixel_mm=0.8)(hu.T).T, denoise(hu, 0.8))
    for bare in (hu, MetaTensor(hu)):
        with pytest.raises(InputError, match="pixel_mm"):
            Denoise()(bare)


def test_a_batch_uses_each_items_own_pixel_size():
    affines = [torch.diag(torch.tensor([mm, mm, 1, 1.0])) for mm in (0.5, 1.1)]
    images = [MetaTensor(small_scan()[None], affine=affine) for affine in affines]
    result = Denoise()(list_data_collate(images))
    assert torch.equal(result[1], Denoise()(images[1]))


def test_each_call_draws_new_noise_from_the_transforms_own_state():
    hu, transform = small_scan(), SimulateLowDose(dose=0.25, pixel_mm=0.8)
    first, second = transform.set_random_state(1)(hu), transform(hu)
    assert not np.array_equal(first, second)
    assert np.array_equal(transform.set_random_state(1)(hu), first)


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*use of fork")
def test_a_pipeline_runs_in_workers_after_the_parent_has_used_it(tmp_path):
    pipeline = Compose(
        [
            LoadCTd("image", ensure_channel_first=True),
            SimulateLowDosed("image", dose=0.25, suffix="_low"),
            EstimateNoised("image_low"),
            Denoised("image_low", suffix="_denoised"),
        ]
    )
    items = [{"image": save(ct(small_scan(shape=(256, 256))), tmp_path / "a.dcm")}] * 4
    pipeline(items[0])
    dataset = Dataset(items, pickle.loads(pickle.dumps(pipeline)))
    batches = list(DataLoader(dataset, batch_size=2, num_workers=2, timeout=120))
    full, low, sigma, result = (
        torch.cat([batch[key].as_tensor() for batch in batches])[..., 80:176, 80:176]
        for key in ("image", "image_low", "image_low_sigma", "image_low_denoised")
    )
    assert len({float(one.sum()) for one in low}) == 4
    assert rms(low) == pytest.approx(2 * rms(full), rel=0.1)
    assert rms(sigma) == pytest.approx(rms(low), rel=0.1)
    assert rms(result) < rms(low) / 2


@pytest.mark.gpu
def test_transforms_stay_on_the_gpu():
    image = torch.from_numpy(small_scan()).cuda()
    for kind, options in ((Denoise, {}), (EstimateNoise, {}), (SimulateLowDose, {"dose": 0.5})):
        transform = kind(pixel_mm=0.8, **options)
        result = transform(image)
        assert result.is_cuda
        assert rms(result.cpu()) == pytest.approx(rms(transform(image.cpu())), rel=0.02)
