"""A real scheduler and workers on loopback."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from scans import contents, free_port, process, series, states, wait_for

from ctqfm.engine import cluster

PIPELINES = Path(__file__).parents[1] / "pipelines"
DASK = [sys.executable, "-m", "dask"]
QUIET = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def study(ctqfm, tmp_path):
    series(tmp_path / "in", 30)
    (tmp_path / "in" / "bad.dcm").write_bytes((tmp_path / "in" / "0.dcm").read_bytes()[:-99])
    local = ctqfm("run", PIPELINES / "dose-study.yaml", tmp_path / "in", "-o", tmp_path / "local")
    assert local.status == 1
    return contents(tmp_path / "local")


def test_a_cluster_gives_the_local_result_though_a_worker_is_killed(study, tmp_path):
    address, out = f"tcp://127.0.0.1:{free_port()}", tmp_path / "out"
    worker = ["worker", address, "--host", "127.0.0.1", "--nthreads", "2", "--no-nanny"]
    servers = [
        subprocess.Popen([*DASK, *line, *QUIET], stderr=subprocess.DEVNULL)
        for line in (["scheduler", "--host", address], worker, worker)
    ]
    try:
        # The paths are relative to a folder that the workers are not in.
        arguments = [PIPELINES / "dose-study.yaml", "in", "-o", "out", "--scheduler", address]
        with process("run", *arguments, cwd=tmp_path) as running:
            wait_for(lambda: len(list(out.rglob("*.dcm"))) > 40)
            servers[1].kill()
            errors = running.communicate(timeout=120)[1]
    finally:
        for server in servers:
            server.kill()
            server.wait()
    assert "30 processed, 1 failed" in errors
    assert contents(out) == study
    assert "cut short" in states(out)["bad.dcm"]["reason"]


def test_the_slurm_script_runs_with_a_stand_in_for_srun(study, tmp_path):
    (tmp_path / "srun").write_text(
        '#!/bin/sh\n[ "$1" = --cpus-per-task=2 ] && shift && exec "$@" --host 127.0.0.1\n'
    )
    (tmp_path / "srun").chmod(0o755)
    environment = os.environ | {
        "PATH": os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.defpath]),
        "SLURMD_NODENAME": "127.0.0.1",
        "SLURM_CPUS_PER_TASK": "2",
        "CTQFM_PORT": str(free_port()),
    }
    line = [PIPELINES / "slurm.sh", PIPELINES / "dose-study.yaml", "in", "out"]
    done = subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True, timeout=120)
    assert (done.returncode, contents(tmp_path / "out")) == (1, study)


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_an_absent_scheduler_gets_one_line(ctqfm, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    command = ["denoise", series(tmp_path / "in", 1), "--scheduler", f"127.0.0.1:{free_port()}"]
    assert ctqfm(*command).refused(1, "cannot reach a Dask scheduler")
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert ctqfm(*command).refused(2, ".[cluster]")
    assert ctqfm(*command[:2]).status == 0


def test_workers_on_one_machine_claim_a_gpu_each(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster.tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(cluster, "_claims", [])
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda i: SimpleNamespace(uuid=i))
    assert [cluster.own_gpu.__wrapped__() for _ in range(3)] == [0, 1, 2]
    for claim in cluster._claims:
        claim.close()
