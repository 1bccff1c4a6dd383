"""Scans of cylinders whose resolution and noise are known in closed form."""

from dataclasses import dataclass

import numpy as np
from scipy.special import j1

CATPHAN_HU = (-1000, -200, -100, -35, 120, 340, 950)


@dataclass(frozen=True)
class Phantom:
    """A module with rods, a uniform one and one with squares, on a couch, after a slice of air.

    The blur is Gaussian. The noise has the spectrum f exp(-(f / grain)^2).
    """

    rods_hu: tuple = CATPHAN_HU
    rod_mm: float = 12.2
    background_hu: float = 90
    radius_mm: float = 100
    side: int = 320
    pixel_mm: float = 0.75
    centre_mm: tuple = (6.3, -9.1)
    turn: float = 0.4
    lean_mm: float = 0.0
    blur_mm: float = 0.55
    noise_hu: float = 6
    grain_per_mm: float = 0.3
    modules: tuple = ("air", *["rods"] * 8, *["uniform"] * 8, "squares", "squares")

    @property
    def ttf50_per_mm(self):
        return np.sqrt(np.log(2) / 2) / (np.pi * self.blur_mm)

    def transfer(self, per_mm):
        return np.exp(-2 * (np.pi * self.blur_mm * per_mm) ** 2)

    def power(self, per_mm):
        """In HU² mm², such that the sum over the image's frequencies gives the variance."""

        def shape(f):
            return f * np.exp(-((f / self.grain_per_mm) ** 2))

        every = np.fft.fftfreq(self.side, self.pixel_mm)
        mean = shape(np.hypot(every[:, None], every)).mean()
        return shape(per_mm) / mean * (self.noise_hu * self.pixel_mm) ** 2

    @property
    def nps_mean_per_mm(self):
        per_mm = np.linspace(0, 0.5 / self.pixel_mm, 2000)
        return np.average(per_mm, weights=self.power(per_mm))

    def scan(self, seed=0):
        down, right = (f(self.side, self.pixel_mm) for f in (np.fft.fftfreq, np.fft.rfftfreq))
        gain = np.sqrt(self.power(np.hypot(down[:, None], right))) / self.pixel_mm
        white = np.random.default_rng(seed).normal(size=(len(self.modules), self.side, self.side))
        noise = np.fft.irfft2(np.fft.rfft2(white) * gain)
        places = [(name, self.lean_mm * index) for index, name in enumerate(self.modules)]
        drawn = {place: self._drawn(*place) for place in set(places)}
        return np.float32([drawn[place] for place in places] + noise)

    def _drawn(self, module, shift_mm):
        """From the shapes' Fourier transforms, on a grid twice as fine and twice as wide."""
        size, step = 4 * self.side, self.pixel_mm / 2
        if self.radius_mm + 20 < self.side * step:
            size //= 2  # nothing would wrap round
        down, right = np.fft.fftfreq(size, step)[:, None], np.fft.rfftfreq(size, step)
        per_mm = np.hypot(down, right) + 1e-9

        def at(place):
            y, x = np.add(self.centre_mm, (place.imag, place.real + shift_mm)) + self.side * step
            return np.exp(-2j * np.pi * down * y) * np.exp(-2j * np.pi * right * x)

        def disk(radius):
            return radius * j1(2 * np.pi * radius * per_mm) / per_mm

        def box(height, width):
            return height * width * np.sinc(down * height) * np.sinc(right * width)

        total = 1100 * box(6, self.radius_mm) * at(1j * (self.radius_mm + 3))
        if module != "air":
            total += (1000 + self.background_hu) * disk(self.radius_mm) * at(0j)
        if module in ("rods", "squares"):
            turns = self.turn + 2 * np.pi * np.arange(len(self.rods_hu)) / len(self.rods_hu)
            ring = 0.58 * self.radius_mm * np.exp(1j * turns)
            shape = disk(self.rod_mm / 2) if module == "rods" else box(14, 14)
            pairs = zip(self.rods_hu, ring, strict=True)
            total += shape * sum((hu - self.background_hu) * at(place) for hu, place in pairs)
        image = np.fft.irfft2(total * self.transfer(per_mm)) / step**2 - 1000
        return image[::2, ::2][: self.side, : self.side]
