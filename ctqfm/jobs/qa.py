"""`ctqfm qa` on a user's own scans: phantoms to measure, and patients to search."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.defaults import DEFAULT_STRENGTH
from ctqfm.errors import InputError, NotApplicable, naming
from ctqfm.flow import Model, denoise
from ctqfm.flow.custom import Custom, one_size
from ctqfm.formats.scans import Scan, find_series, read_scan
from ctqfm.quality import floors
from ctqfm.quality.lesions import Lesion, host_tissue
from ctqfm.quality.phantom import Regions, measure_phantom
from ctqfm.quality.phantom_output import Column
from ctqfm.quality.search import Findings, search_lesions
from ctqfm.quality.texture import detrended
from ctqfm.simulation import reduce_dose

# Two series are of one scan if their means over blocks differ by less. Noise and kernels leave a
# few HU, and a phantom that was moved by a pixel tens.
_SAME_SCAN_HU, _BLOCK = 6.0, 16


@dataclass(frozen=True)
class Contenders:
    """The denoisers to measure: the model at each strength, the user's, and perhaps the floors."""

    model: Model
    strengths: Sequence[float]
    customs: dict[str, Custom]
    with_floors: bool
    device: torch.device

    def for_scan(
        self, scan: Scan, noise_after: Callable[[floors.Floor], float]
    ) -> dict[str, floors.Floor]:
        """The blur leaves as much noise as the first of them, as `noise_after` measures it."""
        ours = partial(denoise, spacing_mm=scan.spacing_mm, model=self.model)
        chosen: dict[str, floors.Floor] = {
            f"strength {each:g}": partial(ours, strength=each) for each in self.strengths
        }
        chosen |= {name: custom.in_parts for name, custom in self.customs.items()}
        if self.with_floors:
            noise_hu = noise_after(next(iter(chosen.values())))
            chosen[floors.BLUR] = floors.equal_blur(noise_hu, noise_after)
            if len(scan.hu) > 1:
                chosen[floors.SLAB] = floors.slab()
            strength = self.strengths[0] if self.strengths else DEFAULT_STRENGTH
            chosen[floors.ERASER] = floors.eraser(self.model, strength)
        return chosen


def measure_phantoms(
    paths: Sequence[Path], contenders: Contenders, skipped: dict[Path, str]
) -> Iterator[Column]:
    """Each series, and then each denoiser's result for it.

    Where a folder holds several series, those that are no phantom are put in `skipped`.
    """
    known: list[tuple[Tensor, tuple[float, float], Regions]] = []
    for path in paths:
        before, series = len(known), find_series(path)
        for name, files in series.items():
            try:
                with naming(name):
                    scan = read_scan(files)
                    coarse = F.avg_pool2d(scan.hu, min(_BLOCK, *scan.hu.shape[1:]))
                    same = (r for c, mm, r in known if mm == scan.pixel_mm and _alike(c, coarse))
                    measures = measure_phantom(scan.hu, scan.pixel_mm, next(same, None))
            except InputError as error:
                if len(series) == 1 or not isinstance(error.__cause__, NotApplicable):
                    raise
                skipped[Path(name)] = str(error.__cause__)
                continue
            regions = measures.regions
            known.append((coarse, scan.pixel_mm, regions))
            yield Column(len(known), name, None, measures, _shown(scan.hu, regions))
            for label, hu in _denoised(scan, regions, contenders):
                after = measure_phantom(hu, scan.pixel_mm, regions)
                yield Column(len(known), name, label, after, _shown(hu, regions))
        if len(known) == before:
            raise InputError(f"{path}: none of its {len(series)} series is of a phantom")


def _alike(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and float((first - second).std()) < _SAME_SCAN_HU


def _denoised(scan: Scan, regions: Regions, contenders: Contenders) -> Iterator[tuple[str, Tensor]]:
    hu, size = scan.hu.to(contenders.device), one_size(scan.pixel_mm)
    first, last = max(regions.noise_slices[0] - 3, 0), regions.noise_slices[-1] + 4
    squares = [each._replace(plane=each.plane - first) for each in regions.squares]

    def noise_after(denoiser: floors.Floor) -> float:
        result = denoiser(hu[first:last], size).cpu().numpy()
        return float(detrended(np.stack([each.of(result) for each in squares])).std())

    for label, denoiser in contenders.for_scan(scan, noise_after).items():
        yield label, denoiser(hu, size).cpu()


def _shown(hu: Tensor, regions: Regions) -> dict[int, np.ndarray]:
    lists = [regions.noise_slices, *(rod.slices for rod in regions.rods[-1:])]
    return {(index := each[len(each) // 2]): hu[index].numpy().copy() for each in lists}


def search_scan(
    path: Path, contenders: Contenders, dose: float, trials: int, seed: int
) -> dict[Lesion, dict[str, Findings]]:
    """The searching observer on one series, at a share of its own dose."""
    first, *others = find_series(path).values()
    with naming(path):
        if others:
            raise InputError(f"it holds {len(others) + 1} series; give a folder with one")
        scan = read_scan(first)
        if scan.spacing_mm is None:
            raise InputError("a search needs evenly spaced slices, at most 5.5 mm apart")
        hu, size = scan.hu.to(contenders.device), one_size(scan.pixel_mm)

        def noise(rng: np.random.Generator) -> Tensor:
            return reduce_dose(hu, size, dose, spacing_mm=scan.spacing_mm, seed=rng) - hu

        middle = hu[max(len(hu) // 2 - 3, 0) :][:7]
        tissue = torch.from_numpy(host_tissue(middle.cpu().numpy(), size))

        @cache
        def drawn(draw: int) -> Tensor:
            return reduce_dose(middle, size, min(dose, 0.8), spacing_mm=scan.spacing_mm, seed=draw)

        def noise_after(denoiser: floors.Floor) -> float:
            """The difference of two draws of added noise leaves the anatomy out."""
            one, other = (denoiser(drawn(draw), size).cpu() for draw in (0, 1))
            return float((one - other)[tissue].std()) if tissue.sum() > 1 else 0.0

        denoisers = contenders.for_scan(scan, noise_after)
        added = noise if dose < 1 else None
        return search_lesions(
            hu, size, scan.spacing_mm, denoisers, noise=added, trials=trials, seed=seed
        )
