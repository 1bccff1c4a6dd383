"""Each of the viewer's controls in a real browser, against the files' own values."""

import base64
import io
import re
from contextlib import ExitStack

import nibabel as nib
import numpy as np
import pytest
from browsing import LAPTOP, PHONE, Viewer, chromium, number
from PIL import Image
from scans import ct, hu_of, save, series, small_scan
from selenium.webdriver import Keys

from ctqfm.viewer.inputs import find_series
from ctqfm.viewer.server import serving

COUNT, SHAPE = 24, (48, 64)
MIDDLE = COUNT // 2
CTRL, SHIFT = 2, 8  # the browser's codes for them


@pytest.fixture(scope="module")
def browser():
    with chromium() as chrome:
        yield chrome


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two series, before and after. The first is random, and is numbered from the head down."""
    top, rng = tmp_path_factory.mktemp("viewer"), np.random.default_rng(0)
    for index in range(COUNT):
        after = rng.integers(-100, 180, SHAPE)
        for side, hu in (("before", after + rng.integers(-40, 41, SHAPE)), ("after", after)):
            options = {"slope": 0.5, "intercept": -1024, "InstanceNumber": 100 + COUNT - index}
            save(ct(hu, index, **options), top / side / "a" / f"{100 + COUNT - index}.dcm")
    for side in ("before", "after"):
        series(top / side / "b", 3, "P2")
    return top


@pytest.fixture(scope="module")
def hu(files):
    """Before, after and their difference, as `(3, images, rows, columns)` in the images' order."""
    before, after = (
        np.stack([hu_of(path) for path in sorted((files / side / "a").iterdir())])
        for side in ("before", "after")
    )
    return np.stack([before, after, before - after])


@pytest.fixture(scope="module")
def address(files):
    with serving(find_series(files / "before", files / "after").series) as addresses:
        yield addresses.page


@pytest.fixture
def viewer(browser, address):
    return Viewer(browser, address)


@pytest.fixture
def view(browser):
    """Open the viewer on other paths."""
    with ExitStack() as servers:
        yield lambda *paths: Viewer(
            browser, servers.enter_context(serving(find_series(*paths).series)).page
        )


def read(viewer, pixel, shape=SHAPE, panel=0, mm=(1, 1)):
    viewer.hover(viewer.spot(pixel, shape, panel, mm))
    return viewer.readouts()


def image_number(viewer):
    assert viewer["#number"].get_property("value") == re.search(r"Image (\d+)", viewer.place)[1]
    return int(viewer["#number"].get_property("value"))


def grey(value, width, level):
    return pytest.approx([255 * np.clip((value - level) / width + 0.5, 0, 1)] * 3, abs=1)


def test_the_readouts_are_the_files_hu_in_every_panel(viewer, hu):
    assert viewer.place == "Axial · Image 113 · S 11 mm (13 of 24)"
    for panel, pixel in enumerate([(0, 0), (47, 63), (20, 31)]):
        assert read(viewer, pixel, panel=panel) == hu[:, MIDDLE, *pixel].tolist()
    assert viewer.texts("figure:first-child .side") == ["A", "L", "P", "R"]
    viewer.hover((1, 1))
    assert not viewer.readouts()


def test_every_way_to_change_slice(viewer, hu):
    spot, box = viewer.spot((5, 5), SHAPE), viewer["#slice"].rect
    slider = np.array([box["y"] + box["height"] / 2, box["x"] + box["width"] / 2])
    for action, expected in [
        (lambda: viewer.press(Keys.DOWN), 114),
        (lambda: viewer.press(Keys.UP, Keys.LEFT), 112),
        (lambda: viewer.press(Keys.RIGHT, Keys.PAGE_DOWN), 123),
        (lambda: viewer.press(Keys.PAGE_UP), 113),
        (lambda: viewer.press(Keys.END, Keys.DOWN), 124),
        (lambda: viewer.press(Keys.HOME), 101),
        (lambda: viewer.click("#next"), 102),
        (lambda: viewer.wheel(spot, 120), 103),
        (lambda: viewer.click("#previous"), 102),
        (lambda: viewer.type("number", 120), 120),
        (lambda: viewer.drag(slider, slider * (1, 0)), 101),
        (lambda: (viewer.choose("tool", "change slice"), viewer.drag(spot, spot + 36)), 104),
        (lambda: (viewer.choose("preset", "Bone"), viewer.press(Keys.DOWN)), 105),
    ]:
        action()
        assert image_number(viewer) == expected
        assert read(viewer, (9, 9)) == hu[:, expected - 101, 9, 9].tolist()
    assert viewer.chosen("preset") == "Bone"


def test_windows_are_linked_across_the_panels(viewer, hu):
    def check(width, level):
        assert [float(viewer[f"#{n}"].get_property("value")) for n in ("width", "level")] == [
            width,
            level,
        ]
        gain = float(viewer["#gain"].get_property("value"))
        for panel, window in enumerate([(width, level), (width, level), (width / gain, 0)]):
            colour = viewer.colour(viewer.spot((20, 30), SHAPE, panel), panel)
            assert colour == grey(hu[panel, MIDDLE, 20, 30], *window)
            bar = viewer.texts(f"figure:nth-child({panel + 1}) .bar:not(.heat) span")
            assert [number(text.split()[0]) for text in bar] == pytest.approx(
                window[1] + window[0] * np.array([-0.5, 0, 0.5]), rel=1e-3
            )

    check(400, 40)
    viewer.choose("preset", "Lung")
    check(1500, -600)
    viewer.press("4")
    check(1800, 400)
    viewer.type("width", 300)
    viewer.type("level", -20)
    viewer.choose("gain", "\N{MULTIPLICATION SIGN}2")
    viewer.type("width", -5)
    check(300, -20)
    start = viewer.spot((10, 10), SHAPE, 2)
    viewer.drag(start, np.add(start, (40, 200)))
    check(600, 10)
    assert viewer.chosen("preset") == "Custom"
    viewer.press("0")
    assert float(viewer["#width"].get_property("value")) == pytest.approx(280, abs=8)
    viewer.click("#reset")
    check(400, 40)


def test_zoom_and_pan_are_linked_and_keep_the_readouts_true(viewer, hu):
    def reads(spot, pixel):
        for panel in (0, 2):
            there = spot + viewer.box(panel)[0] - viewer.box(0)[0]
            viewer.hover(there)
            assert viewer.readouts() == hu[:, MIDDLE, *pixel].tolist()
        assert viewer.colour(spot) == grey(hu[0, MIDDLE, *pixel], 400, 40)

    spot = viewer.spot((20, 30), SHAPE)
    pixel = viewer.spot((21, 31), SHAPE) - spot
    for _ in range(2):
        viewer.wheel(spot, -120, modifiers=CTRL)
    reads(spot + 6 * pixel, (23, 33))
    viewer.drag(spot, spot + 4 * pixel, modifiers=SHIFT)
    reads(spot, (18, 28))
    viewer.drag(spot, spot + 4 * pixel, "middle")
    viewer.press("p")
    viewer.drag(spot, spot + 4 * pixel)
    reads(spot, (14, 24))
    viewer.drag(spot, spot - (200, 0), "right")
    reads(spot + 8 * pixel, (16, 26))

    def ruler_pixels_per_mm():
        return viewer[".ruler"].rect["width"] / float(viewer[".ruler"].text.removesuffix(" mm"))

    viewer.press("r")
    for action, zoom in [
        (lambda: viewer.click("#zoom-in"), 2**0.5),
        (lambda: viewer.press("+", "="), 2**1.5),
        (lambda: viewer.click("#zoom-out"), 2),
        (lambda: viewer.press("-", "z"), 2**0.5),
        (lambda: viewer.drag(spot, spot - (100, 0)), 2),
    ]:
        action()
        assert ruler_pixels_per_mm() == pytest.approx(zoom * pixel[0] / 0.8, rel=0.02)


def test_a_region_gives_the_mean_and_deviation_and_stays_from_slice_to_slice(viewer, hu):
    viewer.choose("tool", "measure")
    viewer.drag(viewer.spot((20, 4), SHAPE), viewer.spot((23, 10), SHAPE))
    viewer.hover((1, 1))
    rows, columns = np.indices(SHAPE)
    inside = (rows - 20) ** 2 + (columns - 4) ** 2 <= 45
    for index in (MIDDLE, MIDDLE + 1):
        for text, values in zip(viewer.texts(".corner output"), hu[:, index, inside], strict=True):
            found = [number(each) for each in re.findall(r"\S*\d+", text)]
            expected = [values.mean(), values.std(ddof=1), inside.sum(), 10.7]
            assert found == pytest.approx(expected, abs=0.006)
        viewer.press(Keys.DOWN)
    viewer.press(Keys.ESCAPE)
    assert not viewer.texts(".corner output")


def test_the_planes_pass_through_the_pointer_with_the_head_up(viewer, hu):
    expected = read(viewer, (10, 50))
    viewer.press("c")
    assert viewer.place.startswith("Coronal · Row 11 · A 10.8 mm")
    assert viewer.readouts() == expected
    assert viewer.texts("figure:first-child .side") == ["S", "L", "I", "R"]
    assert read(viewer, (2, 7), (COUNT, 64), mm=(1, 0.8)) == hu[:, 2, 10, 7].tolist()
    viewer.press("s", Keys.DOWN)
    assert viewer.texts("figure:first-child .side") == ["S", "P", "I", "A"]
    assert read(viewer, (20, 3), (COUNT, 48), mm=(1, 0.8)) == hu[:, 20, 3, 8].tolist()
    spot = viewer.spot((5, 40), (COUNT, 48), mm=(1, 0.8))
    viewer.drag(spot, spot)
    viewer.hover((1, 1))
    viewer.choose("plane", "Axial")
    assert image_number(viewer) == 106
    assert viewer.readouts() == hu[:, 5, 40, 8].tolist()


def test_the_layouts_and_the_divider(viewer, hu):
    viewer.choose("layout", "Divider")
    left, right = (viewer.spot((20, column), SHAPE) for column in (20, 44))
    colours = [
        [grey(hu[side, MIDDLE, 20, column], 400, 40) for column in (20, 44)] for side in (0, 1)
    ]
    assert [viewer.colour(left), viewer.colour(right)] == [colours[0][0], colours[1][1]]
    viewer.drag((left + right) / 2 - (0, 5), viewer.spot((20, 60), SHAPE))
    assert [viewer.colour(left), viewer.colour(right)] == colours[0]
    for key, names in [
        ("t", ["Before"]),
        ("t", ["After"]),
        ("d", ["Before", "After", "Difference"]),
    ]:
        viewer.press(key)
        assert viewer.texts(".corner b") == names
    viewer.choose("layout", "Difference")
    assert read(viewer, (3, 3)) == [hu[2, MIDDLE, 3, 3]]


def test_back_returns_to_the_series_as_it_was_left(viewer, hu, files):
    def is_first():
        assert "24 images" in viewer.chosen("series")
        assert (image_number(viewer), viewer.chosen("preset")) == (114, "Lung")
        assert read(viewer, (9, 9)) == hu[:, 13, 9, 9].tolist()

    def is_second():
        assert "3 images" in viewer.chosen("series")
        assert read(viewer, (40, 50), (96, 96))[0] == hu_of(files / "before/b/1.dcm")[40, 50]

    def navigate(action):
        action()
        viewer.settle()

    viewer.press(Keys.DOWN, "3")
    viewer.choose("series", viewer.texts("#series option")[1])
    is_second()
    navigate(viewer.browser.back)
    is_first()
    navigate(viewer.browser.forward)
    viewer.browser.get("about:blank")
    navigate(viewer.browser.back)
    is_second()
    navigate(viewer.browser.back)
    navigate(viewer.browser.refresh)
    is_first()
    viewer.press("]", "[", Keys.DOWN, "c", "]")  # with no wait between them
    is_second()


def test_fingers_on_a_phone(browser, address, hu):
    viewer = Viewer(browser, address, PHONE)
    assert viewer.run("return document.documentElement.scrollWidth") == PHONE[0]
    corner, size = viewer.box()
    assert size[1] > 0.9 * PHONE[0] and corner[0] + size[0] < PHONE[1]
    spot = viewer.spot((10, 10), SHAPE)
    viewer.touch([spot], [spot])
    assert viewer.readouts() == hu[:, MIDDLE, 10, 10].tolist()
    viewer.touch([spot], [np.add(spot, (60, 0))])
    assert image_number(viewer) == 118
    far = viewer.spot((40, 56), SHAPE)
    viewer.touch([corner + size / 2], [far + 25])
    assert viewer.colour(far) == grey(hu[0, 17, 40, 56], 400, 40)
    assert viewer.run("return scrollY") == 0
    middle = viewer.spot((20, 20), SHAPE)
    pixel = viewer.spot((21, 21), SHAPE) - middle
    viewer.touch([middle - 25, middle + 25], [middle - 75, middle + 75])
    viewer.touch([middle + 6 * pixel], [middle + 6 * pixel])
    assert viewer.readouts() == hu[:, 17, 22, 22].tolist()


def test_keys_never_scroll_the_page_and_the_images_fill_the_screen(browser, address):
    for size, least in ((LAPTOP, 440), ((2560, 1440), 820)):
        viewer = Viewer(browser, address, size)
        corner, extent = viewer.box(2)
        assert extent[1] > least and corner[0] + extent[0] < size[1]
    viewer.run("document.body.style.height = '300vh'")
    viewer.press(Keys.DOWN, Keys.PAGE_DOWN, Keys.END)
    assert viewer.run("return scrollY") == 0


def test_lists_work_from_the_keyboard_alone(viewer):
    viewer.press(Keys.TAB, Keys.DOWN)
    assert "3 images" in viewer.chosen("series") and "(2 of 3)" in viewer.place


def test_print_is_black_on_white_with_the_images_and_no_controls(viewer):
    viewer.command("Emulation.setEmulatedMedia", media="print")
    colours = "s = getComputedStyle(arguments[0]); return [s.color, s.backgroundColor]"
    assert viewer.run(colours, viewer["body"]) == ["rgb(0, 0, 0)", "rgb(255, 255, 255)"]
    assert viewer.run(colours, viewer["figcaption"])[0] == "rgb(0, 0, 0)"
    assert not viewer["#controls"].is_displayed()
    assert "24 images" in viewer["#title"].text and "Image 113" in viewer.place
    page = np.array(Image.open(io.BytesIO(viewer.browser.get_screenshot_as_png())).convert("L"))
    y, x = viewer.spot((24, 32), SHAPE).astype(int)
    assert page[y - 40 : y + 40, x - 40 : x + 40].std() > 30
    viewer.command("Emulation.setEmulatedMedia", media="")
    document = base64.b64decode(viewer.browser.print_page())
    assert len(re.findall(rb"/Type /Page\b", document)) == 1
    assert len(re.findall(rb"/Subtype /Image", document)) >= 3


def test_uncertainty_lies_over_the_reconstruction(ctqfm, view, tmp_path):
    save(ct(small_scan(shape=(48, 48))), tmp_path / "in/0.dcm")
    command = ["reconstruct", "ct", tmp_path / "in", "--steps", 3, "--samples", 2]
    assert ctqfm(*command, "-o", tmp_path / "out").status == 0
    spread = hu_of(tmp_path / "out_std/0.dcm")
    pixel = np.unravel_index(spread.argmax(), spread.shape)
    for paths in ([tmp_path / "out"], [tmp_path / "in", tmp_path / "out"]):
        viewer = view(*paths)
        assert len({*viewer.colour(viewer.spot(pixel, (48, 48), 1), 1)}) == 1
        viewer.click("#overlay") if len(paths) == 1 else viewer.press("u")
        viewer.hover(spot := viewer.spot(pixel, (48, 48), 1))
        assert f"uncertainty {spread[pixel]:g} HU" in viewer.texts(".corner output")[1]
        assert len({*viewer.colour(spot, 1)}) > 1
        assert "Uncertainty" in viewer.texts(".heat:not([hidden]) span")


@pytest.mark.parametrize("level", [-900, 50_000])
def test_a_series_far_from_soft_tissue_opens_in_a_window_that_fits(view, tmp_path, level):
    noise = np.random.default_rng(0).normal(level, 20, SHAPE)
    noise[:8] = level - 2000  # as padding is
    viewer = view(save(ct(noise, intercept=level), tmp_path / "a.dcm"))
    greys = [viewer.colour(viewer.spot((20, column), SHAPE))[0] for column in range(0, 64, 4)]
    assert 90 < np.mean(greys) < 165 and np.std(greys) > 25
    assert not viewer["#layout"].is_displayed() and not viewer["#plane"].is_enabled()


def test_a_volume_in_any_order_of_axes_is_shown_as_radiologists_expect(view, tmp_path):
    values = np.random.default_rng(0).uniform(200, 900, (12, 14, 16)).astype("f4")
    values[0, 0, 0] = np.nan
    # Its axes run to the head, to the right and to the front.
    affine = np.array([[0, 1, 0, 0], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1.0]])
    nib.save(nib.Nifti1Image(values, affine), tmp_path / "mr.nii")
    viewer = view(tmp_path / "mr.nii")
    assert viewer.place.startswith("Coronal · Slice 9 · A 8 mm")
    viewer.press("a")
    viewer.type("number", 1)
    assert viewer.texts(".side") == ["A", "L", "P", "R"]
    assert read(viewer, (2, 3), (16, 14)) == pytest.approx([values[0, 10, 13]], rel=1e-4)
    viewer.hover(viewer.spot((15, 13), (16, 14)))
    assert viewer.texts(".corner output") == ["no value"]


def test_a_damaged_or_unpaired_slice_is_named_and_the_rest_go_on(view, tmp_path):
    hostile = "<img src=x onerror=alert(1)>"
    for side in (hostile, "after"):
        series(tmp_path / side, 3, SeriesDescription="</script><img src=x>")
    (tmp_path / "after/2.dcm").unlink()
    viewer = view(tmp_path / hostile, tmp_path / "after")
    damaged = tmp_path / hostile / "0.dcm"
    damaged.write_bytes(damaged.read_bytes()[:-999])
    viewer.press(Keys.UP)
    assert str(damaged) in viewer["#note"].text and not viewer[".corner"].is_displayed()
    spot = viewer.spot((48, 48), (96, 96))
    assert viewer.colour(spot) == [0, 0, 0]
    for _ in range(2):
        viewer.wheel(spot, 120)
    assert "no image that pairs" in viewer["#note"].text and viewer[".corner"].is_displayed()
    assert viewer.texts(".corner output") == ["no image"] * 2
    viewer.press("c")
    assert viewer["#note"].text.startswith("2 of the slices")
    assert hostile in viewer.chosen("series")
    assert not viewer.browser.find_elements("tag name", "img")
