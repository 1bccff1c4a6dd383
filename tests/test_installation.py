import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

from scans import series

ROOT = Path(__file__).parents[1]
LAYERS = [
    "io",
    "physics",
    "noise",
    "simulation",
    "flow",
    "posterior",
    "formats",
    "quality",
    "transforms",
    "training",
    "steps",
    "engine",
    "viewer",
    "jobs",
    "node",
    "cli",
]


def test_a_built_wheel_works_outside_the_checkout_and_compiles_once(tmp_path):
    def python(*arguments, **environment):
        command = [sys.executable, *arguments]
        return subprocess.check_output(
            command, cwd=tmp_path, env=os.environ | environment, text=True
        )

    shutil.copytree(ROOT / "ctqfm", tmp_path / "source" / "ctqfm")
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE", "NOTICE"):
        shutil.copy(ROOT / name, tmp_path / "source")
    python("-m", "build", "--wheel", "--no-isolation", "-o", "dist", "source")
    shutil.unpack_archive(next((tmp_path / "dist").glob("*.whl")), tmp_path / "site", "zip")
    site = str(tmp_path / "site")
    assert python("-c", "import ctqfm; print(ctqfm.__file__)", PYTHONPATH=site).startswith(site)
    python("-m", "ctqfm", "denoise", series(tmp_path / "in"), PYTHONPATH=site)
    assert len(list((tmp_path / "in_denoised").glob("*.dcm"))) == 3

    # The second home is a file, so that nobody can write below it.
    for name, home in (("home", tmp_path / "home"), ("temporary", tmp_path / "source/LICENSE")):
        (tmp_path / name).mkdir()
        places = {"HOME": str(home), "TMPDIR": str(tmp_path / "temporary"), "PYTHONPATH": site}
        places |= {"XDG_CACHE_HOME": "", "NUMBA_CACHE_DIR": "", "NUMBA_DEBUG_CACHE": "1"}
        runs = [python("-m", "ctqfm", "demo", "-o", f"{name}{i}", **places) for i in range(2)]
        assert ["data saved" in run for run in runs] == [True, False]
        assert any((tmp_path / name).rglob("*.nbi"))
    assert not any(Path(site).rglob("*.nbi"))


def test_a_package_imports_only_those_before_it():
    for path in (ROOT / "ctqfm").glob("*/**/*.py"):
        imports = [
            n for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.ImportFrom)
        ]
        used = {node.module.removeprefix("ctqfm.").split(".")[0] for node in imports}
        layer = path.relative_to(ROOT / "ctqfm").parts[0]
        assert not used & set(LAYERS[LAYERS.index(layer) + 1 :]), path
        assert "pydicom" not in used or path.parent.name == "dicom", path
