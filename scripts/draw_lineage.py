"""Draws docs/images/lineage.png: the demo's lineage graph, as Chromium shows it.

It needs the `dev` extra, and `chromium` on the PATH.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

PICTURE = Path(__file__).parent.parent / "docs" / "images" / "lineage.png"


def photograph(url):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 1000}, device_scale_factor=1.5)
        page.goto(url)
        page.locator("#lineage").screenshot(path=PICTURE)


def main():
    command = [sys.executable, "-m", "whowrote", "demo", "--serve"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as demo,
    ):
        try:
            photograph(next(w for line in demo.stdout for w in line.split() if "://" in w))
        finally:
            demo.terminate()
    print(PICTURE)


if __name__ == "__main__":
    main()
