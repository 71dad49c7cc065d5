import pytest

from tests.support.scripted_model import ScriptedModel
from whowrote.sdk.producer import Producer

pytest.register_assert_rewrite("tests.integrations.contract")


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def evidence(monkeypatch):
    """Every event that this process emits, in order. Each still goes to the journal."""
    events, emit = [], Producer.emit

    def keep(producer, branch, event, *args, **options):
        with producer.lock:
            is_kept = emit(producer, branch, event, *args, **options)
            events.append(event)
        return is_kept

    monkeypatch.setattr(Producer, "emit", keep)
    return events
