"""The real ACR scan before and after each denoiser, and the simulated phantom at quarter dose."""

from functools import partial

import numpy as np
import torch
from common import run_of, table
from floors import BM3D, OURS, apply, arguments, bm3d_for

from ctqfm import denoise, measure_phantom
from ctqfm.quality import floors
from ctqfm.quality.qa import assess
from ctqfm.quality.texture import detrended


def real(given):
    hu, pixel_mm, spacing_mm = run_of("ct/acr-phantom")
    plain = measure_phantom(hu, pixel_mm)
    regions = plain.regions

    def noise(volume):
        return detrended(np.stack([square.of(volume) for square in regions.squares]))

    def on_measured(denoiser):
        """For one that takes each slice alone."""
        result, used = hu.copy(), sorted({*regions.noise_slices, *regions.rods[0].slices})
        result[used] = apply(denoiser, hu[used], pixel_mm)
        return result

    ours = partial(denoise, spacing_mm=spacing_mm, strength=given.strength, model=given.model)
    results = {"As scanned": hu, OURS: ours(hu, pixel_mm)}
    if not given.alone:
        blur = floors.equal_blur(noise(results[OURS]).std(), lambda f: noise(on_measured(f)).std())
        results[floors.BLUR] = on_measured(blur)
        results[floors.SLAB] = floors.slab()(torch.from_numpy(hu), pixel_mm).numpy()
        results[floors.ERASER] = on_measured(floors.eraser(given.model, given.strength))
    if given.bm3d:
        results[BM3D] = on_measured(bm3d_for(noise(hu)))
    every = [measure_phantom(each, pixel_mm, regions) for each in results.values()]
    rows = [
        ["Noise, HU", *(f"{each.noise_hu:.1f}" for each in every)],
        ["NPS mean frequency, 1/mm", *(f"{each.nps_mean_per_mm:.3f}" for each in every)],
    ]
    for label, name, spec in (
        ("HU", "hu", ".1f"),
        ("TTF 50% in 1/mm", "ttf50_per_mm", ".3f"),
        ("d'", "detectability", ".0f"),
    ):
        for index, insert in enumerate(("air", "polyethylene", "acrylic", "bone")):
            cells = (format(getattr(each.inserts[index], name), spec) for each in every)
            rows.append([f"{label}, {insert}", *cells])
    table(["ACR 464", *results], rows)


def simulated(given):
    rows = []
    for result in assess(
        doses=[0.25], strengths=[given.strength], model=given.model, floors=not given.alone
    ):
        old, new = result.noisy, result.denoised
        kept = [
            new.transfer[hu].half_per_mm / each.half_per_mm for hu, each in old.transfer.items()
        ]
        shares = (new.noise_hu / old.noise_hu, new.mean_per_mm / old.mean_per_mm, *kept)
        rows.append(
            [
                f"{result.denoiser or OURS}, {result.kernel}",
                *(f"{1 - share:z.0%}" for share in shares),
                f"{max(map(abs, new.bias_hu.values())):.1f}",
                f"{min(each[0] for each in result.detectability_ratio.values()):.2f}",
            ]
        )
    losses = [f"TTF loss, {hu:g} HU" for hu in old.transfer]
    heading = [
        "Noise removed",
        "Mean frequency's fall",
        *losses,
        "Worst bias, HU",
        "Least d' ratio",
    ]
    table(["Simulated, quarter dose", *heading], rows)


if __name__ == "__main__":
    options = arguments(__doc__, part="")
    for part in (real, simulated):
        if options.part in part.__name__:
            part(options)
