"""Generated objects: a body phantom, and ellipses to insert as lesions."""

import math

import numpy as np

from ctqfm.units import AIR_HU

# (right, down) centre in mm, the two half axes in mm, the turn in degrees, HU; painted in order.
_ABDOMEN = [
    (0, 0, 165, 120, 0, -100),  # fat
    (0, 0, 150, 105, 0, 50),  # muscle
    (0, -6, 138, 90, 0, -90),  # fat around the organs
    (-66, -18, 62, 54, -30, 100),  # liver
    (-86, -16, 10, 10, 0, 60),  # liver lesions
    (-58, -46, 5, 5, 0, 70),
    (-50, -8, 3, 3, 0, 70),
    (-72, 10, 9, 3, 25, 170),  # veins
    (-34, -32, 7, 2.5, -50, 170),
    (102, 8, 20, 38, 20, 110),  # spleen
    (52, -46, 38, 26, 15, 20),  # stomach
    (52, -58, 22, 9, 8, AIR_HU),
    (-58, 54, 24, 16, 30, 180),  # kidneys
    (58, 52, 24, 16, -30, 180),
    (-53, 50, 10, 5, 30, -20),
    (53, 48, 10, 5, -30, -20),
    (14, 18, 11, 11, 0, 230),  # aorta
    (22, 23, 2, 1.5, 0, 600),  # calcification
    (40, 2, 18, 8, -15, 75),  # pancreas
    (0, 54, 21, 18, 0, 700),  # vertebra
    (0, 54, 18, 15, 0, 220),
    (0, 80, 14, 10, 0, 650),
    (0, 79, 8, 6, 0, 25),
    (0, 96, 3, 8, 0, 650),
] + [
    (side * 144 * math.cos(turn), 99 * math.sin(turn), 3.5, 9, side * math.degrees(turn), 750)
    for side in (-1, 1)
    for turn in (-0.5, 0.0, 0.5, 0.95)
]


def ellipse(
    shape: tuple[int, int],
    pixel_mm: tuple[float, float],
    centre_mm: tuple[float, float],
    half_axes_mm: tuple[float, float],
    turn_degrees: float = 0.0,
    edge_mm: float | None = None,
) -> np.ndarray:
    """Each pixel's share inside an ellipse. `centre_mm` is (right, down) from the middle."""
    down, right = (
        (np.arange(size, dtype=np.float32) - (size - 1) / 2) * pixel - centre
        for size, pixel, centre in zip(shape, pixel_mm, centre_mm[::-1], strict=True)
    )
    cos, sin = math.cos(math.radians(turn_degrees)), math.sin(math.radians(turn_degrees))
    u = (right * cos + down[:, None] * sin) / half_axes_mm[0]
    v = (down[:, None] * cos - right * sin) / half_axes_mm[1]
    radius = np.sqrt(u**2 + v**2) + 1e-6
    gradient = np.sqrt((u / half_axes_mm[0]) ** 2 + (v / half_axes_mm[1]) ** 2) + 1e-9
    inside_mm = (1 - radius) * radius / gradient
    return np.clip(0.5 + inside_mm / (edge_mm or max(pixel_mm)), 0, 1).astype(np.float32)


def body_phantom(size: int = 512, pixel_mm: float = 0.7) -> np.ndarray:
    """A noise-free abdomen of 330 x 240 mm, as `(size, size)` float32 HU."""
    hu = np.full((size, size), AIR_HU, np.float32)
    for right, down, wide, tall, turn, value in _ABDOMEN:
        inside = ellipse((size, size), (pixel_mm, pixel_mm), (right, down), (wide, tall), turn)
        hu += inside * (value - hu)
    return hu
