"""The HTML report, as text and in a real browser."""

import json
import re

import nibabel as nib
import numpy as np
import pydicom
import pytest
from browsing import PHONE, Viewer, chromium
from scans import abdomen, ct, hu_of, rms, save, series, small_scan, water
from selenium.webdriver import Keys

from ctqfm.physics.mri import to_kspace
from ctqfm.posterior.conversion import to_tensor
from ctqfm.viewer import report
from ctqfm.viewer.inputs import find_series
from ctqfm.viewer.shown import Shown
from ctqfm.viewer.survey import Candidate, survey

HOSTILE = "</script><img src=x onerror=alert(1)>"
SHAPE = (96, 96)


@pytest.fixture(scope="module")
def browser():
    with chromium() as chrome:
        yield chrome


def held(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text("utf-8"))[1])


def report_on(before, after, title="", **known):
    candidates = [Candidate(each, **known) for each in find_series(before, after).series]
    report.write_report(title, candidates, "ctqfm view", [], page := before.parent / "r.html")
    return page


def test_the_report_shows_the_files_own_values_under_their_own_numbers(ctqfm, browser, tmp_path):
    for index in range(3):
        save(ct(None, index, InstanceNumber=121 - index), tmp_path / f"in/{121 - index}")
    assert ctqfm("denoise", "--report", tmp_path / "in").status == 0
    viewer = Viewer(browser, (tmp_path / "in_denoised/report.html").as_uri())
    viewer.press(Keys.HOME, Keys.DOWN, Keys.DOWN)
    assert viewer.place == "Axial · Image 121 · S 0 mm (3 of 3 in this report)"
    before, after = (hu_of(tmp_path / folder / "121") for folder in ("in", "in_denoised"))
    for pixel in [(0, 0), (48, 30), (95, 95)]:
        viewer.hover(viewer.spot(pixel, SHAPE))
        assert viewer.readouts() == [before[pixel], after[pixel], (before - after)[pixel]]
    viewer.press("u")
    viewer.hover(viewer.spot((48, 48), SHAPE))
    noise = re.search(r"estimated noise (\S+) HU", viewer.texts(".corner output")[0])
    assert float(noise[1]) == pytest.approx(25, rel=0.3)
    assert viewer["img"].get_attribute("alt") == "Removed, RMS (HU) by image"
    (listed,) = find_series(tmp_path / "in_denoised").series
    plotted = survey(Candidate(listed), Shown(listed))[-1]
    assert (plotted.number, plotted.rms) == (121, pytest.approx(rms(before - after)))
    assert "ctqfm view OUTPUT" in viewer.texts("code")


def test_it_opens_on_a_lesion_that_was_removed(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "PIXEL_BYTES", 50_000)
    for index in range(30):
        noisy = small_scan(index, sigma_hu=20 + index)
        noisy[60:65, 30:35] += 60 * (index == 7)
        save(ct(noisy, index), tmp_path / f"a/{index}")
        save(ct(water(), index), tmp_path / f"b/{index}")
    viewer = Viewer(browser, (page := report_on(tmp_path / "a", tmp_path / "b")).as_uri())
    (series,) = held(page)
    assert "Image 8 " in viewer.place and "structure" in viewer["#note"].text
    assert series["cuts"]["7"]["look"] == pytest.approx([62, 32], abs=2)
    assert viewer.readouts()[0] == hu_of(tmp_path / "a/7")[*series["cuts"]["7"]["look"]]
    assert f"holds {len(series['cuts'])} of 30 slices" in viewer["body"].text
    assert 2 <= len(series["cuts"]) < 10


@pytest.mark.parametrize("kind", ["DICOM", "volume", "array"])
def test_an_evaluation_opens_on_its_worst_image_and_scores_each(ctqfm, browser, tmp_path, kind):
    clean = np.stack([np.rint(water())] * 9)
    noisy = np.stack([small_scan(i, sigma_hu=60 if i == 6 else 20) for i in range(9)])
    for side, stack in (("a", clean), ("b", noisy)):
        (tmp_path / side).mkdir()
        if kind == "volume":
            nib.save(nib.Nifti1Image(stack.T, np.diag([-1, -1, 1, 1])), tmp_path / side / "v.nii")
        if kind == "array":
            np.save(tmp_path / side / "v.npy", (stack + 1000) * 1e-7)
        for index, hu in enumerate(stack if kind == "DICOM" else ()):
            save(ct(hu, index), tmp_path / side / f"{index}")
    page = tmp_path / "r.html"
    assert ctqfm("evaluate", tmp_path / "a", tmp_path / "b", "--report", page).status == 0
    error = (noisy[6].clip(-160, 240) - clean[6].clip(-160, 240)) / 400
    error = (noisy[6] - clean[6]) / 1000 if kind == "array" else error
    psnr = f"{-10 * np.log10(np.square(error).mean()):.2f}"
    viewer = Viewer(browser, page.as_uri(), PHONE)
    assert re.search("(Image|Slice) 7 ", viewer.place) and psnr in viewer["#note"].text
    assert viewer["img"].get_attribute("alt").startswith("PSNR (dB) by ")
    rows = viewer.texts(".table:nth-last-of-type(2) tr")[1:]
    assert ("HU" in viewer["body"].text) == (kind != "array") and "VIF" in viewer.texts("th")
    assert kind != "DICOM" or (len(rows) == 9 and " 7\t" in rows[0] and psnr in rows[0])
    # On a phone nothing is wider than the screen, and no number is broken.
    assert viewer.run("return document.documentElement.scrollWidth") == PHONE[0]
    broken = """return [...document.querySelectorAll("td")].filter((cell) => {
        const range = new Range(); range.selectNodeContents(cell);
        return /^[^ ]*[0-9]$/.test(cell.textContent) && range.getClientRects().length > 1;
    }).length"""
    assert viewer.run(broken) == 0


def test_text_stays_text_and_fractions_are_rounded_as_stated(browser, tmp_path):
    rng = np.random.default_rng(0)
    after = rng.uniform(100, 200, (16, 16)).astype("f4")
    before = after + rng.normal(0, 2, after.shape).astype("f4")
    before[0, 0] = np.nan
    for name, values in (("a.nii", before), ("b.nii", after)):
        nib.save(nib.Nifti1Image(values.T * 20, np.diag([-1, -1, 1, 1])), tmp_path / name)
    page = report_on(tmp_path / "a.nii", tmp_path / "b.nii", HOSTILE, findings=[HOSTILE])
    viewer = Viewer(browser, page.as_uri())
    assert viewer["h1"].text == HOSTILE and HOSTILE in viewer.texts("li")
    assert not browser.find_elements("tag name", "img")
    assert "rounded to 1." in viewer["#note"].text
    viewer.hover(viewer.spot((3, 9), (16, 16)))
    assert viewer.readouts()[:2] == pytest.approx([20 * before[3, 9], 20 * after[3, 9]], abs=0.5)
    viewer.hover(viewer.spot((0, 0), (16, 16)))
    assert viewer.texts(".corner output")[0] == "no value"


def test_a_large_run_gives_a_small_page_with_keys_and_no_patient_or_path(ctqfm, tmp_path):
    hu, source, page = abdomen(80)[1], tmp_path / "Secret in", tmp_path / "r.html"
    for index in range(16):
        attributes = {"name": f"Secret{index % 8}", "ConvolutionKernel": "Secret"}
        save(ct(hu, index, **attributes), source / f"Secret{index % 8}/{index}.dcm")
    (source / "Secret.dcm").write_text("junk")
    assert ctqfm("denoise", source, "--report", page).status == 1
    text = page.read_text("utf-8")
    assert len(text) < 5.2e6 and len(held(page)) == 6 and "from 6 of 8 series" in text
    uid = pydicom.dcmread(source / "Secret0/0.dcm").SeriesInstanceUID
    assert not any(word in text for word in ("Secret", uid, "http:", "https:"))
    listed = find_series(tmp_path / "Secret in_denoised").series
    assert len(listed) == 8 and all(f"<td>{each.key} " in text for each in listed)
    assert [each.key for each in find_series(source).series] == [each.key for each in listed]


def test_series_past_the_limit_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MAX_SURVEYED", 3)
    for name in ("P1", "P2", "P3"):
        series(tmp_path / "a" / name, 2, name)
    text = report_on(tmp_path / "a", tmp_path / "a").read_text("utf-8")
    assert "from 2 of 3 series" in text and "slices of 1 series were neither read" in text


def test_every_command_reports_in_words_that_are_true_of_it(ctqfm, browser, tmp_path, monkeypatch):
    monkeypatch.chdir(series(tmp_path / "in", 1).parent)
    (tmp_path / "p.yaml").write_text("steps:\n- simulate: {dose: 0.5}\n- denoise\n- evaluate")
    np.save("k.npy", to_kspace(to_tensor(hu_of("in/0.dcm") + 1000)).numpy())
    nib.save(nib.Nifti1Image(hu_of("in/0.dcm").T, np.diag([-0.8, -0.8, 1, 1])), "v.nii")
    ctqfm("simulate", "in/0.dcm", "--photons", 1e5, "--views", 60, "--sinogram", "-o", "s.npy")
    sampled = "--steps 3 --samples 2"
    for command, page, names in [
        ("simulate in --dose 0.5", "in_simulated/report.html", "Source Simulated Added"),
        ("run p.yaml in -o out", "out/report.html", "Source Simulated Added"),
        (f"reconstruct ct v.nii {sampled}", "v_reconstructed.html", "Source Reconstruction Error"),
        (
            f"reconstruct ct s.npy {sampled}",
            "s_reconstructed.html",
            "FBP Reconstruction Difference",
        ),
        (
            f"reconstruct mri k.npy --acceleration 2 {sampled}",
            "k_reconstructed.html",
            "Zero filling Reconstruction Difference",
        ),
    ]:
        assert ctqfm(*command.split(), "--report").status == 0
        viewer = Viewer(browser, (tmp_path / page).as_uri())
        viewer.choose("series", min(viewer.texts("#series option")))
        assert " ".join(viewer.texts(".corner b")) == names
        has_fit = any(each.startswith("fit: ") for each in viewer.texts("li"))
        assert has_fit or "s.npy" not in command
        assert "lost" not in viewer["#panels"].text
        assert viewer["#overlay"].is_displayed() == (sampled in command)
        greys = [viewer.colour(viewer.spot((48, x), SHAPE, 2), 2)[0] for x in range(20, 76, 7)]
        assert np.ptp(greys) > 5


def test_a_slice_that_was_not_denoised_is_named_among_the_findings(ctqfm, tmp_path):
    save(ct(np.rint(water()), 9), series(tmp_path / "in", 1) / "clean.dcm")
    ctqfm("denoise", tmp_path / "in", "--report", page := tmp_path / "r.html")
    assert re.search(r"<li>NOT DENOISED.*\(1 of 2 files\)", page.read_text("utf-8"))


def test_a_page_of_the_users_own_is_not_replaced(ctqfm, tmp_path):
    (tmp_path / "r.html").write_text("mine")
    command = ["denoise", series(tmp_path / "in", 1), "--report", tmp_path / "r.html"]
    assert ctqfm(*command).refused(1, "--overwrite")
    assert ctqfm(*command, "--overwrite").status == ctqfm(*command).status == 0
