"""The HTML report, as text and in a real browser."""

import json
import os
import re
import shutil

import numpy as np
import pydicom
import pytest
from scans import abdomen, ct, hu_of, save, series
from selenium import webdriver
from selenium.webdriver.support.ui import Select, WebDriverWait

from ctqfm.physics.mri import to_kspace
from ctqfm.posterior.conversion import to_tensor
from ctqfm.quality.report import Pair, Shown, write_report

HOSTILE = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs Chromium and its driver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    quiet = "disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    for flag in f"headless disable-component-update {quiet}".split():
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


def drawn(browser, action):
    """Do something, wait for the page to draw, and return the grey levels of a canvas by name."""
    turn = "return window.location.href + document.body.dataset.drawn"
    before = browser.execute_script(turn)
    action()
    WebDriverWait(browser, 20, 0.02).until(
        lambda _: (now := browser.execute_script(turn)) != before and "undefined" not in now
    )
    assert not browser.get_log("browser")
    script = """const c = document.getElementById(arguments[0]);
        const data = c.getContext("2d").getImageData(0, 0, c.width, c.height).data;
        return [c.width, Array.from(data.filter((_, i) => i % 4 == 0))];"""
    found = {name: browser.execute_script(script, name) for name in ("compare", "removed")}
    return {name: np.reshape(values, (-1, width)) for name, (width, values) in found.items()}


def slide(browser, name, value):
    script = "e = document.getElementById(arguments[0]); e.value = arguments[1]; e.oninput()"
    return lambda: browser.execute_script(script, name, value)


def shown(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text("utf-8"))[1])


def test_the_controls_show_the_files_own_pixels(ctqfm, browser, tmp_path):
    for index, name in enumerate("cab"):
        save(ct(None, index), tmp_path / "in" / name)
    assert ctqfm("denoise", "--report", tmp_path / "in").status == 0
    drawn(browser, lambda: browser.get((tmp_path / "in_denoised/report.html").as_uri()))
    drawn(browser, slide(browser, "slice", 0))
    before, after = (hu_of(tmp_path / folder / "c") for folder in ("in", "in_denoised"))

    def grey(hu, low, high):
        return 255 * ((hu - low) / (high - low)).clip(0, 1)

    for split, hu in ((100, before), (0, after)):
        canvas = drawn(browser, slide(browser, "split", split))
        assert np.abs(canvas["compare"] - grey(hu, -160, 240)).max() < 2.5
    window = Select(browser.find_element("id", "window"))
    canvas = drawn(browser, lambda: window.select_by_visible_text("Bone"))
    assert np.abs(canvas["compare"] - grey(after, -500, 1300)).max() < 1
    assert np.corrcoef(canvas["removed"].ravel(), (before - after).ravel())[0, 1] > 0.98
    assert len(browser.find_elements("css selector", "#noise circle")) == 6


def test_text_stays_text(browser, tmp_path):
    pair = Pair(np.eye(16), np.zeros((16, 16)))
    write_report(HOSTILE, [], [Shown(HOSTILE, 1, lambda _: pair, False)], tmp_path / "a.html")
    drawn(browser, lambda: browser.get((tmp_path / "a.html").as_uri()))
    assert browser.find_element("tag name", "h1").text == HOSTILE
    assert browser.find_element("css selector", "#series option").text == HOSTILE
    assert not browser.find_elements("tag name", "img")


def test_a_large_run_gives_a_small_page_with_no_patient_or_path(ctqfm, tmp_path):
    hu, source = abdomen(80)[1], tmp_path / "Secret in"
    for index in range(40):
        save(ct(hu, index, f"Secret{index % 8}"), source / f"Secret{index}.dcm")
    (source / "Secret.dcm").write_text("junk")
    assert ctqfm("denoise", source, "--report", tmp_path / "r.html").status == 1
    page = (tmp_path / "r.html").read_text("utf-8")
    assert len(page) < 5.5e6
    assert len(shown(tmp_path / "r.html")) == 6
    words = ("Secret", pydicom.dcmread(source / "Secret0.dcm").SeriesInstanceUID, "http:", "https:")
    assert not any(word in page for word in words)


def test_every_command_reports(ctqfm, browser, tmp_path, monkeypatch):
    monkeypatch.chdir(series(tmp_path / "in", 2).parent)
    (tmp_path / "p.yaml").write_text("steps:\n- simulate: {dose: 0.5}\n- denoise\n- evaluate")
    np.save("k.npy", to_kspace(to_tensor(hu_of("in/0.dcm") + 1000)).numpy())
    ctqfm("simulate", "in/0.dcm", "--photons", 1e5, "--views", 30, "--sinogram", "-o", "s.npy")
    for command, page, level in [
        ("simulate in --dose 0.5", "in_simulated/report.html", "Estimated noise"),
        ("evaluate in in_simulated", "ctqfm_evaluation.html", "Estimated noise"),
        ("run p.yaml in -o out", "out/report.html", "Estimated noise"),
        ("reconstruct ct in --steps 3 --samples 2", "in_reconstructed/report.html", "Uncertainty"),
        ("reconstruct ct s.npy --steps 3 --samples 2", "s_reconstructed.html", "Uncertainty"),
        (
            "reconstruct mri k.npy --steps 3 --acceleration 2",
            "k_reconstructed.html",
            "Local change",
        ),
    ]:
        assert ctqfm(*command.split(), "--report").status == 0
        canvas = drawn(browser, lambda page=page: browser.get((tmp_path / page).as_uri()))
        assert canvas["removed"].std() > 10
        assert level in browser.find_element("id", "map-caption").text


def test_a_page_of_the_users_own_is_not_replaced(ctqfm, tmp_path):
    (tmp_path / "r.html").write_text("mine")
    command = ["denoise", series(tmp_path / "in", 1), "--report", tmp_path / "r.html"]
    assert ctqfm(*command).refused(1, "--overwrite")
    assert ctqfm(*command, "--overwrite").status == ctqfm(*command).status == 0
