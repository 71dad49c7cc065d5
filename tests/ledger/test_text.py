import random
from contextlib import closing

import pytest

import whowrote
from whowrote.ledger import sqlite_text, tables
from whowrote.ledger.database import connect


@pytest.mark.parametrize("disorder", [0, 10, 1000])
def test_a_search_gives_the_oldest_rows_however_they_arrived(tmp_path, monkeypatch, disorder):
    monkeypatch.setattr(sqlite_text, "STEP", 120)
    monkeypatch.setattr(sqlite_text, "FEW_LATECOMERS", 20)
    rng = random.Random(disorder)
    bodies = ["green tea", "tea " * 400, "coffee " * 400 + "green", "milk"]
    rows = [
        (id, f"t{id}", id // 2 + rng.randint(0, disorder), rng.choice(bodies))
        for id in range(1, 200)
    ]
    with closing(connect(str(tmp_path / "ledger.db"))) as database:
        with database.write() as session:
            session.insert("texts", "id, trace, began, body", rows)
        for _ in ("none indexed", "some", "all"):
            with database.read() as session:
                for needle in ("tea", "green", "ee", "absent"):
                    oldest = sorted((at, trace) for _, trace, at, body in rows if needle in body)
                    for limit in (1, 7, 40, 500):
                        assert session.find_text(needle, limit) == oldest[:limit]
            database.index_text()
        (texts,) = (table for table in tables.all_tables() if table.name == "texts")
        assert list(texts.rows(database.read)) == rows


def test_blame_gives_the_oldest_matches_though_a_longer_turn_began_first(engine, home, ledger):
    store = whowrote.watch({}, name="notes")
    with whowrote.turn(user="slow") as slow:
        store["first"] = "tea"
        ticket = slow.handoff()
    with whowrote.turn(user="quick"):
        store["second"] = "tea"
    with whowrote.resume(ticket):
        store["third"] = "tea"
    with whowrote.turn(user="quick"):
        store["fourth"] = "tea"
    found = ledger.blame("tea", limit=2)
    assert [match.key for match in found.matches] == ["first", "second"] and found.more == 2


def test_blame_looks_past_any_number_of_matches_that_a_filter_leaves_out(home, ledger):
    store = whowrote.watch({}, name="notes")
    for number in range(450):
        with whowrote.turn(user=f"u{number}"):
            store[str(number)] = "tea"
    found = ledger.blame("tea", user="u449", limit=1)
    assert [match.key for match in found.matches] == ["449"] and not found.more
