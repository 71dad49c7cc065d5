import os
import re
import shutil
from types import SimpleNamespace

import pytest
from starlette.testclient import TestClient

import whowrote
from tests.support.collector import Collector
from tests.support.story import tell_story
from tests.web import evidence
from whowrote import runtime
from whowrote.collector.permissions import Permissions
from whowrote.sdk import producer
from whowrote.web.app import make_app

SENDING, READING = "sending-token-0123456789", "reading-token-0123456789"
_IS_LOCAL = re.compile(r"https?://127\.0\.0\.1:|file://").match


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """A real server, with tokens, on a ledger that no test changes. Every grace period is over."""
    home = tmp_path_factory.mktemp("site")
    whowrote.init(home=home, endpoint="", ledger="")
    story, hostile = tell_story(), evidence.write_hostile_text()
    broken, crowd = evidence.break_rules(), evidence.write_a_crowd()
    runtime.reset()
    producer.stores.clear()
    with Collector(home, token=SENDING, read_token=READING, grace=0) as server:
        with whowrote.open(home, endpoint="", ledger="") as ledger:
            hostile.time = ledger.show(hostile.writer).turns[0].sources[0].time
            ids = {
                name: ledger.blame(text).matches[-1].revision
                for name, text in evidence.REVISIONS.items()
            }
        yield SimpleNamespace(
            server=server,
            url=server.url,
            home=home,
            sending=SENDING,
            reading=READING,
            story=story,
            hostile=hostile,
            broken=broken,
            crowd=crowd,
            ids=SimpleNamespace(**ids),
        )
    assert not [line for line in server.lines if "traceback" in line]


@pytest.fixture
def client(ledger):
    """The app in this process, on a ledger of the test's own."""
    return TestClient(make_app(ledger.database, ledger.settings, Permissions(ledger.settings)))


@pytest.fixture
def open_browser(browser):
    """Gives a function that opens a window. A console error, or another host's request, fails."""
    contexts, faults = [], []

    def note(message):
        if not re.search("status of (403|409|504)", message.text):  # tests ask for these refusals
            faults.append(message.text)

    def open_window(url, width=1280, **options):
        viewport = {"width": width, "height": 900}
        contexts.append(browser.new_context(base_url=url, viewport=viewport, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(30_000)
        # Chromium says so when a test fills a field before the page's autofocus has run.
        page.on("console", lambda said: said.text.startswith("Autofocus processing") or note(said))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda sent: _IS_LOCAL(sent.url) or faults.append(sent.url))
        return page

    yield open_window
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        yield launched
        launched.close()
