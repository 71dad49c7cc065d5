import os
import shutil
from types import SimpleNamespace

import pytest

import whowrote
from tests.support.collector import Collector
from tests.support.story import tell_story
from tests.web import evidence
from whowrote import runtime
from whowrote.sdk import producer

SENDING, READING = "sending-token-0123456789", "reading-token-0123456789"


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


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium)
        yield launched
        launched.close()
