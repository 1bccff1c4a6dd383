"""The noise estimate on iterative reconstructions, at any size and under masks; and specks."""

import numpy as np
from common import data, frames, run_of, table
from measures import coloured_noise
from scipy.ndimage import gaussian_filter, label, maximum_filter, minimum_filter, uniform_filter

from ctqfm import denoise, estimate_noise, reduce_dose
from ctqfm.quality import soft_tissue

# A scan, the slices to measure, and how many slices apart their noise is independent.
SCANS = {
    "KiTS, Siemens I30f": ("ct/runs/train/KiTS-00000/01", (4, 10, 16), 3),
    "Another, I30f": ("ct/runs/train/KiTS-00001/02", (4, 10, 16), 3),
    "ACR phantom, Siemens Br38f": ("ct/acr-phantom", (34, 36, 38), 2),
    "Head phantom, Philips UB": ("ct/runs/val/HeadPhantom-Philips/01", (0, 1, 2), 2),
}


def iterative():
    """The truth is the difference of two slices over the root of 2, where both are flat."""
    for name, (part, places, apart) in SCANS.items():
        (hu, pixel_mm, _), truths, estimates = run_of(part), [], []
        for index in places:
            smooth = gaussian_filter(hu[index] + hu[index + apart], 2 / pixel_mm) / 2
            span = maximum_filter(smooth, 11) - minimum_filter(smooth, 11)
            tissue = minimum_filter((smooth > -150) & (smooth < 200), 11)
            flat = tissue & (span <= np.percentile(span[tissue], 30))
            difference = hu[index] - hu[index + apart]
            truths.append((difference - uniform_filter(difference, 21))[flat].std() / 2**0.5)
            map_hu = estimate_noise(hu[index], pixel_mm).map_hu.numpy()
            estimates.append(np.sqrt(np.square(map_hu[flat]).mean()))
        yield [name, f"{np.mean(truths):.1f}", f"{np.mean(estimates) / np.mean(truths):.2f}"]


def relabelled():
    """The gain in dB inside a disk of a tenth of the slice, for 40 HU of added noise."""
    gains, rng = {}, np.random.default_rng(0)
    inside = np.hypot(*np.ogrid[-255.5:256, -215.5:296]) < 512 * (0.1 / np.pi) ** 0.5
    for _, frame in frames(data("ct/val"))[4::12]:
        routine, pixel_mm = frame.hu.clip(-1024), frame.pixel_mm[0]
        low = np.rint(routine + 40 * coloured_noise((1, 512, 512), pixel_mm, 1.0, 0, rng)[0])
        results = {
            "As it is": denoise(low, pixel_mm),
            **{f"{mm} mm": denoise(low, mm) for mm in (0.05, 0.1, 0.2, 0.4, 1.2, 2)},
            "Masked with 0": denoise(low * inside, pixel_mm),
            "Masked with -1000": denoise(np.where(inside, low, -1000), pixel_mm),
        }
        for name, result in results.items():
            before, after = (np.square(hu - routine)[inside].mean() for hu in (low, result))
            gains.setdefault(name, []).append(10 * np.log10(before / after))
    table(["", *gains], [["Gain, dB", *(f"{np.mean(each):.2f}" for each in gains.values())]])


def specks(height_hu=130):
    """Peaks above the smooth anatomy in flat soft tissue of the chest, at 5% dose."""
    counts = {"Full dose": [], "5% dose": [], "5% dose, denoised": []}
    for folder in ("RIDER-Pilot-0117", "A027284"):
        frame = frames(data("ct/val") / folder)[1][1]
        smooth = gaussian_filter(frame.hu, 2)
        flat = soft_tissue(frame.hu) & (maximum_filter(smooth, 9) - minimum_filter(smooth, 9) < 40)
        for seed in range(10):
            low = reduce_dose(frame.hu, frame.pixel_mm, 0.05, seed=seed)
            for each, hu in zip(
                counts.values(), (frame.hu, low, denoise(low, frame.pixel_mm)), strict=True
            ):
                each.append(label(flat & (hu - smooth > height_hu))[1])
    row = [f"{np.mean(each):.1f}" for each in counts.values()]
    table(["", *counts], [[f"Peaks over {height_hu} HU in a slice", *row]])


if __name__ == "__main__":
    table(["Scan", "Noise, HU", "Estimate over it"], list(iterative()))
    relabelled()
    specks()
