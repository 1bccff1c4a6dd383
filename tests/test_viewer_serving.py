"""What `ctqfm view` offers for the paths that it is given, and whom it answers."""

import http.client
import json
import shutil
import signal
import socket
from pathlib import Path
from urllib.parse import urlsplit

import nibabel as nib
import numpy as np
import pytest
import tifffile
from scans import ct, enhanced, hu_of, process, save, series, small_scan

from ctqfm.viewer.inputs import find_series
from ctqfm.viewer.server import serving
from ctqfm.viewer.shown import Shown


def get(address, path=None, **headers):
    """The status, body and headers. The path is sent as it is written."""
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    try:
        connection.request("GET", parts.path if path is None else path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read(), response.headers
    finally:
        connection.close()


def shown(*paths):
    return [Shown(listed) for listed in find_series(*paths).series]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    top = tmp_path_factory.mktemp("served")
    (top / "secret.txt").write_text("secret")
    with serving(find_series(series(top / "in")).series) as addresses:
        yield top, addresses


def test_a_slice_is_served_as_the_files_values_and_is_not_cached(served):
    top, addresses = served
    status, body, headers = get(f"{addresses.page}0/0/2")
    assert urlsplit(addresses.page).hostname == "127.0.0.1"
    assert (status, headers["Cache-Control"]) == (200, "no-store")
    assert np.array_equal(np.frombuffer(body, "<f4"), hu_of(top / "in/2.dcm").ravel())


@pytest.mark.parametrize("tail", ["", "0", "0/0/0", "0/1/0"])
def test_a_request_without_the_token_or_with_a_foreign_host_is_refused(served, tail):
    page = served[1].page
    token = urlsplit(page).path.strip("/")
    assert len(token) >= 32
    for start in ("/", "//", f"/{token[:-1]}/", f"/{token}x/", f"/x/{token}/", "/%C3%A9/"):
        status, body, _ = get(page, start + tail)
        assert status == 403 and token.encode() not in body
    for host in ("ctqfm.example", "localhost.example", "127.0.0.1.example:80", "a.localhost"):
        assert get(page + tail, Host=host)[0] == 400
    assert get(page + tail, Host="localhost:9000")[0] in (200, 202)


def test_nothing_outside_the_series_can_be_named(served):
    top, addresses = served
    outside = ["../secret.txt", "%2e%2e/secret.txt", "0/0/..%2fsecret.txt", f"{top}/secret.txt"]
    numbers = ["1", "1/0/0", "0/0/3", "0/0/-1", "0/3/0", "0/1/96", f"0/0/{10**30}"]
    for tail in [*outside, *numbers, "0.dcm", "static/viewer.css"]:
        status, body, _ = get(addresses.page + tail)
        assert status == 404 and b"secret" not in body, tail


def test_the_address_that_the_browser_is_started_with_works_once(ctqfm, served, monkeypatch):
    answers = []

    def browse(address):
        answers.extend(get(address) for _ in range(2))
        raise KeyboardInterrupt

    monkeypatch.setattr("webbrowser.open", browse)
    result = ctqfm("view", served[0] / "in")
    assert (result.status, answers[0][0], answers[1][0]) == (0, 302, 403)
    assert answers[0][2]["Location"] == urlsplit(result.out.strip()).path


def test_the_command_prints_its_address_logs_nothing_and_ends_on_ctrl_c(tmp_path):
    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with process("view", series(tmp_path), "--no-browser", preexec_fn=as_in_a_terminal) as viewer:
        try:
            address = viewer.stdout.readline().strip()
            assert json.loads(get(f"{address}0")[1])["numbers"] == [1, 2, 3]
        finally:
            viewer.send_signal(signal.SIGINT)
        assert viewer.communicate(timeout=60)[1] == "showing 1 series; Ctrl-C ends it\n"
        assert viewer.returncode == 0


def test_bad_input_is_refused_in_a_line(ctqfm, tmp_path):
    first, other = series(tmp_path / "a"), series(tmp_path / "b", name="P2")
    (tmp_path / "empty").mkdir()
    assert ctqfm("view", tmp_path / "none").refused(1, "no such file")
    assert ctqfm("view", tmp_path / "empty").refused(1, "empty")
    assert ctqfm("view", first, other).refused(1, "no images pair up")
    assert ctqfm("view", first, "--series", "zz").refused(1, "--list")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert ctqfm("view", first, "--port", port).refused(1, f"cannot listen on port {port}")


def test_an_output_is_shown_with_its_source_and_never_with_another(ctqfm, tmp_path):
    source, out = tmp_path / "in", tmp_path / "in_denoised"
    for name in ("P1", "P2"):
        series(source / name, 2, name)
    assert ctqfm("denoise", source).status == 0
    key = shown(out)[1].listed.key
    (line,) = ctqfm("view", out, "--series", key, "--list").out.splitlines()
    assert line.startswith(key) and str(source / "P2") in line
    for part in (out / "P2", out / "P2/1.dcm"):
        (one,) = shown(part)
        layers = one.cut(len(one) - 1).layers
        assert np.array_equal(layers["before"], hu_of(source / "P2/1.dcm"))
        assert np.array_equal(layers["after"], hu_of(out / "P2/1.dcm"))
    save(ct(small_scan(7), 1, "P3"), source / "P1/1.dcm")
    changed = shown(out / "P1/1.dcm")[0].cut(0)
    assert "after" not in changed.layers and "has changed since" in changed.note
    source.rename(tmp_path / "moved")
    listed = ctqfm("view", out, "--list")
    assert listed.out.count("DENOISED") == 2 and "4 results are shown alone" in listed.err
    assert "after" in shown(tmp_path / "moved/P2", out / "P2")[0].cut(0).layers


def test_each_stage_of_a_pipeline_is_shown_with_what_it_worked_on(ctqfm, tmp_path):
    (tmp_path / "p.yaml").write_text("steps:\n- simulate: {dose: 0.5}\n- denoise")
    out = tmp_path / "out"
    assert ctqfm("run", tmp_path / "p.yaml", series(tmp_path / "in", 1), "-o", out).status == 0
    first, second = (each.cut(0) for each in shown(out))
    assert np.array_equal(first.layers["before"], hu_of(tmp_path / "in/0.dcm"))
    assert np.array_equal(second.layers["before"], hu_of(out / "simulated/0.dcm"))
    assert np.array_equal(second.layers["after"], hu_of(out / "simulated_denoised/0.dcm"))
    assert [each.described()["words"]["difference"] for each in shown(out)] == ["Added", "Removed"]


def test_an_output_of_release_0_2_is_shown(tmp_path):
    stored = shutil.copytree(Path(__file__).parent / "stored/0.2.0/denoised", tmp_path / "out")
    record = stored / ".ctqfm-record.jsonl"
    record.write_text(record.read_text().replace('"/in"', json.dumps(str(tmp_path / "in"))))
    assert np.array_equal(shown(stored)[0].cut(0).layers["before"], hu_of(stored / "0.dcm"))
    save(ct(np.zeros_like(hu_of(stored / "0.dcm"))), tmp_path / "in/0.dcm")
    assert np.array_equal(shown(stored)[0].cut(0).layers["after"], hu_of(stored / "0.dcm"))


def test_files_pair_by_position_and_none_is_left_out(tmp_path):
    series(tmp_path / "a/one", 3)
    series(tmp_path / "a/two", 2, "P2")
    for index in (2, 1, 5):
        save(
            ct(small_scan(index) + 3, index, SeriesInstanceUID="1.2"), tmp_path / f"b/x{9 - index}"
        )
    both, before, after = shown(tmp_path / "a", tmp_path / "b")
    assert (both.cut(1).layers["after"] - both.cut(1).layers["before"] == 3).all()
    assert "after" not in both.cut(0).layers
    assert (len(before), len(after)) == (2, 1)
    assert "only before" in before.listed.title and "only after" in after.listed.title


def test_every_kind_of_image_opens(tmp_path):
    stack = np.stack([small_scan(seed) for seed in range(3)]).astype("f4")
    save(enhanced(stack, [1, 1, 1]), tmp_path / "frames.dcm")
    mr = {"Modality": "MR", "SOPClassUID": "1.2.840.10008.5.1.4.1.1.4"}
    save(ct(stack[1], name="MR", **mr), tmp_path / "mr.dcm")
    nib.save(nib.Nifti1Image(stack.T[..., ::-1], np.diag([-1, -1, -2, 1])), tmp_path / "v.nii.gz")
    np.save(tmp_path / "array.npy", stack)
    tifffile.imwrite(tmp_path / "stack.tif", stack, photometric="minisblack")
    found = {each.listed.files[0].name: each for each in shown(tmp_path)}
    assert len(found) == 5
    for each in found.values():
        assert np.array_equal(each.cut(len(each) // 2).layers["before"], stack[1])
    assert found["frames.dcm"].name(2) == "Frame 3 · S 2 mm"
    assert found["v.nii.gz"].name(2) == "Slice 3 · I 4 mm"
    assert np.array_equal(found["v.nii.gz"].cut(2).layers["before"], stack[0])
    assert [name for name, each in found.items() if not each.in_hu] == ["mr.dcm"]
