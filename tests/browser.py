"""Opening a page in a real browser."""

import shutil
from contextlib import contextmanager

import pytest

PHONE = {"viewport": {"width": 375, "height": 740}}
PAPER = {"viewport": {"width": 718, "height": 1000}}  # the printed width of A4


@contextmanager
def browsing(path, **view):
    """The page in Chromium. A script's error, or a request for anything but a file, fails."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(**view)
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))
        page.goto(path.as_uri())
        yield page
        assert not faults


def contrast(page, selector):
    """How far the text's brightness lies above that of the page, from -255 to 255."""
    script = """element => {
        const probe = document.body.appendChild(document.createElement("i"));
        probe.style.color = "Canvas";
        const light = colour => colour.match(/[\\d.]+/g).slice(0, 3).reduce((a, b) => a + b / 3, 0);
        return light(getComputedStyle(element).color) - light(getComputedStyle(probe).color);
    }"""
    return page.locator(selector).first.evaluate(script)
