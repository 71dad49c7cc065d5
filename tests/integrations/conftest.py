import pytest

import whowrote
from tests.integrations.drivers.chroma import chroma_port  # noqa: F401
from tests.support.scripted_model import ScriptedModel
from whowrote.sdk.producer import Producer

pytest.register_assert_rewrite("tests.integrations.contract")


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
    events, append = [], Producer.append

    def keep(producer, branch, event, *args, **options):
        is_kept = append(producer, branch, event, *args, **options)
        events.append(event)
        return is_kept

    monkeypatch.setattr(Producer, "append", keep)
    return events
