"""Pipeline files, selection, the record, and the dry run."""

import csv
import json
from pathlib import Path

import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scans import contents, ct, record, save, series, small_scan, states

import ctqfm as api
from ctqfm.engine.pipeline_file import read_pipeline

PIPELINES = Path(__file__).parents[1] / "pipelines"


@pytest.fixture
def run(ctqfm, tmp_path):
    """Run the pipeline in `text` from `in` to `out`."""

    def call(text, *options):
        (tmp_path / "p.yaml").write_text(text)
        return ctqfm("run", tmp_path / "p.yaml", tmp_path / "in", "-o", tmp_path / "out", *options)

    return call


def table(folder):
    with (folder / "scores.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_pipeline_gives_the_files_that_its_commands_would(ctqfm, run, tmp_path):
    source = series(tmp_path / "in")
    assert run("seed: 3\nsteps:\n- simulate: {dose: [0.5, .25]}\n- denoise").status == 0
    ctqfm("simulate", source, "--dose", 0.25, "--seed", 3, "-o", tmp_path / "low")
    ctqfm("denoise", tmp_path / "low")
    assert contents(tmp_path / "out/simulated_dose-0.25") == contents(tmp_path / "low")
    last = contents(tmp_path / "out/simulated_dose-0.25_denoised")
    assert last == contents(tmp_path / "low_denoised")
    assert len(contents(tmp_path / "out")) == 12


@pytest.mark.parametrize(
    ("name", "sets"),
    [("denoise-archive", 1), ("training-pairs", 3), ("dose-study", 6), ("sparse-view-study", 4)],
)
def test_the_shipped_pipelines(ctqfm, tmp_path, name, sets):
    source, out = series(tmp_path / "in", 1), tmp_path / "out"
    assert ctqfm("run", PIPELINES / f"{name}.yaml", source, "-o", out).status == 0
    assert len(list(out.rglob("*.dcm"))) == sets
    if name.endswith("study"):
        psnr = {row["stage"]: float(row["psnr_db"]) for row in table(out) if row["level"] == "all"}
        worse, better = {
            "dose-study": ("simulated_dose-0.1", "simulated_dose-0.1_denoised"),
            "sparse-view-study": [
                f"reconstructed_views-30_method-{m}" for m in ("fbp", "beta-flow")
            ],
        }[name]
        assert psnr[better] > psnr[worse] + 3


def test_a_rerun_keeps_its_scores_and_can_add_a_dose(ctqfm, run, tmp_path):
    source, text = series(tmp_path / "in"), "steps:\n- simulate: {dose: [0.5, 0.25]}\n- evaluate"
    run(text)
    first = table(tmp_path / "out")
    assert "3 already there" in run(text).err
    assert table(tmp_path / "out") == first
    direct = ctqfm("evaluate", source, tmp_path / "out/simulated_dose-0.25", "--json")
    assert float(first[-1]["ssim"]) == pytest.approx(json.loads(direct.out)["mean"]["ssim"], 1e-5)
    assert run(text.replace("0.5,", "0.5, 0.1,")).status == 0
    assert [row for row in table(tmp_path / "out") if "0.1" not in row["stage"]] == first


@pytest.mark.parametrize(
    ("select", "taken"),
    [
        ("body_part: chest", "a"),
        ("body_part: [Chest, abdomen]", "ab"),
        ("description: VENOUS", "b"),
        ("description: '[thin]'", "a"),
        ("kernel: 'b3?f'", "a"),
        ("kernel: [Br40d, none]", "b"),
        ("thickness_mm: 1.25", "a"),
        ("thickness_mm: [1, 5]", "ab"),
        ("thickness_mm: [1, 5], kernel: 'B3*'", "a"),
    ],
)
def test_selection(run, tmp_path, select, taken):
    keys = ("BodyPartExamined", "SeriesDescription", "ConvolutionKernel", "SliceThickness")
    for name, values in {
        "a": ("CHEST", "Lung [thin]", "B30f", 1.25),
        "b": ("ABDOMEN", "Portal venous thin", ["Br40d", "3"], 5),
        "c": (None,) * 4,
    }.items():
        save(ct(name=name, **dict(zip(keys, values, strict=True))), tmp_path / "in" / name)
    assert run(f"select: {{{select}}}\nsteps: [denoise]").status == 0
    assert sorted(map(str, contents(tmp_path / "out"))) == list(taken)
    assert states(tmp_path / "out")["c"]["reason"].startswith("not selected (it states no")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("step: [denoise]", "step: unknown key"),
        ("steps: []", "steps: the list is empty"),
        ("steps: denoise", "steps:"),
        ("steps: [denoize]", "denoize: unknown step"),
        ("steps:\n- denoise:\n  strength: 1", "indented under it; found denoise, strength"),
        ("steps:\n- denoise: {strenght: 1}", "step 1: denoise: strenght: unknown key"),
        (
            "steps:\n- simulate: {dose: 0.5}\n- simulate: {dose: [0.5, 25]}",
            "step 2: simulate: dose must be in",
        ),
        ("steps:\n- simulate: {dose: 25%}", "dose: Input should be a valid number"),
        ("steps:\n- simulate:\n    dose: 0,25", "dose: Input should be a valid number"),
        ("steps:\n- simulate: {dose: [0.5, .50]}", "dose: a value is listed twice"),
        ("steps:\n- simulate: {dose: []}", "dose: expected a value"),
        ("steps:\n- denoise: {model: absent}", "no such model file"),
        ("steps:\n- reconstruct: {method: best}", "method must be one of"),
        ("steps: [denoise, denoise]", "already denoised"),
        ("steps: [evaluate]", "no results to score"),
        ("steps:\n- denoise\n- evaluate: {window: lung}", "window must be"),
        ("select: {bodypart: x}\nsteps: [denoise]", "select: bodypart: unknown key"),
        ("select:\n  kernel:\nsteps: [denoise]", "select: kernel: the value is missing"),
        ("select: {thickness_mm: [3, 1]}\nsteps: [denoise]", "thickness_mm must be"),
        ("seed: -1\nsteps: [denoise]", "seed"),
        ("format: 2\nsteps: [denoise]", "reads format 1"),
        (f"steps:\n- reconstruct: {{views: {[*range(1, 300)]}}}", "more than 256"),
    ],
)
def test_a_bad_pipeline_is_refused_by_key_before_any_work(run, tmp_path, text, cause):
    series(tmp_path / "in", 1)
    is_unreadable = any(word in cause for word in ("YAML", "no such", "format", "given twice"))
    assert run(text).refused(1 if is_unreadable else 2, "p.yaml", cause)
    assert not (tmp_path / "out").exists()


words = st.sampled_from(["select", "denoise", "simulate", "evaluate", "dose", "0.5", "x"])


@given(st.recursive(words, lambda s: st.lists(s, max_size=3) | st.dictionaries(words, s)))
def test_any_structure_is_read_or_refused_cleanly(tmp_path_factory, content):
    path = tmp_path_factory.mktemp("p") / "p.yaml"
    path.write_text(json.dumps({"steps": content}))
    try:
        assert read_pipeline(path).stages
    except api.InputError as error:
        assert "steps" in str(error)


def test_the_record_accounts_for_every_file_and_names_no_patient(ctqfm, tmp_path):
    source = series(tmp_path / "in", 2, "Doe^Jane")
    save(ct(name="Doe^Jane", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]), source / "scout")
    whole = save(ct(None, 7, "Doe^Jane", NumberOfFrames="88888888"), source / "bad").read_bytes()
    (source / "bad").write_bytes(whole.replace(b"88888888", b"Doe^Jane"))
    assert ctqfm("denoise", source, "-o", tmp_path / "out").status == 1
    files = states(tmp_path / "out")
    statuses = {path: line["status"] for path, line in files.items()}
    assert statuses == {"0.dcm": "done", "1.dcm": "done", "scout": "skipped", "bad": "failed"}
    assert files["scout"]["reason"] == "localizer"
    assert files["1.dcm"]["sigma_hu"] == round(api.estimate_noise(small_scan(1), 0.8).sigma_hu, 2)
    ((stage,),) = (line["stages"].values() for line in record(tmp_path / "out", "run"))
    assert stage["model"] == api.load_model().digest
    assert "strength" in stage["descriptions"][0]
    text = (tmp_path / "out/.ctqfm-record.jsonl").read_text()
    assert "Doe" not in text
    assert pydicom.dcmread(source / "0.dcm").StudyInstanceUID not in text


def test_a_dry_run_lists_each_series_and_writes_nothing(ctqfm, run, tmp_path):
    series(tmp_path / "in/a", 3, "Lung", SliceThickness=1)
    series(tmp_path / "in/b", 2, "Liver", SliceThickness=5)
    text = "select: {thickness_mm: 1}\nsteps: [denoise]"
    first, second = run(text, "--dry-run").out.splitlines()
    assert first.split()[0] == "3" and "Lung" in first and first.endswith("would be denoised")
    assert "Liver" in second and "not selected (another thickness_mm)" in second
    assert not (tmp_path / "out").exists()
    run(text)
    assert "already done" in run(text, "--dry-run").out
    other = ctqfm("denoise", tmp_path / "in", "-o", tmp_path / "out", "--strength", 1, "--dry-run")
    assert other.refused(1, "--overwrite")


def test_a_pipeline_runs_from_python(tmp_path):
    source = save(ct(), tmp_path / "a.dcm")
    outcome = api.run_pipeline(PIPELINES / "dose-study.yaml", source, tmp_path / "out")
    assert (outcome.written, len(outcome.mean_scores), outcome.found.failed) == (1, 6, {})
