"""The slices to reconstruct. Settings are chosen on `tuning` and scored on `scoring`."""

import zlib
from dataclasses import dataclass

import numpy as np
import torch
from common import data, frames
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from ctqfm import Geometry, evaluate, reconstruct_ct, reconstruct_mri
from ctqfm.filters import resize
from ctqfm.formats import MR_IMAGES
from ctqfm.formats.search import find_sources
from ctqfm.physics.masks import sampling_mask
from ctqfm.physics.mri import to_kspace
from ctqfm.series import as_slice
from ctqfm.simulation.acquisition import ROUTINE_PHOTONS, line_integrals, noisy_sinogram
from ctqfm.workers import in_parallel

CT_SUBJECTS = {
    "tuning": ("A002304", "C3L-00189", "CRLM-CT-1004"),
    "scoring": ("A027284", "HCC-015", "RIDER-Pilot-0117"),
}
MR_SUBJECTS = {
    "tuning": ("SCD0000501", "brain_patient04"),
    "scoring": ("TCGA-BC-4073", "brain_patient19"),
}


@dataclass
class CtProblem:
    truth: np.ndarray
    sinogram: np.ndarray
    projector: object

    def solve(self, method):
        return reconstruct_ct(self.sinogram, self.projector, method, photons=ROUTINE_PHOTONS)

    def score(self, image):
        scores = evaluate(self.truth, image, "wide")
        return scores.psnr_db, scores.ssim

    @property
    def body(self):
        return self.truth > -900


@dataclass
class MrProblem:
    truth: np.ndarray
    kspace: np.ndarray
    mask: np.ndarray
    noise_sigma: float | None = 0

    def solve(self, method):
        return reconstruct_mri(self.kspace, self.mask, method, noise_sigma=self.noise_sigma)

    def score(self, image):
        """On magnitudes, with the slice's maximum as the peak."""
        pair, peak = (self.truth, np.abs(image)), self.truth.max()
        return peak_signal_noise_ratio(*pair, data_range=peak), structural_similarity(
            *pair, data_range=peak
        )

    @property
    def body(self):
        return self.truth > 0.1 * np.percentile(self.truth, 99)


def spread_over(items, count):
    return [items[int((index + 0.5) * len(items) / count)] for index in range(count)]


def ct_problems(part, views, size=512, each=1):
    """`each` slices a subject, scanned by the default fan beam at routine dose."""
    problems = []
    for subject in CT_SUBJECTS[part]:
        for _, frame in spread_over(frames(data("ct/val") / subject), each):
            whole = as_slice(frame.hu, frame.pixel_mm, frame.padding)
            hu = resize(whole.hu, (size, size), "area")
            image = as_slice(hu, frame.pixel_mm[0] * 512 / size, torch.zeros_like(hu))
            integrals, projector = line_integrals(
                image, Geometry(views=views, columns=736 * size // 512)
            )
            rng = np.random.default_rng(zlib.crc32(frame.stored))
            problems.append(
                CtProblem(
                    hu.numpy(), noisy_sinogram(integrals, ROUTINE_PHOTONS, rng).numpy(), projector
                )
            )
    return problems


def mr_problems(part, acceleration, each=1, with_phase=False):
    """`each` slices a file, on one coil under a random Cartesian mask."""
    problems = []
    for path in sorted(data("mr/val").iterdir()):
        if path.name.startswith(MR_SUBJECTS[part]):
            (source,) = find_sources(path, MR_IMAGES).sources
            for image in spread_over([one.values for one in source.format.open(source)], each):
                y, x = torch.meshgrid(
                    *(torch.linspace(-1, 1, n) for n in image.shape), indexing="ij"
                )
                phase = with_phase * (3 * x + 2 * y**2 + torch.sin(4 * x * y))
                mask = sampling_mask(image.shape, acceleration, seed=len(problems))
                problems.append(
                    MrProblem(image.numpy(), to_kspace(image * torch.exp(1j * phase)).numpy(), mask)
                )
    return problems


def scores(problems, method):
    """The mean PSNR and SSIM of a `Method`, or of a function from a problem to its image."""

    def one(problem):
        return problem.score(method(problem) if callable(method) else problem.solve(method).mean)

    return np.mean(list(in_parallel(one, problems)), axis=0)


def cell(result):
    return f"{result[0]:.2f} / {result[1]:.3f}"
