"""Scans of a few discs from their formula, so that no projector of ours has a part in them."""

import numpy as np

DISCS = [(0, 0, 130, 1), (60, 30, 18, 0.8), (-50, 50, 22, -1), (-20, -70, 15, 0.1)]
"""x, y and radius in mm, and density over water's."""
HALF_TURN = np.arange(60) * 3.0
KEYS = {"beam": "parallel", "column_mm": 5, "image_size": 64, "pixel_mm": 5}


def discs_hu(side=64):
    grid = (np.arange(4 * side) - 2 * side + 0.5) * 5 / 4
    image = sum(d * (np.hypot(grid - x, -grid[:, None] - y) < r) for x, y, r, d in DISCS)
    return image.reshape(side, 4, side, 4).mean((1, 3)) * 1000 - 1000


def scan(degrees=HALF_TURN, columns=80, shift=0.0, fan=None):
    """Columns are 5 mm wide, or 8 mm on a `fan`'s "flat" or "curved" detector."""
    angle = np.radians(degrees)[:, None, None]
    along = np.arange(columns)[:, None] - (columns - 1) / 2 - shift + (np.arange(4) - 1.5) / 4
    tilt = 8 * along / 1086 if fan == "curved" else np.arctan(8 * along / 1086)
    total = 0
    for x, y, radius, density in DISCS:
        across = x * np.cos(angle) + y * np.sin(angle)
        depth = y * np.cos(angle) - x * np.sin(angle) + 595
        miss = across * np.cos(tilt) - depth * np.sin(tilt) if fan else across - 5 * along
        total = total + 0.0192 * density * 2 * np.sqrt(np.maximum(radius**2 - miss**2, 0))
    counts = np.random.default_rng(0).poisson(1e6 * np.exp(-total.mean(-1)))
    return -np.log(counts / 1e6).astype(np.float32)
