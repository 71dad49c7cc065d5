import os

import pytest

import whowrote
from whowrote import runtime
from whowrote.sdk import producer

os.environ.update(
    ANONYMIZED_TELEMETRY="False",
    MEM0_TELEMETRY="False",
    LANGSMITH_TRACING="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
)


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """No test sees the developer's settings, or another test's producer."""
    for name in list(os.environ):
        if name.startswith("WHOWROTE_") and not name.startswith("WHOWROTE_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("WHOWROTE_HOME", str(tmp_path / "home"))
    yield
    runtime.reset()
    producer.stores.clear()


@pytest.fixture
def home(tmp_path):
    whowrote.init()
    return tmp_path / "home"


@pytest.fixture
def ledger(home):
    with whowrote.open() as opened:
        yield opened
