"""β-Flow's defaults against TV at its best weight, on scans that our own projector did not make.

python benchmarks/measured.py sparse|arcs|patients [FOLDER for the images]
"""

import sys
from pathlib import Path

import numpy as np
from common import data, table
from scanned import patient_problems
from scipy.io import loadmat
from skimage.filters import threshold_otsu

from ctqfm import Method, Projector, reconstruct_ct
from ctqfm.formats.sinograms import read_sinogram
from ctqfm.physics import to_attenuation

CURVED = Path(__file__).parents[1] / "configs/geometry-curved.yaml"
SCANS = {
    "Tooth": ("tooth.h5", None),
    "HTC 2022": ("htc2022/htc2022_03a_full.mat", None),
    "XCIST": ("xcist/sinogram.npy", CURVED),
}
ARCS = {"01a": (90, 0.99), "04a": (60, 0.98), "07a": (30, 0.81)}  # and the winner's mean score


def best_tv(score, weight):
    """From `weight`, by factors of 3 for as long as `score(method)` rises."""
    scores = {weight: score(Method("tv", weight=weight))}
    for factor in (3, 1 / 3):
        while (best := max(scores, key=scores.get)) and (next_ := best * factor) not in scores:
            scores[next_] = score(Method("tv", weight=next_))
            if scores[next_] < scores[best] + 1e-3:
                break
        if max(scores, key=scores.get) != weight:
            break
    best = max(scores, key=scores.get)
    return scores[best], best


def solved(name, sinogram, projector, method):
    image = to_attenuation(reconstruct_ct(sinogram, projector, method).mean)
    if len(sys.argv) > 2:
        np.save(Path(sys.argv[2], f"{name} {method.name} {method.weight or 0:.3g}.npy"), image)
    return image


def sparse_row(name, views):
    """PSNR against FBP of all the views, whose 99.9th percentile is the peak."""
    sinogram, projector = read_sinogram(data("ct/measured") / SCANS[name][0], SCANS[name][1])
    full = solved(name, sinogram, projector, Method("fbp"))
    geometry, taken = projector.geometry.sparse(views)

    def psnr(method):
        image = solved(
            f"{name} {views}", sinogram[taken], projector.with_geometry(geometry), method
        )
        return 10 * np.log10(np.quantile(full, 0.999) ** 2 / np.mean((image - full) ** 2))

    (tv, weight), ours = best_tv(psnr, 3), psnr(Method())
    return [name, views, *decibels(psnr(Method("fbp")), tv, ours, ours - tv), f"{weight:.2g}"]


def arc_row(name):
    """The Matthews correlation after Otsu's threshold, on the organisers' grid."""
    folder = data("ct/measured/htc2022")
    sinogram, own = read_sinogram(folder / f"htc2022_{name}_limited.mat")
    projector = Projector(own.geometry, (512, 512), own.pixel_mm)
    truth = loadmat(folder / f"htc2022_{name}_recon_fbp_seg.mat")["reconFullFbpSeg"]

    def matthews(method):
        image = solved(name, sinogram, projector, method).clip(0)
        return np.corrcoef((image > threshold_otsu(image)).ravel(), truth.ravel())[0, 1]

    (tv, weight), (arc, winner) = best_tv(matthews, 9), ARCS[name]
    scores = (f"{each:.3f}" for each in (matthews(Method("fbp")), tv, matthews(Method())))
    return [f"{arc}°", *scores, winner, f"{weight:.2g}"]


def patient_row(views):
    problems = patient_problems("scoring", views)

    def psnr(method):
        return np.mean([each.score(each.solve(method).mean)[0] for each in problems])

    (tv, weight), ours = best_tv(psnr, 1 if views < 30 else 3), psnr(Method())
    return [views, *decibels(psnr(Method("fbp")), tv, ours, ours - tv), f"{weight:.2g}"]


def decibels(*values):
    return [f"{value:.2f}" for value in values]


def main(part):
    scores = ["FBP", "TV", "β-Flow"]
    if part == "sparse":
        rows = [sparse_row(name, views) for name in SCANS for views in (30, 60)]
        table(["Scan", "Views", *scores, "Gain, dB", "TV's weight"], rows)
    elif part == "arcs":
        table(["Arc", *scores, "Winning network", "TV's weight"], [*map(arc_row, ARCS)])
    else:
        table(["Views", *scores, "Gain, dB", "TV's weight"], [*map(patient_row, (18, 60))])


if __name__ == "__main__":
    main(sys.argv[1])
