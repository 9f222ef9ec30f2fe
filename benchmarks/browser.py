"""Headless Chromium, and `autoatria review` in a process of its own, for the page's benchmark and tests."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
LAPTOP = {"width": 1366, "height": 680}
# The browser can then reach nothing but this machine.
_OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server", "--disable-quic"]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[*_OFFLINE, "--disable-gpu"])
        yield browser
        browser.close()


@contextmanager
def reviewing(folder):
    """Yield the address that the command prints, and its process, which is killed afterwards."""
    command = [sys.executable, "-m", "autoatria", "review", str(folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line))), process
        finally:
            process.kill()
