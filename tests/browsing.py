"""Headless Chromium, and the viewer as a user works it."""

import os
import shutil

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.support.ui import Select, WebDriverWait

PHONE, LAPTOP = (390, 844), (1400, 900)


def chromium():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs Chromium and its driver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    quiet = "disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    for flag in f"headless disable-component-update disable-smooth-scrolling {quiet}".split():
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


class Viewer:
    """Each action waits until the page has drawn its result, and fails on a script's error."""

    def __init__(self, browser, address, size=LAPTOP):
        self.browser, is_phone = browser, size == PHONE
        browser.get("about:blank")
        screen = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": is_phone}
        self.command("Emulation.setDeviceMetricsOverride", **screen)
        self.command("Emulation.setTouchEmulationEnabled", enabled=is_phone)
        self.command("Emulation.setEmulatedMedia", media="")
        browser.get(address)
        self.settle()

    def command(self, name, **parameters):
        return self.browser.execute_cdp_cmd(name, parameters)

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def settle(self):
        idle = """requestAnimationFrame(() =>
            arguments[0](document.getElementById("viewer").ariaBusy === "false"))"""
        WebDriverWait(self.browser, 60, 0.01).until(lambda b: b.execute_async_script(idle))
        errors = [each for each in self.browser.get_log("browser") if each["source"] != "network"]
        assert not errors, errors

    def __getitem__(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.innerText)"
        return [text for text in self.run(script, selector) if text]

    @property
    def place(self):
        return self["#place"].text

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()
        self.settle()

    def click(self, selector):
        self[selector].click()
        self.settle()

    def choose(self, name, text):
        Select(self[f"#{name}"]).select_by_visible_text(text)
        self.settle()

    def chosen(self, name):
        return self.run("return arguments[0].selectedOptions[0].text", self[f"#{name}"])

    def type(self, name, value):
        keys = webdriver.Keys
        self[f"#{name}"].send_keys(keys.CONTROL, "a", keys.NULL, str(value), keys.ENTER)
        self.settle()

    def box(self, panel=0):
        """A canvas' top left corner and size in the window, as (y, x)."""
        script = """const canvas = document.querySelectorAll("canvas")[arguments[0]];
            const b = canvas.getBoundingClientRect();
            return [[b.top, b.left], [b.height, b.width]]"""
        return np.array(self.run(script, panel))

    def spot(self, pixel, shape, panel=0, mm=(1, 1)):
        """Where a pixel's centre is in the window, while the whole image is in view."""
        corner, size = self.box(panel)
        scale = np.multiply(mm, (size / np.multiply(shape, mm)).min())
        return corner + size / 2 + (np.add(pixel, 0.5) - np.divide(shape, 2)) * scale

    def mouse(self, kind, spot, **more):
        self.command("Input.dispatchMouseEvent", type=kind, y=spot[0], x=spot[1], **more)

    def hover(self, spot):
        self.mouse("mouseMoved", spot)
        self.settle()

    def drag(self, start, end, button="left", **more):
        self.mouse("mouseMoved", start)
        self.mouse("mousePressed", start, button=button, clickCount=1, **more)
        for spot in np.linspace(start, end, 3)[1:]:
            self.mouse("mouseMoved", spot, button=button, **more)
        self.mouse("mouseReleased", end, button=button, clickCount=1, **more)
        self.settle()

    def wheel(self, spot, pixels, **more):
        self.mouse("mouseWheel", spot, deltaX=0, deltaY=pixels, **more)
        self.settle()

    def touch(self, starts, ends):
        """Put a finger down at each start, and move them all to their ends."""
        for number, spots in enumerate(np.linspace(starts, ends, 6)):
            points = [{"y": y, "x": x, "id": i} for i, (y, x) in enumerate(spots)]
            kind = "touchMove" if number else "touchStart"
            self.command("Input.dispatchTouchEvent", type=kind, touchPoints=points)
        self.command("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
        self.settle()

    def readouts(self):
        """The first number in each image's corner."""
        return [number(text.split()[0]) for text in self.texts(".corner output")]

    def colour(self, spot, panel=0):
        """Red, green and blue at a spot in the window."""
        script = """const [panel, y, x] = arguments, c = document.querySelectorAll("canvas")[panel];
            return [...c.getContext("2d").getImageData(x, y, 1, 1).data.slice(0, 3)]"""
        return self.run(script, panel, *(spot - self.box(panel)[0]).tolist())


def number(text):
    return float(text.replace("\N{MINUS SIGN}", "-"))
