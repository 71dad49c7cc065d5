"""Two collectors on a PostgreSQL server of their own, and the faults that they must survive."""

import math
import random
import subprocess
from contextlib import ExitStack, closing, contextmanager, suppress

from tests.support.collector import Collector, environment, eventually
from tests.support.faults import Load, ledger_of
from tests.support.postgres import sql
from tests.support.programs import script
from tests.support.spans import operation, records, request, span
from whowrote.ledger.indexes.traces import load_traces
from whowrote.ledger.opening import connect
from whowrote.ledger.upkeep.verifying import LogCheck

#: It erases a user, and on the way waits for its input to end: before the commit, or after it.
_ERASE = """
    import sys, whowrote
    from whowrote.ledger.postgres.database import PostgresDatabase
    from whowrote.remedy.erase import erasing
    places = {"before": (erasing, "scrub_set_aside"), "after": (PostgresDatabase, "purge")}
    real = getattr(*places[sys.argv[2]])
    def waiting(*arguments):
        print("waiting", flush=True)
        sys.stdin.read()
        return real(*arguments)
    setattr(*places[sys.argv[2]], waiting)
    whowrote.erase(user=sys.argv[1], apply=True)
"""
_TRACES = "SELECT trace FROM traces"


def everything_stored(url):
    """Return, as text, every row of every table and all the evidence that the log unpacks to."""
    tables = sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = current_schema")
    rows = [sql(url, f"SELECT * FROM {table}") for (table,) in tables]
    with closing(connect(url)) as database, database.read() as session:
        return repr([rows, load_traces(session, [id for (id,) in session.run(_TRACES)])])


class Cluster:
    """To a sender it is one collector, as it would be behind a load balancer."""

    def __init__(self, server, url, home):
        self._server, self.ledger, self.home = server, url, home
        self._collectors = [Collector(home / name, ledger=url) for name in "ab"]
        self._chance, self._erased = random.Random(0), {}

    @contextmanager
    def under_load(self, pause):
        with ExitStack() as stack:
            for collector in self._collectors:
                stack.enter_context(collector)
            with Load(self, pause).running(2) as self.load:
                self.await_progress()
                yield self

    def export(self, message):
        return self._chance.choice(self._collectors).export(message)

    def await_progress(self):
        """Then let the senders go on for a while. With no limit, a slow erasure would never end."""
        goal = len(self.load.acknowledged) + self._chance.randint(2, 4)
        self.load.limit = goal + 6
        eventually(lambda: len(self.load.acknowledged) >= goal, 120)

    def kill_a_collector(self):
        (collector := self._chance.choice(self._collectors)).kill()
        collector.start()

    def crash_the_server(self):
        self._server.stop()
        self._server.start()

    def erase_during(self, fault, moment):
        """Erase a new user, with a fault at that moment. With no fault, the erasure is killed."""
        user, root = f"user{len(self._erased)}", span({"mutation_emitted_count": 1})
        root.attributes.extend(span({"user.id": user}).attributes)
        write = operation("create_memory", records(**{user: "a private note"}), parent=root)
        self._erased[root.trace_id.hex()] = message = request(write, root)
        eventually(lambda: self.load.try_to_send(message), 120)
        with self._erasing(user, moment) as process:
            assert process.stdout.readline() == b"waiting\n", process.stderr.read()
            self.load.limit = len(self.load.acknowledged) + 6
            (fault or process.kill)()
        self.await_progress()
        with self._erasing(user, moment) as process:
            _, errors = process.communicate()
        assert process.returncode == 0, errors
        eventually(lambda: self.load.try_to_send(message), 120)  # a resend must bring nothing back

    def _erasing(self, user, moment):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        given = environment(self.home, ledger=self.ledger)
        return subprocess.Popen(script(_ERASE, user, moment), env=given, **pipes)

    def fill_the_disk(self, ballast):
        """Keep it full until a sender has been refused."""
        refused, self.load.limit = self.load.statuses[503], math.inf
        with suppress(OSError), ballast.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(1 << 16))
        eventually(lambda: self.load.statuses[503] > refused + 5, 120)
        self.load.limit = 0
        ballast.unlink()
        self.crash_the_server()  # it stops by itself if its write-ahead log has no room

    def assert_nothing_is_lost_or_left(self):
        """Return how many turns were acknowledged."""
        with ledger_of(self) as ledger:
            found = {turn.trace_id: len(turn.writes) for turn in ledger.export()}
            audit = ledger.audit()
            with ledger.database.read() as session:
                (check := LogCheck(session)).run(lambda _: None)
        sent = [*self._erased, *(trace for traces in self.load.acknowledged for trace in traces)]
        assert found == dict.fromkeys(sent, 1)
        assert (audit.account.stored, audit.findings, check.problems) == (2 * len(sent), [], [])
        assert audit.exhaustive and "private" not in everything_stored(self.ledger)
        return len(sent)
