from contextlib import closing

import pytest

from whowrote.evidence.events import VerdictEvent
from whowrote.ledger.intake import append, backlog, pack
from whowrote.ledger.judging import inbox, settle
from whowrote.ledger.opening import connect
from whowrote.settings import Settings

TURN = "1" * 16


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setattr(inbox, "CHUNK_EVENTS", 10)
    monkeypatch.setattr(inbox, "_FEW_REREAD", 10)
    monkeypatch.setattr(settle, "_REST", 10**6)
    with closing(connect(str(tmp_path / "ledger.db"))) as database:
        yield database


def add_ten(database, after):
    numbers = range(after + 1, after + 11)
    events = [
        VerdictEvent("host-process", n, n, TURN * 2, TURN, TURN, n, "safe", True) for n in numbers
    ]
    append(database, [pack(events)])


def test_a_growing_trace_is_judged_again_only_as_it_multiplies(database):
    background, steps = settle.Background(database, Settings()), []
    for after in range(0, 2000, 10):
        add_ten(database, after)
        steps.append(background.step())
    assert 5 < sum(map(bool, steps)) < 15
    assert sum(steps) + backlog(database) == 2000


def test_a_query_does_not_wait_for_the_rest_to_end(database):
    background = settle.Background(database, Settings())
    for after in range(0, 40, 10):
        add_ten(database, after)
        background.step()
    assert background.is_resting
    assert (settle.settle(database, Settings()), backlog(database)) == (10, 0)
