"""Held-out photographs in Gaussian and photon noise, beside BM3D (`pip install bm3d`).

`photos.py export FOLDER` writes the training images instead. All are bundled with scikit-image.
"""

import sys
from pathlib import Path

import numpy as np
from common import table
from PIL import Image
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

from ctqfm import denoise_photo, estimate_white_noise
from ctqfm.noise.poisson import fit_photon_noise
from ctqfm.noise.white import estimate_where_flat
from ctqfm.slices import as_tensor

TRAINING = "astronaut brick clock coffee grass gravel hubble_deep_field immunohistochemistry"
TRAINING += " retina rocket text"
HELD_OUT = "camera cell chelsea coins"
SIGMAS, FIXED_SIGMA = (0.02, 0.05, 0.1, 0.2, 0.5, 1.0), 0.2
CROP = 256


def held_out():
    """The middle of each, in [0, 1]. BM3D is too slow for more."""
    images = [getattr(data, name)() / 255 for name in HELD_OUT.split()]
    return [x[(len(x) - CROP) // 2 :, (x.shape[1] - CROP) // 2 :][:CROP, :CROP] for x in images]


def psnr(clean, results):
    scores = [
        peak_signal_noise_ratio(a, b.clip(0, 1).astype(float))
        for a, b in zip(clean, results, strict=True)
    ]
    return f"{np.mean(scores):.2f}"


def main():
    import bm3d

    clean, rng, rows = held_out(), np.random.default_rng(0), []
    for sigma in SIGMAS:
        noisy = [image + rng.normal(0, sigma, image.shape) for image in clean]
        errors = [estimate_white_noise(np.atleast_3d(x).T) / sigma - 1 for x in noisy]
        planes = [as_tensor(np.atleast_3d(x)[..., 0]) for x in noisy]
        flat = [estimate_where_flat(x, x.isnan()) / sigma - 1 for x in planes]
        results = (
            [(bm3d.bm3d_rgb if x.ndim == 3 else bm3d.bm3d)(x, sigma) for x in noisy],
            [denoise_photo(x, sigma=FIXED_SIGMA) for x in noisy],
            [denoise_photo(x) for x in noisy],
            [denoise_photo(x, schedule="paper") for x in noisy],
        )
        cells = [f"{np.mean(each):+.0%} ({max(each, key=abs):+.0%})" for each in (errors, flat)]
        rows.append([sigma, *cells, *(psnr(clean, each) for each in (noisy, *results))])
    heading = ["BM3D, told sigma", f"Fixed at {FIXED_SIGMA}", "Adaptive", "The paper's grid"]
    table(["Sigma", "Estimate's error (worst), all blocks", "Flat blocks", "Input", *heading], rows)
    rows = []
    for peak in (5, 30, 300):
        noisy = [rng.poisson(peak * image) / peak for image in clean]
        fits = [fit_photon_noise(as_tensor(np.atleast_3d(x)[..., 0])) for x in noisy]
        gain = np.median([fit.gain * peak if fit else 0 for fit in fits])
        results = ([denoise_photo(x, kind) for x in noisy] for kind in ("gaussian", "poisson"))
        rows.append([peak, f"{gain:.2f}", *(psnr(clean, each) for each in (noisy, *results))])
    table(["Photons at white", "Fitted over true gain", "Input", "`gaussian`", "`poisson`"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["export"]:
        Path(sys.argv[2]).mkdir(exist_ok=True)
        for name in TRAINING.split():
            Image.fromarray(getattr(data, name)()).save(Path(sys.argv[2]) / f"{name}.png")
    else:
        main()
