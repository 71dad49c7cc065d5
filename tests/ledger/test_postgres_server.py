"""Trials that need a server of their own, to crash it or to set it up badly."""

import random
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec
import pytest

import whowrote
from benchmarks import workload
from tests.support.cluster import Cluster
from tests.support.collector import Collector, eventually
from tests.support.postgres import PostgresServer, require_binaries, sql
from whowrote.errors import LedgerError
from whowrote.evidence.encoding import decode_event
from whowrote.ledger.database import Parcel
from whowrote.ledger.intake import append, backlog, pack
from whowrote.ledger.opening import connect
from whowrote.otlp.exporter import CollectorSink


@pytest.fixture(scope="module")
def server():
    """Left to itself, it would lose the last ten seconds of commits in a crash."""
    require_binaries()
    settings = "synchronous_commit=off", "wal_writer_delay=10s", "autovacuum_naptime=1", "fsync=off"
    started = PostgresServer(*settings)
    yield started
    started.remove()


def new_database(server, name, options=""):
    sql(f"{server.url}?options=-csynchronous_commit%3Don", f"CREATE DATABASE {name} {options}")
    return f"{server.url.rpartition('/')[0]}/{name}"


def test_an_append_survives_a_crash_and_old_connections_are_replaced(server):
    with closing(connect(new_database(server, "crashed"))) as database:
        append(database, [Parcel(3, b"evidence")])
        server.stop()
        server.start()
        assert backlog(database) == 3  # which does not retry


def test_the_inbox_gives_its_space_back(server):
    url = new_database(server, "emptied")
    size = "SELECT pg_table_size('inbox') / 1e6"
    with closing(connect(url)) as database:
        append(database, [Parcel(1, random.randbytes(20_000))] * 120)
        assert sql(url, size)[0][0] > 2
        with database.write() as session:
            session.run("DELETE FROM inbox")
    assert eventually(lambda: time.sleep(0.1) or sql(url, size)[0][0] < 0.5)


def test_a_database_that_is_not_utf8_is_refused(server):
    url = new_database(server, "latin", "ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    with pytest.raises(LedgerError, match=r"is in LATIN1.*ENCODING 'UTF8'"):
        connect(url)


def test_a_role_that_may_not_install_pg_trgm_finds_text_before_and_after_it_is_added(server):
    url = new_database(server, "plain")
    sql(url, "CREATE ROLE guest LOGIN; CREATE SCHEMA AUTHORIZATION guest")
    with closing(connect(url.replace("postgres@", "guest:unspoken@"))) as database:
        with database.write() as session:
            session.insert("texts", "id, trace, began, body", [(1, "t", 5, "a needle")])
            assert session.find_text("needle", 9) == [(5, "t")]
        assert not database.index_text() and "unspoken" not in database.name
    assert not sql(url, "SELECT FROM pg_extension WHERE extname = 'pg_trgm'")
    page = (Path(__file__).parents[2] / "docs/deploy.md").read_text()
    for statement in re.findall(r"^CREATE .*trgm.*;", page, re.MULTILINE):
        sql(f"{url}?options=-csearch_path%3Dguest", statement)
    with closing(connect(url.replace("postgres@", "guest@"))) as database:
        database.index_text()
        with database.read() as session:
            assert (session.unindexed_text(1), session.find_text("needle", 9)) == ([], [(5, "t")])


def test_an_erasure_that_is_killed_or_loses_its_server_loses_nothing_else(server, tmp_path):
    with Cluster(server, new_database(server, "erased"), tmp_path).under_load(0.5) as cluster:
        cluster.erase_during(cluster.crash_the_server, "before")
        cluster.erase_during(None, "after")
    cluster.assert_nothing_is_lost_or_left()


def answers(url):
    with whowrote.open(ledger=url) as ledger:
        audit, turns = ledger.audit(), list(ledger.export(incomplete=True))
        written = [r.revision for r in ledger.log(namespace="user-0").revisions][::10]
        return msgspec.to_builtins(
            {
                "audit": (audit.account, audit.turns, audit.findings, audit.exhaustive),
                "turns": turns,
                "blame": [ledger.blame(query) for query in (*written, "memory-1")],
                "impact": [(i.derived, i.exposed, i.turns) for i in map(ledger.impact, written)],
                "grounding": ledger.grounding().revisions,
            }
        )


def test_three_collectors_with_one_killed_and_the_database_crashed_answer_as_sqlite(
    server, tmp_path
):
    workload.record(tmp_path / "events.jsonl", 3000)
    events = (tmp_path / "events.jsonl").read_bytes().splitlines()
    with closing(connect(str(tmp_path / "one.db"))) as alone:
        append(alone, [pack(map(decode_event, events))])
    random.Random(7).shuffle(events)
    batches = [events[at : at + 15] for at in range(0, len(events), 15)]
    url, taken, failures = new_database(server, "shared"), [], []
    collectors = [Collector(tmp_path / f"home-{n}", ledger=url) for n in range(3)]
    # Each sender is held at its mark, so that both faults come with evidence still to send.
    faults = {len(batches) // 2: threading.Event(), len(batches) * 3 // 4: threading.Event()}

    def send(number):
        """Try collectors at random. What one has acknowledged is never sent again."""
        rng = random.Random(number)
        assert all(done.wait(60) for mark, done in faults.items() if number >= mark)
        for _ in range(500):
            collector = rng.choice(collectors)
            try:
                with closing(CollectorSink(collector.url)) as sink:
                    sink.deliver(batches[number])
                return taken.append(collector)
            except LedgerError as error:
                failures.append(error)
                time.sleep(0.02)
        raise failures[-1]

    def crash_the_database():
        server.stop()
        server.start()

    with ExitStack() as stack, ThreadPoolExecutor(6) as pool:
        for started in [pool.submit(collector.start) for collector in collectors]:
            stack.callback(started.result().stop)
        sent = pool.map(send, range(len(batches)))
        for (mark, done), fault in zip(
            faults.items(), (collectors[0].kill, crash_the_database), strict=True
        ):
            eventually(lambda mark=mark: len(taken) >= mark - len(batches) // 5)
            try:
                fault()
            finally:
                done.set()
        list(sent)
        with closing(connect(url)) as database:
            eventually(lambda: backlog(database) == 0)  # the survivors judge it all, unasked
    assert failures and len(Counter(taken)) == 3
    shared = answers(url)
    assert shared["audit"][0]["stored"] == len(events)
    assert shared == answers(str(tmp_path / "one.db"))
