"""An observer that must search a patient's scan for lesions, and so can make false marks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ctqfm.defaults import QA_TRIALS
from ctqfm.devices import plain_torch
from ctqfm.errors import InputError, naming, require_between
from ctqfm.flow.custom import Custom, Denoiser, one_size
from ctqfm.quality.floors import unchanged
from ctqfm.quality.intervals import Interval
from ctqfm.quality.lesions import Lesion
from ctqfm.quality.reader import Reader
from ctqfm.seeds import Seed, generator
from ctqfm.series import as_series
from ctqfm.slices import Array, PixelSize, as_tensor

INPUT = "Noisy input"
_KINDS = (Lesion(6, -1), Lesion(2, 1))  # a faint lesion and a calcification
# Over the spread of its responses to the noisy input. With none, dimming lesions and noise alike
# would cost nothing. Much more would score contrast alone.
_INTERNAL_NOISE = 1 / 3


@dataclass(frozen=True)
class Findings:
    """For one denoiser and one kind of lesion. The intervals are over the trials.

    Attributes:
        found: the mean share of lesions that are marked before each false mark.
        gain: `found` less the noisy input's, trial by trial.
        lesions: how many were inserted.
    """

    found: Interval
    gain: Interval
    lesions: int


@plain_torch()
def search_lesions(
    hu: Array,
    pixel_mm: PixelSize,
    spacing_mm: float,
    denoisers: Mapping[str, Denoiser],
    *,
    lesions: Sequence[Lesion] | None = None,
    noise: Callable[[np.random.Generator], Array] | None = None,
    trials: int = QA_TRIALS,
    seed: Seed = 0,
) -> dict[Lesion, dict[str, Findings]]:
    """Score each denoiser, and the noisy input, on the same lesions in the same noise.

    Each trial puts spheres at new places in the soft tissue of `(slices, rows, columns)`, before
    denoising. The observer marks the peaks of a 3-D matched filter, strongest first.

    Args:
        lesions: by default a dark one of 6 mm and a bright one of 2 mm, each at the contrast at
            which about half are found in the noisy input.
        noise: draws the HU to add in a trial. Without it, the scan's own noise is all there is.
    """
    require_between("spacing_mm", spacing_mm, 0.05, 20)
    require_between("trials", trials, 2, 10_000)
    series = as_series(hu, pixel_mm)[0]
    if hu.ndim != 3:
        raise InputError(f"this takes (slices, rows, columns), not {tuple(hu.shape)}")
    anatomy, size = torch.stack([image.hu for image in series]), one_size(series[0].pixel_mm)
    rng, everyone = generator(seed), {}
    for name, denoiser in {INPUT: unchanged, **denoisers}.items():
        with naming(name):
            everyone[name] = Custom.of(denoiser)
    reader = Reader(anatomy.cpu().numpy(), np.array([spacing_mm, size, size]))

    def scan() -> torch.Tensor:
        return anatomy + (as_tensor(noise(rng)).to(anatomy.device) if noise else 0)

    plain, kinds = scan(), list(lesions or _KINDS)
    spreads = [reader.spread(kind, plain) for kind in kinds]
    for kind, spread in zip(kinds, spreads, strict=True) if noise else ():
        reader.pass_over(kind, anatomy, spread)
    kinds = kinds if lesions else [reader.at_threshold(kind, plain) for kind in kinds]
    found, counts = np.empty((len(kinds), len(everyone), trials)), [0] * len(kinds)
    for trial in range(trials):
        centres, noisy, reading = reader.places(len(kinds), rng), scan(), rng.integers(2**62)
        for index, centre in enumerate(centres):
            box, added = kinds[index % len(kinds)].drawn(centre, hu.shape, reader.voxel_mm)
            noisy[box] += noisy.new_tensor(added)
            counts[index % len(kinds)] += 1
        for column, (name, denoiser) in enumerate(everyone.items()):
            with naming(name):
                result = denoiser(noisy, size)
            for row, kind in enumerate(kinds):
                own, jitter = centres[row :: len(kinds)], _INTERNAL_NOISE * spreads[row]
                found[row, column, trial] = reader.share_found(
                    kind, result, own, centres, jitter, np.random.default_rng(reading)
                )
    return {
        kind: {
            name: Findings(Interval.of_mean(shares), Interval.of_mean(shares - rows[0]), count)
            for name, shares in zip(everyone, rows, strict=True)
        }
        for kind, rows, count in zip(kinds, found, counts, strict=True)
    }


def search_table(results: Mapping[Lesion, Mapping[str, Findings]]) -> list[list[str]]:
    """A row for each denoiser, under a heading."""
    heading, rows = [""], {name: [name] for name in next(iter(results.values()))}
    for lesion, findings in results.items():
        heading += [f"{lesion}: found of {findings[INPUT].lesions}", "Gain, points"]
        for name, each in findings.items():
            gain = "" if name == INPUT else f"{each.gain:+z.1%}".replace("%", "")
            rows[name] += [f"{each.found:z.0%}", gain]
    return [heading, *rows.values()]
