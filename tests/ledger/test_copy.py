import json
import subprocess
from contextlib import closing, contextmanager

import pytest

import whowrote
from tests.support import spans
from tests.support.collector import WHOWROTE
from tests.support.programs import whowrote_cli
from tests.support.story import tell_story
from whowrote import runtime
from whowrote.errors import LedgerError, UsageError
from whowrote.ledger import schema
from whowrote.ledger.database import Parcel
from whowrote.ledger.intake import append, backlog
from whowrote.ledger.judging.filing import Filing
from whowrote.ledger.opening import connect, connect_even_if_partial
from whowrote.ledger.upkeep import copying, tables
from whowrote.settings import load_settings


@pytest.fixture
def target(engine, request, tmp_path):
    """A place on the other engine."""
    return request.getfixturevalue("postgres_url") if engine == "sqlite" else str(tmp_path / "b.db")


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    monkeypatch.setattr(tables, "PAGE_ROWS", 3)
    monkeypatch.setattr(copying, "PAGE_ROWS", 5)


def copy(source, target, meddle=lambda stage, done: None):
    @contextmanager
    def progress(stage, total):
        steps = []
        yield lambda amount: (steps.append(amount), meddle(stage, sum(steps) / total))

    with closing(connect_even_if_partial(target, create=True)) as database:
        job = copying.Copy(source, database, progress)
        job.run()
        return job


def contents(database):
    with database.read() as session:
        return {
            table.name: table.page(session, (), 10**6)
            for table in tables.all_tables()
            if table.name != "meta"
        }


def test_a_copy_answers_as_its_source_and_takes_more_evidence(target, ledger, tmp_path):
    story = tell_story()
    with whowrote.turn():
        story.store["nul\0"] = "Straße \0 記憶"
    runtime.reset()
    ledger.audit()
    while ledger.database.index_text():
        pass
    command = [*WHOWROTE, "copy", load_settings().ledger or load_settings().home, target, "--json"]
    first, again = (json.loads(subprocess.check_output(command)) for _ in range(2))
    assert (first["rows"]["turns"], first["written"] > 30, again["written"]) == (7, True, 0)
    with whowrote.open(tmp_path / "elsewhere", ledger=target) as copied:
        for text in ("9999", "strasse"):
            assert copied.blame(text).matches == ledger.blame(text).matches != []


@pytest.mark.parametrize("to", ["sqlite", "postgres"])
def test_the_text_of_spans_is_copied_and_can_be_erased_from_the_copy(
    to, ledger, request, tmp_path, monkeypatch
):
    """SQLite reads that text from the log, and keeps no copy of it in `texts`."""
    target = request.getfixturevalue("postgres_url") if to == "postgres" else f"{tmp_path}/b.db"
    write = spans.operation("create_memory", {"user.id": "ann", **spans.records(m="Likes quokkas")})
    whowrote_cli("import", "-", input=spans.as_json(spans.request(write)).decode())
    (match,) = ledger.blame("quokkas").matches
    copy(ledger.database, target)

    monkeypatch.setenv("WHOWROTE_LEDGER", target)
    runtime.reset()
    with whowrote.open() as copied:
        assert copied.blame("quokkas").matches == [match]
        while copied.database.index_text():
            pass
        whowrote.erase(user="ann", apply=True)
        assert "quokkas" not in str(contents(copied.database)["texts"])
        assert whowrote.verify().verified


def test_evidence_that_is_not_yet_judged_is_copied_and_later_appends_follow_it(target):
    with closing(connect(load_settings().ledger_url)) as source:
        append(source, [Parcel(1, b"a"), Parcel(2, b"b")])
        copy(source, target)
    with closing(connect(target)) as copied:
        append(copied, [Parcel(4, b"c")])
        assert backlog(copied) == 7


def test_a_copy_is_of_one_moment_while_the_source_is_written_to(target, ledger):
    story = tell_story()
    whowrote.flush()
    ledger.audit()
    before, writes = contents(ledger.database), []

    def write(stage, done):
        if len(writes) < 3:
            with whowrote.turn():
                story.store["a"] = f"version {len(writes)}"
            writes.append(ledger.audit())

    copy(ledger.database, target, write)
    with closing(connect(target)) as copied:
        assert contents(copied) == before != contents(ledger.database)


def test_an_interrupted_copy_is_unusable_until_resumed_whatever_has_changed(target, ledger):
    story = tell_story()
    with whowrote.turn():
        ticket = whowrote.current_turn().handoff()
        story.store["d"] = "half done"
    gone = ledger.show(story.t2).turns[0].trace_id

    def interrupt(stage, done):
        if done > 0.9:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        copy(ledger.database, target, interrupt)
    with pytest.raises(LedgerError, match="unfinished copy"):
        connect(target)
    with whowrote.resume(ticket):
        story.store["d"] = "done"
    runtime.reset()  # so that nothing more is shipped
    ledger.audit()
    with ledger.database.write() as session:
        Filing(session, ledger.settings).replace({gone: []})
    resumed = copy(ledger.database, target)
    assert 0 < resumed.written < sum(resumed.rows.values())
    with closing(connect(target)) as copied:
        assert contents(copied) == contents(ledger.database)


def test_a_table_from_a_later_migration_is_copied_too(target, tmp_path, monkeypatch):
    later = tmp_path / "later.sql"
    later.write_text("CREATE TABLE later (b {blob}, a {text} NOT NULL, PRIMARY KEY (a));")
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, later])
    rows = [(f"{'aBé_𝄞'[n % 5]}{n}", bytes([n]) if n % 2 else None) for n in range(20)]
    with closing(connect(load_settings().ledger_url)) as source:
        with source.write() as session:
            session.insert("later", "a, b", rows)
        copy(source, target)
    with closing(connect(target)) as copied:
        assert contents(copied)["later"] == sorted(rows)


def test_a_copy_that_was_tampered_with_fails_its_comparison(ledger, tmp_path):
    tell_story()
    ledger.audit()
    target = str(tmp_path / "b.db")

    def tamper(stage, done):
        if (stage, done) == ("Copying", 1):
            with connect_even_if_partial(target, create=False).write() as session:
                session.run("UPDATE turns SET tenant = 'other' WHERE user_id = 'u2'")

    with pytest.raises(LedgerError, match="differs from its source in the table turns"):
        copy(ledger.database, target, tamper)


def test_a_ledger_in_use_is_never_overwritten(ledger, tmp_path):
    tell_story()
    ledger.audit()
    other = connect(str(tmp_path / "b.db"))
    append(other, [Parcel(1, b"its own")])
    before = contents(other)
    with pytest.raises(UsageError, match="has been used"):
        copy(ledger.database, other.name)
    with pytest.raises(UsageError, match="both the source and the target"):
        copy(other, other.name)
    assert contents(other) == before


def test_a_missing_source_makes_no_target(tmp_path):
    command = [*WHOWROTE, "copy", "absent.db", "b.db"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "There is no ledger at" in done.stderr
