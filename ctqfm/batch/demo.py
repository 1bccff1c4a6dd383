"""The whole path on a generated phantom."""

from pathlib import Path

import torch

from ctqfm.batch.derive import derive
from ctqfm.batch.destinations import existing, other_result
from ctqfm.batch.steps import denoise_step, simulate_step
from ctqfm.defaults import DEFAULT_WINDOW
from ctqfm.io.generated import generated_slice
from ctqfm.io.reading import DicomImage
from ctqfm.io.writing import write_dataset
from ctqfm.quality import Scores, Window, evaluate
from ctqfm.quality.picture import save_panels
from ctqfm.simulation import LowDose, body_phantom

PICTURE = "demo.png"
_PIXEL_MM = 0.7
_PHOTONS = 2e5


def run_demo(
    folder: Path, *, seed: int = 0, device: torch.device | str = "cpu", overwrite: bool = False
) -> dict[str, Scores]:
    """Write the phantom, its noisy scan and the denoised scan, with a picture of all three."""
    paths = [folder / f"{name}.dcm" for name in ("phantom", "low_dose", "denoised")]
    phantom = generated_slice(body_phantom(512, _PIXEL_MM), _PIXEL_MM, "PHANTOM")
    is_rerun = existing(paths[0], "SOPInstanceUID") == phantom.SOPInstanceUID
    for path in [] if overwrite or is_rerun else (*paths, folder / PICTURE):
        if path.exists():
            raise other_result(path)
    steps = (
        simulate_step(LowDose(photons=_PHOTONS), seed=seed, device=device),
        denoise_step(device=device),
    )
    write_dataset(phantom, paths[0])
    for step, source, output in zip(steps, paths, paths[1:], strict=False):
        derive(step, source, output, overwrite=overwrite).found.require_all()
    clean, noisy, denoised = (DicomImage(path).frame(0).hu for path in paths)
    scores = {"low dose": evaluate(clean, noisy), "denoised": evaluate(clean, denoised)}
    captions = ["phantom", *(f"{name}, {score.psnr_db:.1f} dB" for name, score in scores.items())]
    panels = dict(zip(captions, (clean, noisy, denoised), strict=True))
    save_panels(panels, Window.named(DEFAULT_WINDOW), folder / PICTURE)
    return scores
