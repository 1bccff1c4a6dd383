"""Each command, function and transform, by matrix and by number of slices."""

import shutil
import time

import numpy as np
import torch
from common import command, seconds, table
from monai.transforms import LoadImage
from peers import astra_pair, red_cnn
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from timed_inputs import series, slices_at

import ctqfm
from ctqfm import transforms
from ctqfm.physics import to_attenuation
from ctqfm.physics.masks import sampling_mask
from ctqfm.physics.mri import to_kspace

SIDES, COUNTS = (256, 512, 1024), (1, 128, 1280)
CELL_SECONDS = 6


def cases(work, side, device):
    """By name: the peer's name, and a function from a count to the seconds that it takes."""
    scan, mm = slices_at(side)
    projector = ctqfm.Projector(ctqfm.Geometry(views=60), (side, side), mm)
    mask = sampling_mask((side, side), 4)

    def stack(count):
        return torch.from_numpy(scan[np.arange(count) % len(scan)]).to(device)

    def folder(count):
        return series(work / f"{side}-{count}", side, count)

    def call(function, make=stack):
        def timed(count):
            given, start = make(count), time.perf_counter()
            function(given)
            torch.get_device_module(device).synchronize()
            return time.perf_counter() - start

        return timed

    def each(function, change=lambda hu: hu):
        return call(lambda given: [*map(function, given)], lambda n: [*map(change, stack(n))])

    def transform(kind, **options):
        return call(
            kind(pixel_mm=mm, **options), lambda n: stack(n).permute(2, 1, 0)[None].contiguous()
        )

    def kspace(hu):
        return to_kspace((hu + 1000).clamp(min=0))

    def kspace_file(count):
        np.save(work / "kspace.npy", (kspace(stack(count)).cpu().numpy() * mask)[:, None])
        return work / "kspace.npy"

    def process(*words, make=folder, writes=True):
        def timed(count):
            output = ["-o", f"{work / 'out'}/"] if writes else []
            last = [make(count)] if words[0] == "evaluate" else ["--device", device]
            elapsed, _ = command(*words, make(count), *output, *last)
            shutil.rmtree(work / "out", ignore_errors=True)
            return elapsed

        return timed

    (work / "study.yaml").write_text("steps:\n- simulate: {dose: 0.25}\n- denoise\n- evaluate")
    return {
        "`ctqfm denoise`": ("RED-CNN", process("denoise")),
        "`denoise`": ("RED-CNN", call(lambda hu: ctqfm.denoise(hu, mm))),
        "`Denoise`": ("RED-CNN", transform(transforms.Denoise)),
        "`denoise_photo`": ("RED-CNN", each(ctqfm.denoise_photo)),
        "`ctqfm run`, a dose study": ("RED-CNN", process("run", work / "study.yaml")),
        "`ctqfm estimate`": ("RED-CNN", process("estimate", writes=False)),
        "`estimate_noise`": ("RED-CNN", each(lambda hu: ctqfm.estimate_noise(hu, mm))),
        "`EstimateNoise`": ("RED-CNN", transform(transforms.EstimateNoise)),
        "`estimate_white_noise`": ("RED-CNN", each(ctqfm.estimate_white_noise)),
        "`ctqfm simulate --dose`": ("ASTRA", process("simulate", "--dose", 0.25)),
        "`reduce_dose`": ("ASTRA", call(lambda hu: ctqfm.reduce_dose(hu, mm, 0.25))),
        "`SimulateLowDose`": ("ASTRA", transform(transforms.SimulateLowDose, dose=0.25)),
        "`ctqfm simulate --photons`": ("ASTRA", process("simulate", "--photons", 1e4)),
        "`simulate_photons`": ("ASTRA", call(lambda hu: ctqfm.simulate_photons(hu, mm, 1e4))),
        "`ctqfm evaluate`": ("scikit-image", process("evaluate", writes=False)),
        "`evaluate`": ("scikit-image", call(lambda hu: ctqfm.evaluate(hu, hu.flip(-1)))),
        "`LoadCT`": ("`LoadImage`", call(transforms.LoadCT(), folder)),
        "`ctqfm reconstruct ct`": ("ASTRA", process("reconstruct", "ct")),
        "`reconstruct_ct`": (
            "ASTRA",
            each(
                lambda y: ctqfm.reconstruct_ct(y, projector, photons=1e5),
                lambda hu: projector.forward(to_attenuation(hu).clamp(min=0)),
            ),
        ),
        "`ctqfm reconstruct mri`": ("RED-CNN", process("reconstruct", "mri", make=kspace_file)),
        "`reconstruct_mri`": ("RED-CNN", each(lambda y: ctqfm.reconstruct_mri(y, mask), kspace)),
    }


def peers(work, side, device):
    first, second = (slices_at(side)[0][:2].clip(-160, 240) + 160) / 400
    source = series(work / f"{side}-32", side, 32)
    return {
        "RED-CNN": red_cnn(side, device, repeats=1),
        "ASTRA": astra_pair(side, device),
        "scikit-image": seconds(
            lambda: (
                peak_signal_noise_ratio(first, second),
                structural_similarity(first, second, data_range=1),
            )
        ),
        "`LoadImage`": seconds(lambda: LoadImage()(source), 1) / 32,
    }


def ratio(value):
    return f"{value:.{0 if value >= 10 else 1 if value >= 1 else 2}f}x"


def cell(timed, peer):
    """ms a slice and the speed-up at each count. A count that would take long gets a sample."""
    one = timed(1)
    one = min(one, timed(1)) if one < 2 else one
    results, count, elapsed = [f"{1000 * one:.0f} ({ratio(peer / one)})"], 1, one
    for wanted in COUNTS[1:]:
        # A whole process spends its first slice's time on starting.
        each = elapsed / count if count > 1 or one > 3 else max(timed(8) - one, 0.01) / 7
        fitting = [n for n in (8, 32, 128, 512, 1280) if n * each < CELL_SECONDS and n <= wanted]
        if not fitting or fitting[-1] <= count:
            break
        count, elapsed = fitting[-1], timed(fitting[-1])
        sample = f" of {count}" if count < wanted else ""
        results.append(f"{1000 * elapsed / count:.1f} ({ratio(peer * count / elapsed)}){sample}")
    return "; ".join(results)


def main(work, device):
    rows = {}
    for side in SIDES:
        times = peers(work, side, device)
        for name, value in times.items():
            rows.setdefault(f"Peer: {name}", [""]).append(f"{1000 * value:.1f}")
        for name, (peer, timed) in cases(work, side, device).items():
            rows.setdefault(name, [peer]).append(cell(timed, times[peer]))
        for folder in work.glob(f"{side}-*"):
            shutil.rmtree(folder)
    heading = ["ms a slice (speed-up) for 1; 128; 1280", "Peer", *(f"{side}²" for side in SIDES)]
    table(heading, [[name, *cells] for name, cells in rows.items()])
    for words in (["demo", "-o", work / "demo"], ["qa"]):
        print(f"`ctqfm {words[0]}`: {command(*words, '--device', device)[0]:.1f} s.")
