"""A physicist's measures of a denoiser, on a water phantom that is scanned many times."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from ctqfm.defaults import DEFAULT_STRENGTH, QA_DOSES, QA_REPEATS
from ctqfm.errors import require_between
from ctqfm.flow import Model, denoise, load_model
from ctqfm.flow.custom import Custom, Denoiser
from ctqfm.noise import Spectrum
from ctqfm.quality.floors import BLUR, ERASER, equal_blur, eraser
from ctqfm.quality.observer import channel_outputs, detectability, resampled_detectability
from ctqfm.quality.resolution import Transfer, task_transfer
from ctqfm.quality.texture import noise_power_spectrum
from ctqfm.series import as_slice
from ctqfm.simulation.inserts import PIXEL_MM, SIZE, Insert, on_grid, on_ring, water_phantom
from ctqfm.simulation.scanners import SHARP_KERNEL, SOFT_KERNEL, scanner_noise
from ctqfm.workers import in_parallel

KERNELS = {"soft": (SOFT_KERNEL, 12.5), "sharp": (SHARP_KERNEL, 30.0)}
"""Each with its noise in HU at full dose."""

DISKS = [(3.0, 14.0), (5.0, 7.0), (7.0, 5.0), (10.0, 3.0)]
_FAINT = [on_grid(*disk) for disk in DISKS]
_SMALL = on_ring([(10.0, hu) for hu in (-1000, -100, -30, 30, 100, 300, 900)], 30)
_EDGES = on_ring([(25.0, hu) for hu in (30, 100, 300, 900)], 68, 0.3)
_PATCH = 64


@dataclass(frozen=True)
class Measures:
    """Of one set of scans. Inserts are keyed by their contrast in HU, and disks by their mm.

    Attributes:
        bias_hu: the mean error in the central half of each 10 mm insert, and under 0 in water.
        detectability: d', and the ends of its 95% interval.
    """

    noise_hu: float
    spectrum: Spectrum
    bias_hu: dict[float, float]
    transfer: dict[float, Transfer]
    detectability: dict[float, tuple[float, float, float]]

    @property
    def mean_per_mm(self) -> float:
        return self.spectrum.mean_frequency((PIXEL_MM, PIXEL_MM)) if self.noise_hu else math.nan


@dataclass(frozen=True)
class Assessment:
    """One kernel, dose and denoiser.

    Attributes:
        strength: the model's, or None for another denoiser.
        denoiser: the other denoiser's name.
        detectability_ratio: denoised over noisy for each disk, with its 95% interval.
        pictures: one scan of the inserts, noisy and denoised.
    """

    kernel: str
    dose: float
    strength: float | None
    noisy: Measures
    denoised: Measures
    detectability_ratio: dict[float, tuple[float, float, float]]
    pictures: tuple[np.ndarray, np.ndarray]
    denoiser: str | None = None


def assess(
    *,
    doses: Sequence[float] = QA_DOSES,
    strengths: Sequence[float] | None = None,
    repeats: int = QA_REPEATS,
    model: Model | str | Path | None = None,
    denoiser: Denoiser | Mapping[str, Denoiser] | None = None,
    floors: bool = False,
    seed: int = 0,
    device: torch.device | str = "cpu",
) -> Iterator[Assessment]:
    """Measure a model for each kernel, dose and strength. It is not told the noise level.

    Args:
        strengths: by default the usual one, or none if there is a `denoiser`.
        denoiser: your own, or several by name. Each scan is a stack of one slice.
        floors: also measure a blur that leaves as much noise as the first, and the eraser.
    """
    others = dict(denoiser) if isinstance(denoiser, Mapping) else {"yours": denoiser}
    customs = {name: Custom.of(each) for name, each in others.items() if each is not None}
    if strengths is None:
        strengths = [] if customs else [DEFAULT_STRENGTH]
    for dose in doses:
        require_between("dose", dose, 0.001, 100)
    for strength in strengths:
        require_between("strength", strength, 0, 1)
    require_between("repeats", repeats, 8, 256)
    loaded = load_model(model, "qfm-ct")

    def denoised(scans: np.ndarray, method: float | Custom) -> np.ndarray:
        hu = torch.from_numpy(scans).to(device)
        if not isinstance(method, Custom):
            return denoise(hu, PIXEL_MM, strength=method, model=loaded).cpu().numpy()
        singles = hu.view(-1, 1, SIZE, SIZE)
        return np.stack([method(each, PIXEL_MM).cpu() for each in singles]).reshape(scans.shape)

    def floors_for(water: np.ndarray, noise_hu: float) -> list[tuple[str | None, float | Custom]]:
        blur = equal_blur(noise_hu, lambda each: _patches(denoised(water, Custom(each))).std())
        erasing = eraser(loaded, strengths[0] if strengths else DEFAULT_STRENGTH)
        return [(BLUR, Custom(blur)), (ERASER, Custom(erasing))]

    for name, (kernel, full_dose_hu) in KERNELS.items():
        clean = np.stack([water_phantom(each, kernel) for each in ([], _SMALL + _EDGES, *_FAINT)])
        scan = partial(scanner_noise, as_slice(clean[0], PIXEL_MM), kernel)
        fields = in_parallel(scan, np.random.default_rng(seed).spawn(repeats))
        noise = np.stack([field.numpy() for field, _ in fields])
        for dose in doses:
            scans = clean[:, None] + np.float32(full_dose_hu / dose**0.5) * noise
            before, first_draws = _measure(scans, clean, seed)
            methods: list[tuple[str | None, float | Custom]] = [(None, s) for s in strengths]
            methods += customs.items()
            for number, (label, method) in enumerate(methods):
                result = denoised(scans, method)
                after, draws = _measure(result, clean, seed)
                if floors and not number:
                    methods += floors_for(scans[0], after.noise_hu)
                ratios = {
                    mm: _with_interval(
                        after.detectability[mm][0] / before.detectability[mm][0],
                        draws[mm] / first_draws[mm],
                    )
                    for mm in draws
                }
                pictures = scans[1, 0].copy(), result[1, 0].copy()
                its = None if isinstance(method, Custom) else method
                yield Assessment(name, dose, its, before, after, ratios, pictures, label)


def _measure(
    scans: np.ndarray, clean: np.ndarray, seed: int
) -> tuple[Measures, dict[float, np.ndarray]]:
    """`scans` is `(6, repeats, rows, columns)`: water, inserts and each disk, in equal noise."""
    water, inserts, *faint = scans
    mean_water = water.mean(0)
    # Taking the water's scans off the inserts' cancels most of the noise that the mean has left.
    added = inserts.mean(0) - mean_water
    water_bias = float((mean_water - clean[0])[_within(Insert(160, 0), 1)].mean())
    error = added - (clean[1] - clean[0]) + water_bias
    patches = _patches(water)
    outputs = {
        disks[0].diameter_mm: _outputs(np.concatenate([images, water]), disks)
        for images, disks in zip(faint, _FAINT, strict=True)
    }
    draws = {mm: resampled_detectability(pair[0], pair[1], seed) for mm, pair in outputs.items()}
    measures = Measures(
        noise_hu=float(patches.std()),
        spectrum=noise_power_spectrum(patches, PIXEL_MM),
        bias_hu={0: water_bias}
        | {each.contrast_hu: float(error[_within(each, 0.5)].mean()) for each in _SMALL},
        transfer={each.contrast_hu: task_transfer(added, each, PIXEL_MM) for each in _EDGES},
        detectability={mm: _with_interval(detectability(*outputs[mm]), draws[mm]) for mm in draws},
    )
    return measures, draws


def _patches(water: np.ndarray) -> np.ndarray:
    """Squares of noise alone, from the middle of repeated scans."""
    corners = range(SIZE // 2 - 3 * _PATCH // 2, SIZE // 2 + _PATCH // 2 + 1, _PATCH // 2)
    noise = (water - water.mean(0)) * (len(water) / (len(water) - 1)) ** 0.5
    return np.concatenate(
        [noise[:, top : top + _PATCH, left : left + _PATCH] for top in corners for left in corners]
    )


def _outputs(images: np.ndarray, disks: list[Insert]) -> np.ndarray:
    """`(2, samples, channels)`, for the first and the second half of the images."""
    outputs = np.stack([channel_outputs(images, disk, PIXEL_MM) for disk in disks], 1)
    return outputs.reshape(2, -1, outputs.shape[-1])


def _within(insert: Insert, share: float) -> np.ndarray:
    return insert.distance_mm((SIZE, SIZE), PIXEL_MM) <= share * insert.diameter_mm / 2


def _with_interval(value: float, draws: np.ndarray) -> tuple[float, float, float]:
    """The draws' spread is put around the value, since repeated rows bias their centre."""
    low, high = np.percentile(draws, [2.5, 97.5]) * value / (np.median(draws) or 1)
    return value, float(low), float(high)
