"""A format 1 ledger's evidence moves into the log, whatever stops it on the way."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import whowrote
from tests.formats.answers import ask
from tests.formats.test_released import as_far_as
from tests.support.programs import run_script
from whowrote.ledger import schema
from whowrote.ledger.opening import connect
from whowrote.ledger.sqlite.text_blocks import Block
from whowrote.ledger.upkeep import upgrading

RELEASED = Path(__file__).with_name("1")
EXPECTED = json.loads((RELEASED / "answers.json").read_text())
KILLED = """
    import os, sys, whowrote
    from whowrote.ledger import schema
    from whowrote.ledger.upkeep import upgrading
    module, name = {"schema": schema, "upgrading": upgrading}[sys.argv[1]], sys.argv[2]
    real, calls = getattr(module, name), []
    def dying(*arguments):
        real(*arguments)
        calls.append(1)
        if len(calls) == int(sys.argv[3]):
            os.kill(os.getpid(), 9)
    setattr(module, name, dying)
    upgrading._TRACES_AT_ONCE = 2
    whowrote.open()
"""


@pytest.fixture
def old(tmp_path):
    shutil.copytree(RELEASED / "home", tmp_path / "home")
    return tmp_path / "home/ledger.db"


def load_into_postgres(path, url, monkeypatch):
    """Make a format 1 ledger with the fixture's rows. On this engine, `texts` is a plain table."""
    from whowrote.ledger.postgres import citus, setup

    made = [line.split()[2] for line in schema.MIGRATIONS[0].open() if "CREATE TABLE" in line]
    with monkeypatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:1])
        patch.setattr(schema, "VERSION", 1)
        patch.setattr(setup, "_SECOND_TUNING", ())
        patch.setattr(citus, "SHARDED_BY", {t: c for t, c in citus.SHARDED_BY.items() if t in made})
        database = connect(url)
    with closing(database), closing(sqlite3.connect(path)) as file, database.write() as session:
        for table in made:
            if table == "texts":
                blocks = map(Block._make, file.execute("SELECT last, body FROM text_blocks"))
                columns, rows = "id, trace, began, body", [r for b in blocks for r in b.rows()]
            else:
                cursor = file.execute(f"SELECT * FROM {table}")
                columns, rows = ", ".join(it[0] for it in cursor.description), cursor.fetchall()
            session.insert(table, columns, rows)
        session.advance_serial("inbox", "id")


def assert_whole():
    with whowrote.open() as ledger:
        assert as_far_as(EXPECTED, ask(ledger)) == EXPECTED
    assert whowrote.verify().verified


def test_it_opens_whole_after_a_kill_in_each_transaction(engine, old, monkeypatch):
    if engine == "postgres":
        load_into_postgres(old, whowrote.settings.load_settings().ledger_url, monkeypatch)
    run_script(KILLED, "schema", "migrate", 1, status=-9)
    for name, call in ("delete_traces", 1), ("store_traces", 2), ("_step", 1), ("add_notes", 1):
        run_script(KILLED, "upgrading", name, call, status=-9)
    assert_whole()
    whowrote.reindex()
    assert_whole()


def test_its_text_and_revisions_are_as_this_release_would_index_them(engine, old, monkeypatch):
    """Format 1 indexed no tool's name or disguised copy, and gave a trace's writes one tenant."""
    with closing(sqlite3.connect(old)) as file, file:
        file.execute(
            "UPDATE revisions SET tenant = 'other' WHERE trace IN (SELECT trace FROM traces)"
        )
    if engine == "postgres":
        load_into_postgres(old, whowrote.settings.load_settings().ledger_url, monkeypatch)

    def indexed():
        with whowrote.open() as ledger:
            assert ledger.blame("fetch_invoice").matches
            with ledger.database.read() as session:
                texts = {row[1:] for row in session.read_text(0, 1000)}
                return texts, set(session.run("SELECT * FROM revisions"))

    upgraded = indexed()
    whowrote.reindex()
    assert upgraded == indexed()


def test_it_shows_progress(old, monkeypatch, caplog):
    monkeypatch.setattr(upgrading, "_TRACES_AT_ONCE", 2)
    monkeypatch.setattr(upgrading, "_REPORT_SECONDS", 0)
    assert_whole()
    assert "upgrading the ledger" in caplog.text and ": 4 of " in caplog.text


def test_it_does_not_start_without_room(old, monkeypatch):
    before = old.read_bytes()
    usage = shutil.disk_usage(old)._replace(free=len(before))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(whowrote.LedgerError, match=r"free disk.*Nothing has been changed"):
        whowrote.open()
    assert old.read_bytes() == before


def test_a_damaged_trace_does_not_keep_the_rest_from_opening(old):
    with closing(sqlite3.connect(old)) as file, file:
        ((trace,),) = file.execute("SELECT MIN(trace) FROM traces")
        file.execute(
            "UPDATE traces SET evidence = substr(evidence, 1, 40) WHERE trace = ?", [trace]
        )
    with whowrote.open() as ledger:
        assert ledger.blame("the journal").matches
        with pytest.raises(whowrote.LedgerError, match="damaged"):
            ledger.show(trace)
    assert "has been lost" in whowrote.verify().problems[0]
