"""The whole path on a generated phantom."""

from pathlib import Path

from ctqfm.defaults import DEFAULT_WINDOW
from ctqfm.engine.pipeline import Pipeline, Stage
from ctqfm.errors import OtherResult
from ctqfm.formats.dicom.generated import generated_slice
from ctqfm.formats.dicom.writing import write_dataset
from ctqfm.formats.search import find_sources
from ctqfm.jobs.running import run_pipeline
from ctqfm.quality import Scores, Window, evaluate
from ctqfm.quality.picture import save_panels
from ctqfm.simulation import body_phantom
from ctqfm.steps.denoising import Denoise
from ctqfm.steps.simulating import Simulate
from ctqfm.steps.step import Step

PICTURE = "demo.png"
_PIXEL_MM = 0.7
_PHOTONS = 2e5


def run_demo(
    folder: Path, *, seed: int = 0, device: str | None = None, overwrite: bool = False
) -> dict[str, Scores]:
    """Write the phantom, its noisy scan and the denoised scan, with a picture of all three."""
    paths = [folder / f"{name}.dcm" for name in ("phantom", "low_dose", "denoised")]
    phantom = generated_slice(body_phantom(512, _PIXEL_MM), _PIXEL_MM, "PHANTOM")
    present = find_sources(paths[0]).sources if paths[0].is_file() else []
    is_rerun = any(getattr(each, "instance_uid", "") == phantom.SOPInstanceUID for each in present)
    for path in [] if overwrite or is_rerun else (*paths, folder / PICTURE):
        if path.exists():
            raise OtherResult(path)
    write_dataset(phantom, paths[0])
    steps: tuple[Step, ...] = (Simulate(photons=_PHOTONS), Denoise())
    for step, source, output in zip(steps, paths, paths[1:], strict=False):
        pipeline = Pipeline((Stage(step),), seed=seed)
        run_pipeline(
            pipeline, source, output, device=device, overwrite=overwrite
        ).found.require_all()
    files = (find_sources(path).sources[0] for path in paths)
    clean, noisy, denoised = (file.format.open(file).slice(0).values.numpy() for file in files)
    scores = {"low dose": evaluate(clean, noisy), "denoised": evaluate(clean, denoised)}
    captions = ["phantom", *(f"{name}, {score.psnr_db:.1f} dB" for name, score in scores.items())]
    panels = dict(zip(captions, (clean, noisy, denoised), strict=True))
    save_panels(panels, Window.named(DEFAULT_WINDOW), folder / PICTURE)
    return scores
