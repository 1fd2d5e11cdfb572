"""The system's Chromium, driven by Playwright. Playwright's own browsers are never downloaded."""

import os
import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def chromium():
    """Without Chromium a test is skipped, except in CI, where that would hide the pages' only tests."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)
