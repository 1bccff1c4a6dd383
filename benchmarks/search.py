"""The searching observer on thin and thick runs, with noise that ctqfm's simulator did not make."""

from functools import partial

import numpy as np
from common import run_of, table
from floors import BM3D, arguments, flattened, line_up, with_specks, within
from measures import coloured_noise

from ctqfm.quality.lesions import host_tissue
from ctqfm.quality.search import search_lesions, search_table

# The run, and the HU, cutoff per mm and correlation between slices of the noise that is added.
CASES = {
    "0.8 mm, soft, 50 HU": ("ct/runs/val/RIDER-Pilot-0117/01", 50, 0.8, 0.5),
    "0.8 mm, sharp, 80 HU": ("ct/runs/val/RIDER-Pilot-0117/01", 80, 1.6, 0.5),
    "2.5 mm, soft, 30 HU": ("ct/runs/val/HCC-015/01", 30, 0.8, 0.3),
    "5 mm, soft, 25 HU": ("ct/runs/val/CRLM-CT-1004/01", 25, 0.8, 0.3),
    "0.8 mm, real noise": ("ct/low-dose-series", 0, 0.8, 0.5),
}


def noise(shape, pixel_mm, sigma_hu, cutoff, correlation, rng):
    return sigma_hu * coloured_noise(shape, pixel_mm, cutoff, correlation, rng)


def main():
    given = arguments(__doc__, trials=16, case="")
    for case, (part, *kind) in CASES.items():
        if given.case not in case:
            continue
        hu, pixel_mm, spacing_mm = run_of(part)
        draw = partial(noise, hu.shape, pixel_mm, *kind)
        sample = draw(np.random.default_rng(1))
        known = sample if kind[0] else None
        denoisers = line_up(given, hu + sample, pixel_mm, spacing_mm, known, hu)
        if BM3D in denoisers:
            denoisers[BM3D] = within(host_tissue(hu, pixel_mm).any(0), denoisers[BM3D])
        if not given.alone:
            denoisers["Erases lesions"] = flattened
            denoisers["Draws specks"] = with_specks(kind[0] or 50)
        results = search_lesions(
            hu,
            pixel_mm,
            spacing_mm,
            denoisers,
            noise=draw if kind[0] else None,
            trials=given.trials,
        )
        heading, *rows = search_table(results)
        table([case, *heading[1:]], rows)


if __name__ == "__main__":
    main()
