"""Playwright actions, and the checks that every page must pass."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

AXE_PATH = Path(__file__).parents[2] / "node_modules" / "axe-core" / "axe.min.js"
PHONE = {"width": 320, "height": 640}
DESKTOP = {"width": 1280, "height": 800}
MARKUP = '<img src=x onerror="alert(1)"><b>bold</b>'
UPLOAD = "/admin/datasets/new/upload"
# The headless shell has no window or toolbar to draw, and needs less than half the CPU time.
CHROMIUM_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser")


@contextmanager
def launch_chromium():
    path = next(filter(None, map(shutil.which, CHROMIUM_NAMES)), None)
    if path is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


def check_page(page, name):
    """Assert that `page` has no serious accessibility violation and no horizontal overflow.

    If ASKLESS_SCREENSHOTS names a directory, also save a screenshot there at both widths.
    """
    if not AXE_PATH.exists():
        pytest.skip("axe-core is not installed: run `npm install`")
    page.wait_for_load_state()
    original_viewport = page.viewport_size
    for device, viewport in (("phone", PHONE), ("desktop", DESKTOP)):
        page.set_viewport_size(viewport)
        if output_directory := os.environ.get("ASKLESS_SCREENSHOTS"):
            path = Path(output_directory) / f"{name}-{device}.png"
            page.screenshot(path=path, full_page=True, caret="initial")
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"], name
    page.set_viewport_size(original_viewport)
    page.evaluate(AXE_PATH.read_text())
    result = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")
    serious_violations = [
        (violation["id"], [node["html"] for node in violation["nodes"]])
        for violation in result["violations"]
        if violation["impact"] in ("serious", "critical")
    ]
    assert not serious_violations, name


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def click_link(page, name):
    page.locator("main").get_by_role("link", name=name, exact=True).first.click()


def click_text(page, text):
    page.get_by_text(text, exact=True).first.click()


def select_file(page, content, name="responses.csv", label="File"):
    file = {"name": name, "mimeType": "text/csv", "buffer": content.encode()}
    page.get_by_label(label, exact=True).set_input_files(file)


def download_file(page, click, name):
    """Return the text of the file that `click(page, name)` downloads."""
    with page.expect_download() as download:
        click(page, name)
    return download.value.path().read_text("utf-8")


def get_url_id(page):
    """Return the last path segment of the page's URL."""
    return page.url.rpartition("/")[2]


def answer_question(page, label, button_name="Next"):
    page.get_by_label(label).check()
    with page.expect_navigation():
        page.get_by_role("button", name=button_name).click()


def complete_questionnaire(page, label):
    """Answer every remaining question with the option `label`."""
    while page.get_by_role("radio").count():
        answer_question(page, label)
