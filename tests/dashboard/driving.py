"""Start the dashboard as a user does, and open it in headless Chromium."""

import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

from playwright.sync_api import TimeoutError as BrowserTimeout
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
WINDOW = {"width": 1400, "height": 900}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def dashboard(runs, *arguments, env=None):
    """Yield the address of `sonomatch dashboard`, once it has printed that."""
    port = free_port()
    command = [sys.executable, "-c", "from sonomatch.cli.main import main; main()", "dashboard"]
    command += [str(runs), "--port", str(port), *arguments]
    process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE)
    try:
        assert str(port).encode() in process.stdout.readline(), "the dashboard ended at once"
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.communicate()


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        try:
            yield browser
        finally:
            browser.close()


def settle(page):
    """Wait until the page's script has ended."""
    page.wait_for_selector('[data-test-script-state="notRunning"]')


def visit(page, title, text):
    """Click a page's link, and wait for `text` to show there."""
    page.get_by_role("link", name=title, exact=True).click()
    page.get_by_text(text).first.wait_for()
    settle(page)


def pick(page, label, option):
    entry = page.get_by_role("option", name=option, exact=True)
    settle(page)  # While blocks arrive, the list moves under the pointer.
    for _ in range(10):  # The list closes if the page is still scrolling or being redrawn.
        with suppress(BrowserTimeout):
            page.get_by_role("combobox", name=label).click()
            return entry.click(timeout=3000)
    raise AssertionError(f"{label} never offered {option}")
