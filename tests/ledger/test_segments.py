"""SQLite's segments change where rows are, and never what a query finds."""

import re
import sqlite3
from contextlib import closing

import pytest

import whowrote
from tests.support.evidence import Sender, content
from whowrote.ledger.indexes.criteria import Criteria
from whowrote.ledger.indexes.turns import revisions_written_by
from whowrote.ledger.opening import connect, connect_even_if_partial
from whowrote.ledger.sqlite import segments
from whowrote.ledger.upkeep import tables
from whowrote.ledger.upkeep.copying import Copy

SEGMENTED = [table for table in tables.all_tables() if table.name in segments.TABLES]


def play(ledger):
    """Each turn reads a value before its write arrives, and is itself added to later."""
    sender, writer = Sender(ledger.database), Sender(ledger.database, "host-writer")
    writer._turns = 100
    for number in range(12):
        writer.whole_turn(f"value {number}", f"key {number % 5}")
        sender.open(user=f"user {number % 3}", session=f"session {number % 2}")
        sender.read(f"key {number % 5}", content=content(f"value {number}"))
        sender.read("unwritten", content=content("from before"))
        sender.send()
        ledger.overview()
        sender.write(f"copy {number}", "copies")
        sender.close()
        sender.send()
        if number % 4 == 3:
            writer.send()
        ledger.overview()


def rows_of(database):
    rows = {table.name: list(table.rows(database.read)) for table in SEGMENTED}
    return rows | {"names": [name for name, _ in rows["names"]]}  # any reader will do as a trace


def listed(database):
    with database.read() as session:
        return segments.listed(session)


@pytest.fixture
def divided(ledger, monkeypatch):
    monkeypatch.setattr(segments, "FULL_ROWS", 5)
    monkeypatch.setattr(segments, "MERGED_AT_ONCE", 7)
    play(ledger)
    assert len(listed(ledger.database)) > 10
    return ledger


@pytest.fixture
def undivided(tmp_path):
    connect(path := str(tmp_path / "undivided.db")).close()
    with whowrote.open(ledger=path) as ledger:
        play(ledger)
        assert listed(ledger.database) == (0,)
        return rows_of(ledger.database)


def test_the_rows_are_the_same_before_while_and_after_they_are_merged(undivided, divided):
    assert rows_of(divided.database) == undivided
    while divided.database.index_text():
        assert rows_of(divided.database) == undivided
    assert len(listed(divided.database)) == 2
    with divided.database.read() as session:
        assert not session.run("PRAGMA foreign_key_check")
        stray = "SELECT 1 FROM {} WHERE segment NOT IN (SELECT segment FROM segments)"
        assert not any(session.run(stray.format(table)) for table in segments.TABLES)


def test_a_late_write_reaches_a_read_that_has_been_merged(divided):
    reader, writer = Sender(divided.database, "host-r"), Sender(divided.database, "host-w")
    reader._turns, writer._turns, reader._seq, writer._seq = 200, 300, 900, 800
    turn = reader.open()
    reader.read("late", content=content("tea"))
    reader.send()
    for number in range(4):
        other = Sender(divided.database, f"host-{number}")
        other._turns = 400 + number
        other.whole_turn("filler"), other.whole_turn("more"), other.send(), divided.overview()
    while divided.database.index_text():
        pass
    writer.whole_turn("tea", "late")
    writer.send()
    assert divided.show(turn).turns[0].reads[0].reason == "digest"


def test_a_divided_ledger_is_copied_whole(divided, tmp_path):
    with closing(connect_even_if_partial(str(tmp_path / "copy.db"), create=True)) as target:
        Copy(divided.database, target).run()
        assert rows_of(target) == rows_of(divided.database)


def test_every_look_up_by_key_seeks(divided, monkeypatch):
    """A statement that `in_segments` does not recognise would still be right, but would scan."""
    statements, real = set(), sqlite3.connect

    def traced(*arguments, **named):
        connection = real(*arguments, **named)
        connection.set_trace_callback(statements.add)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    with whowrote.open() as ledger:
        (match,) = ledger.blame("value 3").matches
        ledger.show(match.turn[:15]), ledger.impact(match.revision), ledger.why("copy 3")
        ledger.log("copies"), ledger.audit(store="notes"), ledger.blame(match.revision)
        with ledger.snapshot() as snapshot:
            traces = {each.trace_id for each in ledger.turns().turns}
            assert len(revisions_written_by(snapshot.session, Criteria(user="user 2"), traces)) == 4
    whowrote.erase(user="user 1", apply=True)
    keyed = [
        (table, sql)
        for sql in statements
        for table, first in segments.TABLES.items()
        if re.search(f"(FROM|JOIN) {table} ", sql)
        and re.search(rf"( |{table}\.){first} (=|IN|>=) ", sql)
    ]
    assert len(keyed) > 10
    with closing(real(divided.database.name)) as file:
        for table, sql in keyed:
            steps = [row[3] for row in file.execute(f"EXPLAIN QUERY PLAN {sql}")]
            assert not re.search(f"SCAN {table}|{table} USING AUTOMATIC", str(steps)), sql
