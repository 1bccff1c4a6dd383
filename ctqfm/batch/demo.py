"""The whole path on a generated phantom."""

from pathlib import Path

from ctqfm.batch.engine import run_pipeline
from ctqfm.batch.pipeline import Pipeline, Stage
from ctqfm.defaults import DEFAULT_WINDOW
from ctqfm.errors import OtherResult
from ctqfm.io.generated import generated_slice
from ctqfm.io.images import read_mark
from ctqfm.io.reading import DicomImage
from ctqfm.io.writing import write_dataset
from ctqfm.quality import Scores, Window, evaluate
from ctqfm.quality.picture import save_panels
from ctqfm.simulation import body_phantom
from ctqfm.steps.denoising import Denoise
from ctqfm.steps.simulating import Simulate
from ctqfm.steps.step import Recipe

PICTURE = "demo.png"
_PIXEL_MM = 0.7
_PHOTONS = 2e5


def run_demo(
    folder: Path, *, seed: int = 0, device: str | None = None, overwrite: bool = False
) -> dict[str, Scores]:
    """Write the phantom, its noisy scan and the denoised scan, with a picture of all three."""
    paths = [folder / f"{name}.dcm" for name in ("phantom", "low_dose", "denoised")]
    phantom = generated_slice(body_phantom(512, _PIXEL_MM), _PIXEL_MM, "PHANTOM")
    mark = read_mark(paths[0])
    is_rerun = mark is not None and mark.source == phantom.SOPInstanceUID
    for path in [] if overwrite or is_rerun else (*paths, folder / PICTURE):
        if path.exists():
            raise OtherResult(path)
    write_dataset(phantom, paths[0])
    recipes: tuple[Recipe, ...] = (Simulate(photons=_PHOTONS), Denoise())
    for recipe, source, output in zip(recipes, paths, paths[1:], strict=False):
        pipeline = Pipeline((Stage(recipe),), seed=seed)
        run_pipeline(
            pipeline, source, output, device=device, overwrite=overwrite
        ).found.require_all()
    clean, noisy, denoised = (DicomImage(path).frame(0).hu for path in paths)
    scores = {"low dose": evaluate(clean, noisy), "denoised": evaluate(clean, denoised)}
    captions = ["phantom", *(f"{name}, {score.psnr_db:.1f} dB" for name, score in scores.items())]
    panels = dict(zip(captions, (clean, noisy, denoised), strict=True))
    save_panels(panels, Window.named(DEFAULT_WINDOW), folder / PICTURE)
    return scores
