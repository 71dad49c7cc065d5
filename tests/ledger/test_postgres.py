"""What a shared server adds. These run on any server, Citus included."""

import os
import socket
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

import whowrote
from tests.support.collector import eventually
from tests.support.postgres import WAITERS, has_citus, sql
from whowrote.errors import DeadlineError, LedgerError, UsageError
from whowrote.evidence.events import Identity, Open
from whowrote.ledger.database import BusyError, TransientError, deadline, retrying
from whowrote.ledger.intake import append, backlog, pack
from whowrote.ledger.judging.settle import Background, settle
from whowrote.ledger.opening import connect
from whowrote.ledger.postgres import citus, pool
from whowrote.ledger.postgres import database as postgres
from whowrote.settings import Settings


@pytest.fixture
def opened(postgres_url):
    """Each call opens the one ledger again, as another process would."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(connect(postgres_url)))


def opening(number):
    turn = f"{number:016x}"
    return pack([Open("host-process", number, number, turn * 2, turn, turn, 1, Identity())])


def test_many_starts_at_once_make_one_ledger(opened):
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda number: append(opened(), [opening(number)]), range(1, 7)))
    assert settle(opened(), Settings()) == 6


def test_a_migration_that_meets_a_deadlock_is_tried_again(opened, monkeypatch):
    migrate, failures = postgres.setup.migrate, [TransientError("deadlock detected")]

    def unlucky(*arguments):
        migrate(*arguments)
        if failures:
            raise failures.pop()

    monkeypatch.setattr(postgres.setup, "migrate", unlucky)
    assert (backlog(opened()), failures) == (0, [])


def test_many_rows_at_once_give_what_one_at_a_time_would(opened):
    rows = [(f"r{n % 7}", n, f"t{n}", "v", None, None, n * 2**40, 1, 0, 0) for n in range(60)]
    columns = "record, until, trace, revision, digest, host, written, verified, answers, quoting"
    asked = [(f"r{n % 9}", None if n == 3 else n) for n in range(20)] * 2
    where = "FROM reads WHERE record = ? AND until >= ?"
    others = "SELECT trace FROM reads WHERE record = ? AND until < "
    others += "(SELECT MAX(until) FROM reads WHERE record = ?) ORDER BY until"
    with opened().write() as session:
        session.insert("reads", columns, [*rows, (*rows[0][:4], "second", *rows[0][5:])])
        assert sorted(session.run(f"SELECT {columns} FROM reads")) == sorted(rows)
        for query in (
            f"SELECT trace, digest, until % 2 {where} ORDER BY until DESC LIMIT 3",
            f"SELECT SUM(written), SUM(verified), COUNT(*) {where}",
            f"SELECT revision, SUM(verified) {where} GROUP BY revision",
        ):
            assert session.each(query, asked) == [session.run(query, *row) for row in asked]
        for step in 0, 1:  # on Citus, the second needs two shards
            pairs = [(f"r{n % 7}", f"r{(n + step) % 7}") for n in range(12)]
            assert session.each(others, pairs) == [session.run(others, *row) for row in pairs]
        session.delete("reads", "record, until", [row[:2] for row in rows[:50]] * 2)
        ((total,),) = session.run("SELECT SUM(until) FROM reads WHERE trace NOT IN (?*)", ["t59"])
    assert (total, type(total)) == (sum(range(50, 59)), int)


def test_names_too_long_for_an_index_hold_nothing_up(engine, ledger):
    user, other, name = (os.urandom(4000).hex() for _ in range(3))
    store = whowrote.watch({}, name=name)
    with whowrote.turn(user=user + other, credential=(name, 1)):
        whowrote.rotate(name, generation=2)
    assert ledger.audit().rules == {}
    with whowrote.turn(user=user, session=other, credential=(name, 1)) as late:
        store["k"] = "v"
    assert ledger.show(late.id).turns[0].status == "quarantined"
    assert [turn.turn for turn in ledger.export(user=user, incomplete=True)] == [late.id]


def test_wildcards_in_a_search_are_plain_text_before_and_after_indexing(opened):
    bodies = ["100% sure", "1000 sure", "a_b", "axb", "c:\\dir", "c:dir", "naïve 記憶です"]
    needles = ["100%", "a_b", "c:\\d", "\\", "ïve 記憶で", "b"]
    database = opened()
    with database.write() as session:
        rows = [(id, str(id), 0, body) for id, body in enumerate(bodies)]
        session.insert("texts", "id, trace, began, body", rows)
    for waiting in (7, 0):
        with database.read() as session:
            assert len(session.unindexed_text(9)) == waiting
            found = ["".join(sorted(row[1] for row in session.find_text(n, 9))) for n in needles]
        assert found == ["0", "2", "4", "4", "6", "23"]
        database.index_text()


def test_while_one_judges_the_others_append_and_do_not_queue(opened, postgres_url):
    judge, other = opened(), opened()
    settle(other, Settings())
    with ThreadPoolExecutor(3) as threads, judge.write():
        append(other, [opening(1)])
        assert (Background(other, Settings()).step(), backlog(other)) == (0, 1)
        with pytest.raises(BusyError), other.write(wait=False):
            pass
        queries = [threads.submit(settle, other, Settings()) for _ in range(3)]
        assert len(eventually(lambda: sql(postgres_url, WAITERS))) == 1  # for the whole process
    assert sum(query.result() for query in queries) == 1


def test_slow_queries_use_few_connections_and_keep_no_append_waiting(opened, monkeypatch):
    database = opened()
    monkeypatch.setattr(pool, "WAIT_SECONDS", 0.05)
    with ExitStack() as queries:
        for _ in range(pool.LIMITS["read"]):
            queries.enter_context(database.read())
        with pytest.raises(LedgerError, match="is busy"), database.read():
            pass
        append(database, [opening(1)])
    assert backlog(database) == 1


def test_a_holder_that_hangs_loses_the_lock_and_a_slow_one_gets_longer(opened, monkeypatch):
    other = opened()
    monkeypatch.setattr(postgres, "PATIENCE_SECONDS", 0.5)
    slow = opened()
    with pytest.raises(TransientError), slow.write() as session:
        session.insert("acks", "finding, time, reason", [("f", 0, "lost")])
        with other.write() as next_session:
            assert next_session.run("SELECT * FROM acks") == []
    with slow.write() as session:
        assert session.run("SHOW idle_in_transaction_session_timeout") == [("1s",)]


def test_a_holder_that_hangs_in_mid_exchange_is_evicted(opened, monkeypatch):
    hung, other = opened(), opened()
    monkeypatch.setattr(postgres, "PATIENCE_SECONDS", 0.2)
    with pytest.raises(LedgerError), hung.write() as session:
        session._connection.pgconn.send_query(b"SELECT repeat('x', 30000000)")  # and never reads
        with other.write() as next_session:
            next_session.insert("acks", "finding, time, reason", [("f", 0, "had its turn")])
    with other.read() as session:
        assert session.run("SELECT reason FROM acks") == [("had its turn",)]


def test_judging_goes_on_when_its_connection_is_cut(opened, postgres_url):
    database = opened()
    settle(database, Settings())
    append(database, [opening(1)])
    with ThreadPoolExecutor(1) as threads, opened().write():
        judged = threads.submit(settle, database, Settings())
        ((waiter,),) = eventually(lambda: sql(postgres_url, WAITERS))
        sql(postgres_url, "SELECT pg_terminate_backend(%s::int, 5000::bigint)", waiter)
    assert judged.result() == 1


def test_a_deadlock_is_retried(opened):
    database, both_hold_one, attempts = opened(), threading.Barrier(2), []

    def lock(first, second):
        attempts.append(first)
        with database.write(exclusive=False) as session:
            session.insert("acks", "finding, time, reason", [(first, 0, "")])
            if len(attempts) <= 2:
                both_hold_one.wait(30)
            session.insert("acks", "finding, time, reason", [(second, 0, "")])

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda keys: retrying(lambda: lock(*keys)), ["ab", "ba"]))
    assert len(attempts) == 3


def test_a_query_stops_at_its_deadline(opened):
    database = opened()
    token = deadline.set(time.monotonic() + 0.1)
    with pytest.raises(DeadlineError), database.read() as session:
        session.run("SELECT pg_sleep(60)")
    deadline.reset(token)
    assert backlog(database) == 0


def test_a_read_sees_one_moment_in_every_table(opened):
    database = opened()
    append(database, [opening(number) for number in range(1, 41)])
    with database.read() as session:
        session.run("SELECT 1 FROM meta")
        settle(database, Settings())
        for table, count in {"inbox": 40, "names": 0, "traces": 0, "turns": 0}.items():
            assert session.run(f"SELECT COUNT(*) FROM {table}") == [(count,)]


def test_where_there_is_citus_the_large_tables_are_sharded(opened, postgres_url):
    opened()
    if has_citus(postgres_url):
        listed = """SELECT table_name::text, distribution_column FROM citus_tables
            WHERE pg_table_is_visible(table_name)"""
        assert dict(sql(postgres_url, listed)) == citus.SHARDED_BY
    for table, column in citus.SHARDED_BY.items():  # Citus requires it of every unique index
        unique = """SELECT indexdef FROM pg_indexes WHERE schemaname = current_schema
            AND tablename = %s AND indexdef LIKE 'CREATE UNIQUE%%'"""
        keys = [
            index.partition("(")[2].lstrip('"') for (index,) in sql(postgres_url, unique, table)
        ]
        assert keys and all(key.startswith(column) for key in keys)


def test_a_schema_with_other_tables_is_left_alone(postgres_url):
    sql(postgres_url, "CREATE TABLE meta (title text)")
    with pytest.raises(LedgerError, match=r"other tables, such as meta.*CREATE SCHEMA"):
        connect(postgres_url)
    assert len(sql(postgres_url, "SELECT FROM pg_tables WHERE schemaname = current_schema")) == 1


def test_a_missing_schema_is_named_as_the_cause(postgres_url):
    with pytest.raises(LedgerError, match="No schema on the search_path"):
        connect(postgres_url.partition("%3D")[0] + "%3Dnowhere")


def test_an_error_quotes_no_row(opened):
    with pytest.raises(LedgerError) as caught, opened().write() as session:
        session.insert("acks", "finding, time, reason", [("a" + " memory", None, "")])
    assert "a memory" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://u:{0}@127.0.0.1:{1}/db",
        "postgresql://127.0.0.1:{1}/db?password={0}",
        "postgresql://u:p@{0}@127.0.0.1:{1}/db",
        "postgresql://u:{0}/{0}@127.0.0.1:{1}/db",
        "postgresql://u:{0}%zz@127.0.0.1:{1}/db",
        "postgresql://u:{0}%ff@127.0.0.1:{1}/db",
        "postgresql://u:{0}@127.0.0.1:{1}/db?nonsense=1",
        "postgresql://127.0.0.1:{0}/db",
        "postgresql:/u:{0}@127.0.0.1:{1}/db",
        "host=127.0.0.1 port={1} password={0}",
    ],
)
def test_no_message_or_traceback_holds_the_password(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    secret = f"secret{os.urandom(4).hex()}"
    with socket.socket() as deaf, pytest.raises((LedgerError, UsageError)) as caught:
        deaf.bind(("127.0.0.1", 0))
        connect(url.format(secret, deaf.getsockname()[1]))
    assert secret not in "".join(traceback.format_exception(caught.value))
    assert not list(tmp_path.iterdir())
