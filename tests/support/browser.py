"""A real Chromium, driven by Playwright. The `browser` fixture of conftest.py starts one."""

import shutil
from contextlib import contextmanager

# Without these, Chromium calls its maker's servers as it starts.
_FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --no-proxy-server"
)


def chromium_path():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def chromium():
    """A Playwright `Browser`. Each `new_context()` or `new_page()` of it has its own empty profile."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=_FLAGS.split())
        try:
            yield browser
        finally:
            browser.close()
