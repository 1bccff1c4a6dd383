"""The command that measures a scan or a denoiser as a physicist would."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from ctqfm.cli import options
from ctqfm.cli.output import list_by_reason, printable, say, track
from ctqfm.defaults import DEFAULT_STRENGTH, QA_DOSES, QA_REPEATS, QA_TRIALS, REPORT_START
from ctqfm.errors import UsageError, require_between

if TYPE_CHECKING:
    from ctqfm.jobs.qa import Contenders

_JSON_START = '{\n  "format": 1,\n  "model"'


class _Outcome(NamedTuple):
    content: dict[str, Any]
    rows: list[list[str]]
    notes: list[str]
    write_page: Callable[[Path], None]


@click.command()
@click.argument("series", nargs=-1, type=options.PATH)
@options.model
@click.option(
    "--strength",
    "strengths",
    multiple=True,
    type=float,
    help=f"Measure the model at this strength. May be repeated.  [usually {DEFAULT_STRENGTH}]",
)
@click.option(
    "--denoiser",
    "denoisers",
    multiple=True,
    metavar="FILE.py:NAME",
    help="Measure your own, also as module:NAME. May be repeated.",
)
@click.option("--floors", is_flag=True, help="Also measure a blur, a slab and an erasing network.")
@click.option("--search", is_flag=True, help="Search one patient's SERIES for inserted lesions.")
@click.option("-o", "--output", type=options.PATH, help="Folder for qa.html and qa.json.")
@click.option(
    "--dose",
    "doses",
    multiple=True,
    type=float,
    help="With no SERIES, may be repeated.  [default: 1 and 0.25; with --search, 0.25]",
)
@click.option(
    "--repeats",
    type=int,
    help=f"Simulated scans, or trials of a search.  [default: {QA_REPEATS}, or {QA_TRIALS}]",
)
@options.as_json
@options.seed
@options.device
@options.overwrite
def qa(
    series: tuple[Path, ...],
    model: Path | None,
    strengths: tuple[float, ...],
    denoisers: tuple[str, ...],
    floors: bool,
    search: bool,
    output: Path | None,
    doses: tuple[float, ...],
    repeats: int | None,
    as_json: bool,
    seed: int,
    device: str | None,
    overwrite: bool,
) -> None:
    """Measure HU, noise, resolution and detectability on phantom scans, side by side.

    With no SERIES, it measures a denoiser on a simulated phantom.
    """
    if search and (len(series) != 1 or len(doses) > 1):
        raise UsageError("--search takes one SERIES, and at most one --dose")
    if series and not search and (doses or repeats is not None):
        raise UsageError("--dose and --repeats are for --search, or for use with no SERIES")
    for strength in strengths:
        require_between("strength", strength, 0, 1)
    from ctqfm.devices import choose_device
    from ctqfm.flow import load_model
    from ctqfm.flow.named import load_denoiser
    from ctqfm.io.atomic import atomic_file
    from ctqfm.jobs.qa import Contenders
    from ctqfm.jobs.summaries import check_own_file
    from ctqfm.quality.qa_output import FORMAT_VERSION, finite_json

    if output:
        check_own_file(output / "qa.html", (".html",), REPORT_START, overwrite)
        check_own_file(output / "qa.json", (".json",), _JSON_START, overwrite)
    if not strengths and (model or (not denoisers and (floors or search or not series))):
        strengths = (DEFAULT_STRENGTH,)
    loaded, chosen = load_model(model, "qfm-ct"), choose_device(device)
    named = [load_denoiser(text, chosen) for text in denoisers]
    by_name = {each.name: each for each in named}
    if len(by_name) < len(named):
        raise UsageError("two denoisers have one name; rename a file or a function")
    customs = {name: each.custom for name, each in by_name.items()}
    contenders = Contenders(loaded, strengths, customs, floors, chosen)
    if search:
        trials = QA_TRIALS if repeats is None else repeats
        outcome = _searched(series[0], contenders, (*doses, 0.25)[0], trials, seed)
    elif series:
        outcome = _measured(series, contenders)
    else:
        scans = QA_REPEATS if repeats is None else repeats
        outcome = _simulated(contenders, doses or QA_DOSES, scans, seed)
    content: dict[str, Any] = {
        "format": FORMAT_VERSION,
        "model": loaded.digest if strengths else None,
    }
    if named:
        content["denoisers"] = {name: each.digest for name, each in by_name.items()}
    text = json.dumps(finite_json(content | outcome.content), indent=2)
    rows = [[*map(printable, row)] for row in outcome.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    click.echo(text if as_json else "\n".join([*lines, *map(printable, outcome.notes)]))
    if output:
        outcome.write_page(output / "qa.html")
        with atomic_file(output / "qa.json") as file:
            file.write(text.encode())
        say(f"wrote qa.html and qa.json in {printable(output)}")


def _simulated(who: "Contenders", doses: tuple[float, ...], repeats: int, seed: int) -> _Outcome:
    from ctqfm.quality.qa import KERNELS, assess
    from ctqfm.quality.qa_output import qa_json, qa_table, write_qa_page

    measuring = assess(
        doses=doses,
        strengths=who.strengths,
        repeats=repeats,
        model=who.model,
        denoiser=who.customs,
        floors=who.with_floors,
        seed=seed,
        device=who.device,
    )
    each = len(who.strengths) + len(who.customs) + 2 * who.with_floors
    results = list(track(measuring, len(KERNELS) * len(doses) * each, "measuring"))
    digest = who.model.digest if who.strengths else None
    page = partial(write_qa_page, results, digest)
    return _Outcome(qa_json(results, digest), qa_table(results), [], page)


def _measured(paths: tuple[Path, ...], who: "Contenders") -> _Outcome:
    from ctqfm.jobs.qa import measure_phantoms
    from ctqfm.quality import phantom_output as shown

    skipped: dict[Path, str] = {}
    columns = list(track(measure_phantoms(paths, who, skipped), None, "measuring"))
    list_by_reason("skipped", skipped)
    key = [f"Series {each.number}: {each.path}" for each in columns if not each.denoiser]
    content = {"series": [*map(shown.phantom_json, columns)]}
    page = partial(shown.write_phantom_page, columns)
    return _Outcome(content, shown.phantom_table(columns), ["", *key, *shown.NOTES], page)


def _searched(path: Path, who: "Contenders", dose: float, trials: int, seed: int) -> _Outcome:
    from ctqfm.jobs.qa import search_scan
    from ctqfm.quality.page import table, write_page
    from ctqfm.quality.phantom_output import with_intervals
    from ctqfm.quality.search import search_table

    require_between("dose", dose, 0, 1, open_low=True)
    results = search_scan(path, who, dose, trials, seed)
    findings = [
        {"denoiser": name, **vars(lesion), "lesions": each.lesions}
        | with_intervals(found=each.found, gain=each.gain)
        for lesion, by_name in results.items()
        for name, each in by_name.items()
    ]
    rows = search_table(results)
    page = partial(write_page, f"ctqfm lesion search at {dose:.0%} dose", [table(rows)])
    return _Outcome({"dose": dose, "search": findings}, rows, [], page)
