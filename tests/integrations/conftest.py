import pytest

import whowrote
from tests.integrations.drivers.chroma import chroma_port  # noqa: F401
from tests.support.scripted_model import ScriptedModel
from whowrote.testing.fixtures import collect_events


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def digests_only(home, monkeypatch):
    monkeypatch.setenv("WHOWROTE_DIGEST_KEY", "a key for this test")
    whowrote.init(content=False)


@pytest.fixture
def evidence(monkeypatch):
    """Every event that this process emits, in order. Each still goes to the journal."""
    return collect_events(monkeypatch)
