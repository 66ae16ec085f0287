"""python docs/case_sheet.py: remake the README's picture.

The picture is the case sheet of `sonomatch assess` for one simulated scan. It needs Chromium.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

SCAN = "practice/dicom/IM0030.dcm"
COMMANDS = (
    "sonomatch data simulate practice --export --masses 40",
    f"sonomatch assess {SCAN} --out results",
)

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    for command in COMMANDS:
        subprocess.run(command.split(), cwd=folder, check=True)
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 760, "height": 1200})
    page.goto(Path(folder, "results/cases.html").as_uri(), wait_until="networkidle")
    page.locator(".case").screenshot(path=Path(__file__).with_suffix(".jpg"), quality=82)
    browser.close()
