"""Each page's examples run, in order, on small files."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
import yaml
from PIL import Image
from scans import ct, save, series, small_scan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"```(python|sh|yaml)\n(.*?)```", re.DOTALL)


@pytest.fixture
def examples_files(tmp_path, monkeypatch):
    """What the examples name. The training configs are cut to two steps."""
    monkeypatch.chdir(tmp_path)
    for name in ("series", "archive", "full_dose", "quarter_dose", "scans"):
        for patient in ("P1",) if name == "series" else ("P1", "P2"):
            series(Path(name, "" if patient == "P1" else patient), name=patient)
    for path in Path("quarter_dose").rglob("*.dcm"):
        patient = path.parent.name.replace("quarter_dose", "P1")
        save(ct(small_scan(9, sigma_hu=50), int(path.stem), patient), path)
    save(ct(small_scan()), Path("slice.dcm"))
    np.save("kspace.npy", np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(small_scan() + 1100))))
    counts = np.random.default_rng(0).poisson((small_scan() + 1200) / 10)
    Path("photos").mkdir()
    Image.fromarray(counts.astype(np.uint8)).save("photos/a.png")
    tifffile.imwrite("cells.tif", counts.astype(np.uint16))
    for name in ("configs", "pipelines"):
        shutil.copytree(ROOT / name, name)
    for path in Path("configs").glob("*.yaml"):
        if "steps" in (config := yaml.safe_load(path.read_text("utf-8"))):
            path.write_text(yaml.safe_dump(config | {"steps": 2, "batch": 2, "bank_slices": 2}))


@pytest.mark.usefixtures("examples_files")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))],
    ids=lambda p: p.stem,
)
def test_the_examples_run(ctqfm, page):
    names = {}
    for language, text in EXAMPLE.findall(page.read_text("utf-8")):
        if language == "python":
            exec(text, names)
        elif language == "yaml":
            Path(text.split()[1]).write_text(text)
        else:
            for words in (shlex.split(line, comments=True) for line in text.splitlines()):
                # test_cluster.py runs a scheduler.
                if words[:1] == ["ctqfm"] and "--scheduler" not in words:
                    result = ctqfm(*words[1:])
                    assert result.status == 0, (words, result.err)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
