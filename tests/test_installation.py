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
    "quality",
    "transforms",
    "training",
    "steps",
    "batch",
    "cli",
]


def test_a_built_wheel_denoises_outside_the_checkout(tmp_path):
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


def test_a_package_imports_only_those_before_it():
    for path in (ROOT / "ctqfm").glob("*/*.py"):
        imports = [
            n for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.ImportFrom)
        ]
        used = {node.module.removeprefix("ctqfm.").split(".")[0] for node in imports}
        assert not used & set(LAYERS[LAYERS.index(path.parent.name) + 1 :]), path
        assert "pydicom" not in used or path.parent.name == "io", path
