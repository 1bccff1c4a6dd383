"""Simulated k-space for the MRI tests."""

import numpy as np

from ctqfm import body_phantom
from ctqfm.physics.masks import sampling_mask

IMAGE = np.interp(body_phantom(128, 2.8), [-1000, -100, 250, 700], [0, 300, 1000, 100])[12:-12]
Y, X = np.meshgrid(*(np.linspace(-1, 1, size) for size in IMAGE.shape), indexing="ij")
PHASE = np.exp(1j * (2 * X + Y**2))
MASK = sampling_mask(IMAGE.shape, 3)


def noise_like(values, seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *values.shape))
    return real + 1j * imaginary


def kspace_of(images, noise=0.0, axes=(-2, -1)):
    shifted = np.fft.fftn(np.fft.ifftshift(images, axes), axes=axes, norm="ortho")
    return np.fft.fftshift(shifted, axes) + noise * noise_like(images)


def coil_maps(count):
    turns = np.exp(2j * np.pi * np.arange(count) / count)[:, None, None]
    maps = turns * np.exp(-(np.abs(X + 1j * Y - turns) ** 2) + 1j * (X * turns).imag)
    return maps / np.linalg.norm(maps, axis=0)


def coil_images(count=8):
    return IMAGE * PHASE * coil_maps(count)
