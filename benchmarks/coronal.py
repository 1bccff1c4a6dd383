"""Look for banding across slices: python benchmarks/coronal.py PICTURE.png"""

import sys
from pathlib import Path

import numpy as np
from common import run_of, table

from ctqfm import denoise, estimate_noise
from ctqfm.quality import Window, soft_tissue
from ctqfm.quality.picture import save_panels


def main(picture):
    noisy, pixel_mm, spacing_mm = run_of("ct/low-dose-series")
    result = denoise(noisy, pixel_mm, spacing_mm=spacing_mm)
    removed = noisy - result
    panels = {"input": noisy, "denoised": result, "removed": removed + 40}
    rows = np.linspace(170, 350, 5).astype(int)
    views = {
        name: np.vstack([hu[::-1, row].repeat(4, 0) for row in rows]) for name, hu in panels.items()
    }
    save_panels(views, Window.named("aapm"), picture)
    tissue = [soft_tissue(hu) for hu in result]
    along = {
        "Estimate": [estimate_noise(hu, pixel_mm).sigma_hu for hu in noisy],
        "Removed noise, RMS": [hu[mask].std() for hu, mask in zip(removed, tissue, strict=True)],
        "Removed noise, mean": [hu[mask].mean() for hu, mask in zip(removed, tissue, strict=True)],
    }
    table(
        ["HU, by slice", "Lowest", "Highest", "Largest step"],
        [
            [name, *(f"{x:.2f}" for x in (min(v), max(v), np.abs(np.diff(v)).max()))]
            for name, v in along.items()
        ],
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
