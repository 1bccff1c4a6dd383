"""The simulated phantom's measures as a table, as JSON, and as a page with their curves."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ctqfm.quality.page import element, table, write_page
from ctqfm.quality.plots import figures, picture, plot
from ctqfm.quality.qa import Assessment, Measures

FORMAT_VERSION = 1


def qa_table(results: Sequence[Assessment]) -> list[list[str]]:
    """A row for each measure and a column for each result, under a heading."""
    columns = [_column(result) for result in results]
    return [[name, *(column[name] for column in columns)] for name in columns[0]]


def _column(result: Assessment) -> dict[str, str]:
    old, new = result.noisy, result.denoised

    def change(before: float, after: float, digits: int) -> str:
        return f"{before:.{digits}f} > {after:.{digits}f} ({after / before - 1:+.0%})"

    method = result.denoiser or f"{result.strength:g}"
    return {
        "Kernel, dose, strength": f"{result.kernel}, {100 * result.dose:g}%, {method}",
        "Noise, HU": change(old.noise_hu, new.noise_hu, 1),
        "NPS mean frequency, 1/mm": change(old.mean_per_mm, new.mean_per_mm, 2),
        **{
            f"Bias {f'at {hu:g} HU' if hu else 'in water'}, HU": f"{bias:+.1f}"
            for hu, bias in new.bias_hu.items()
        },
        **{
            f"TTF 50% at {hu:g} HU, 1/mm": change(old.transfer[hu].half_per_mm, each.half_per_mm, 2)
            for hu, each in new.transfer.items()
        },
        **{
            f"d' at {mm:g} mm{name}": "{:.3f} ({:.2f}-{:.2f})".format(*values[mm])
            for mm in new.detectability
            for name, values in (
                ("", new.detectability),
                (", over noisy", result.detectability_ratio),
            )
        },
    }


def qa_json(results: Sequence[Assessment], model_hash: str | None) -> dict[str, Any]:
    content = {
        "format": FORMAT_VERSION,
        "model": model_hash,
        "results": [
            {
                "kernel": result.kernel,
                "dose": result.dose,
                "strength": result.strength,
                **({"denoiser": result.denoiser} if result.denoiser else {}),
                "noisy": _measures(result.noisy),
                "denoised": _measures(result.denoised),
                "detectability_ratio": _intervals(result.detectability_ratio),
            }
            for result in results
        ],
    }
    return finite_json(content)


def finite_json(content: Any) -> Any:
    """With None for what could not be measured, since JSON has no NaN."""
    if isinstance(content, dict):
        return {key: finite_json(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [finite_json(value) for value in content]
    return None if isinstance(content, float) and not math.isfinite(content) else content


def _measures(measures: Measures) -> dict[str, Any]:
    spectrum = measures.spectrum
    return {
        "noise_hu": measures.noise_hu,
        "nps": {"per_mm": spectrum.per_mm.tolist(), "hu2_mm2": spectrum.power.tolist()},
        "nps_mean_per_mm": measures.mean_per_mm,
        "bias": [{"contrast_hu": hu, "bias_hu": bias} for hu, bias in measures.bias_hu.items()],
        "ttf": [
            {
                "contrast_hu": hu,
                "half_per_mm": each.half_per_mm,
                "per_mm": each.per_mm[::4].tolist(),
                "share": each.share[::4].tolist(),
            }
            for hu, each in measures.transfer.items()
        ],
        "detectability": _intervals(measures.detectability),
    }


def _intervals(by_size: dict[float, tuple[float, float, float]]) -> list[dict[str, float]]:
    keys = ("diameter_mm", "value", "low", "high")
    return [dict(zip(keys, (mm, *values), strict=True)) for mm, values in by_size.items()]


def write_qa_page(results: Sequence[Assessment], model_hash: str | None, path: Path) -> None:
    model = f"Model {model_hash[:16]}. " if model_hash else ""
    body = [element("p", f"{model}Noisy > denoised; intervals are 95%.")]
    body.append(table(qa_table(results)))
    for result in results:
        old, new = result.noisy, result.denoised
        spectra = {"noisy": old.spectrum, "denoised": new.spectrum}
        edges = {"noisy": old.transfer[900]} | {f"{hu:g} HU": t for hu, t in new.transfer.items()}
        drawn = {
            "One scan, noisy and denoised, -160 to 240 HU": picture(np.hstack(result.pictures)),
            "Noise power spectrum": plot(
                {k: (s.per_mm, s.power) for k, s in spectra.items()}, "HU² mm²"
            ),
            "Task transfer function": plot(
                {k: (t.per_mm, t.share) for k, t in edges.items()}, "Share of the contrast"
            ),
        }
        body += [element("h2", next(iter(_column(result).values()))), figures(drawn)]
    write_page("ctqfm quality assurance", body, path)
