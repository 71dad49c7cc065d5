import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

import whowrote
from tests.support.programs import run_script
from whowrote.evidence.events import Content, Identity, Intent, Open, Outcome, ReadEvent, Seen
from whowrote.ledger.database import write_meta
from whowrote.ledger.intake import append, pack
from whowrote.ledger.opening import connect
from whowrote.settings import load_settings

TRACE, TURN = "1" * 32, "2" * 16


def header(seq):
    return "host-process", seq, seq, TRACE, TURN, TURN, seq


WRITE = [Intent(*header(2), "store", "ns", "k", "put"), Outcome(*header(3), 2)]


def test_a_write_is_held_until_its_turn_arrives_and_the_database_enforces_that(engine, ledger):
    append(ledger.database, [pack(WRITE)])
    audit = ledger.audit()
    assert audit.account.held == 1 and "unattributed-write" in audit.rules
    with pytest.raises(whowrote.LedgerError, match=r"(?i)foreign key"):  # noqa: SIM117
        with ledger.database.write() as session:
            session.insert("writes", "trace, turn, revision, store", [(TRACE, TURN, "r", "s")])
    append(ledger.database, [pack([Open(*header(1), Identity(user="late"))])])
    assert (ledger.audit().account.held, ledger.log().revisions[0].user) == (0, "late")


def test_an_event_sent_in_two_versions_is_a_finding_and_both_are_kept(engine, ledger):
    changed = Intent(*header(2), "store", "ns", "other", "put")
    for events in ([Open(*header(1), Identity()), *WRITE], WRITE, [changed]):
        assert "conflict" not in ledger.audit().rules
        append(ledger.database, [pack(events)])
    (turn,) = ledger.show(TURN).turns
    assert (turn.status, {write.key for write in turn.writes}) == ("quarantined", {"k", "other"})
    assert ledger.audit().rules["conflict"] == 1


def test_a_ledger_from_a_newer_release_is_refused(engine):
    url = load_settings().ledger_url
    with connect(url).write() as session:
        write_meta(session, "format", 99)
    with pytest.raises(whowrote.LedgerError, match=r"format 99.*Upgrade whowrote"):
        connect(url)


def test_someone_elses_database_is_left_alone(tmp_path):
    path = tmp_path / "app.db"
    sqlite3.connect(path).execute("CREATE TABLE users (id)").connection.close()
    before = path.read_bytes()
    with pytest.raises(whowrote.LedgerError, match="not a whowrote ledger"):
        connect(str(path))
    assert path.read_bytes() == before


def test_many_starts_at_once_make_one_ledger(tmp_path):
    def start(_):
        append(connect(str(tmp_path / "ledger.db")), [pack(WRITE)])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(start, range(8)))
    with whowrote.open(ledger=str(tmp_path / "ledger.db")) as ledger:
        assert len(ledger.log("k").revisions) == 1


def test_judgements_follow_the_settings_that_they_are_asked_under(monkeypatch, tmp_path):
    put = Intent(*header(2), "store", "ns", "k", "put", Content("a" * 32))
    seen = [Seen("ns", "k", Content("b" * 32))]
    read = ReadEvent("other-host", 1, 10**9, "3" * 32, "4" * 16, "", 0, "store", 10**9, seen)
    append(connect(str(tmp_path / "l.db")), [pack([put, WRITE[1], read])])
    for skew, reason in (("0.25", "bypass"), ("2", "older-than-install")):
        monkeypatch.setenv("WHOWROTE_SKEW", skew)
        with whowrote.open(ledger=str(tmp_path / "l.db")) as ledger:
            assert ledger.show("3" * 32).turns[0].reads[0].reason == reason


def test_text_is_found_alike_before_and_after_it_is_indexed(engine, ledger):
    def found():
        return [len(ledger.blame(text).matches) for text in ("STRASSE 7", '"7', "7 or", "ß", "z")]

    store = whowrote.watch({})
    with whowrote.turn():
        store["a"], store["b"] = "Straße 7", 'say "7 OR 8"'
    before = found()
    while ledger.database.index_text():
        pass
    assert before == found() == [1, 1, 1, 1, 0]


def test_a_late_write_of_an_unknown_value_unsettles_a_verified_read(ledger):
    value, reader = Content("a" * 32), "3" * 32
    put = Intent(*header(2), "store", "ns", "k", "put", value)
    seen = [Seen("ns", "k", value)]
    read = ReadEvent("host-reader", 1, 20, reader, "4" * 16, "", 0, "store", 10, seen)
    unfinished = Intent("host-late", 1, 15, "5" * 32, "6" * 16, "", 0, "store", "ns", "k", "put")
    for events, reason in (([put, WRITE[1], read], "digest"), ([unfinished], "incomparable")):
        append(ledger.database, [pack(events)])
        assert ledger.show(reader).turns[0].reads[0].reason == reason


def test_a_ledger_from_before_the_first_format_is_refused(engine):
    url = load_settings().ledger_url
    with connect(url).write() as session:
        session.run("UPDATE meta SET name = 'version' WHERE name = 'format'")
    with pytest.raises(whowrote.LedgerError, match="before format 1"):
        connect(url)


def test_an_old_sqlite_is_refused_with_the_version_that_is_needed(tmp_path):
    program = """
        import sqlite3, sys
        sqlite3.sqlite_version, sqlite3.sqlite_version_info = "3.26.0", (3, 26, 0)
        from whowrote.cli import main
        sys.argv[1:] = ["audit"]
        main()
    """
    message = " ".join(run_script(program, status=2).stderr.split())
    assert "version 3.26.0, is too old" in message and "needs SQLite 3.33 or later" in message
