import multiprocessing
import os
from pathlib import Path
from typing import NamedTuple

import hypothesis
import pytest
import torch

from ctqfm.cli import run

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    if item.get_closest_marker("data") and not os.environ.get("CTQFM_DATA"):
        pytest.skip("needs real scans in CTQFM_DATA")


@pytest.fixture
def data():
    return Path(os.environ["CTQFM_DATA"])


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def refused(self, status, *words):
        """Whether the command failed with one line that holds all the words."""
        (line,) = self.err.splitlines()
        return self.status == status and all(str(word) in line for word in words)


@pytest.fixture
def ctqfm(capsys):
    """Run a command in this process."""

    def call(*arguments):
        capsys.readouterr()
        return Result(run([str(argument) for argument in arguments]), *capsys.readouterr())

    return call


@pytest.fixture
def site(tmp_path):
    """A DICOM node that is ready to start, and a receiver that is up."""
    from nodes import Site, pipeline_with_neighbours

    if "forkserver" not in multiprocessing.get_all_start_methods():
        pytest.skip("needs fork")
    site = Site(tmp_path, pipeline_with_neighbours(tmp_path))
    site.archive.start()
    yield site
    site.kill()
    site.archive.stop()
    print(site.log)
    assert "Traceback" not in site.log
