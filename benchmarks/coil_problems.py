"""Eight-coil scans simulated from magnitude images, with what makes real ones hard."""

import numpy as np
import torch
from problems import MrProblem, mr_problems
from scipy.ndimage import gaussian_filter

from ctqfm.physics.mri import to_image, to_kspace

COILS, SIDE = 8, 200
NOISES = (0.006, 0.01, 0.015)  # of the image's 99th percentile


def every_fifth(shape):
    """Every fifth column and the middle 20: about 3.5x."""
    columns = np.arange(shape[1])
    return np.tile((columns % 5 == 0) | (abs(columns - shape[1] // 2 + 0.5) < 10), (shape[0], 1))


def root_sum_of_squares(kspace):
    return np.linalg.norm(to_image(torch.from_numpy(kspace)).numpy(), axis=0)


def scanned(image, noise, rng):
    """From a finer grid, with a rough phase that jumps in fat, and correlated noise."""
    image = image / np.percentile(image, 99)
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in image.shape), indexing="ij")
    turns = np.exp(2j * np.pi * (np.arange(COILS) + rng.random()) / COILS)
    away = x + 1j * y - 1.25 * turns[:, None, None]
    maps = np.exp(1j * np.angle(away)) / (np.abs(away) ** 2 + 0.5) ** 1.2

    def field(width):
        values = gaussian_filter(rng.normal(size=image.shape), width * len(image))
        return values / values.std()

    def normal(*shape):
        return rng.normal(size=shape) + 1j * rng.normal(size=shape)

    fat = gaussian_filter(np.clip(4 * (image - 0.8), 0, 1), 1)
    phase = field(0.2) + rng.uniform(0.3, 1.5) * (
        0.15 * field(0.03) + 0.04 * field(0.005) + 0.4 * fat
    )
    images = maps / np.linalg.norm(maps, axis=0) * image * np.exp(1j * phase)
    share = SIDE / max(image.shape)
    rows, columns = (
        slice(n // 2 - int(share * n / 2), n // 2 + int(share * n / 2)) for n in image.shape
    )
    kspace = share * to_kspace(torch.from_numpy(images)).numpy()[:, rows, columns]
    mixing = np.eye(COILS) + 0.12 * normal(COILS, COILS)
    return (kspace + noise * np.tensordot(mixing, normal(*kspace.shape), 1)).astype(np.complex64)


def coil_problems(part, mask_of=every_fifth):
    """A slice of each file. The truth is the fully sampled scan's image."""
    rng, problems = np.random.default_rng(0), []
    for index, plain in enumerate(mr_problems(part, 1)):
        kspace = scanned(plain.truth, NOISES[index % len(NOISES)], rng)
        problems.append(
            MrProblem(root_sum_of_squares(kspace), kspace, mask_of(kspace.shape[1:]), None)
        )
    return problems
