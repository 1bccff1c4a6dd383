"""The step of `denoise --noise gaussian` and `--noise poisson`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ctqfm.flow import denoise_photo, load_model
from ctqfm.flow.photos import check_photo_settings
from ctqfm.io.files import File, has_suffix
from ctqfm.io.photos import PHOTO_SUFFIXES, read_photo
from ctqfm.slices import as_tensor
from ctqfm.steps.denoising import Denoise
from ctqfm.steps.step import Conversion, Step, Views, require_suffix
from ctqfm.workers import MAX_WORKERS, in_parallel

_VALUES_IN_FLIGHT = 2**26


@dataclass(frozen=True, kw_only=True)
class DenoisePhotos(Denoise):
    noise: str
    strength: float = 1.0

    def build(self, seed: int, device: torch.device) -> Step:
        check_photo_settings(self.noise, self.strength, self.sigma, self.schedule)
        model = load_model(self.model, "qfm-photo")

        def denoised(image: np.ndarray) -> np.ndarray:
            result = denoise_photo(
                as_tensor(image).to(device),
                self.noise,
                strength=self.strength,
                sigma=self.sigma,
                schedule=self.schedule,
                model=model,
            )
            return result.cpu().numpy()

        def write(file: File, targets: Sequence[Path]) -> None:
            is_png = has_suffix(file.name, PHOTO_SUFFIXES[:1])
            require_suffix(targets[0], PHOTO_SUFFIXES[:1] if is_png else PHOTO_SUFFIXES[1:])
            photo = read_photo(file.path)
            workers = min(_VALUES_IN_FLIGHT // photo.images[0].size, MAX_WORKERS) or 1
            photo.write(in_parallel(denoised, photo.images, workers), targets[0])

        return Step(
            derivations=(self.derivation(f"QFM for {self.noise} noise", model.digest, ""),),
            suffix="denoised",
            conversion=Conversion(write, PHOTO_SUFFIXES, view=_view),
            modality=None,
            model=model.digest,
        )


def _view(source: Path, result: Path) -> Views:
    before, after = read_photo(source).images, read_photo(result).images
    return len(after), lambda index: (before[index].mean(-1), after[index].mean(-1))
