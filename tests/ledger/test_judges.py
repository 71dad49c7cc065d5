"""Several judges on one ledger. Most tests move each judge a stage at a time, so none is a race."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

import whowrote
from tests.simulation.nonsense import nonsense
from tests.simulation.rounds import SETTINGS, history
from tests.simulation.world import LOSSES, MISDEEDS
from tests.support.cluster import everything_stored
from tests.support.collector import eventually
from tests.support.evidence import Sender, content
from tests.support.postgres import WAITERS, sql
from whowrote.ledger.database import BusyError
from whowrote.ledger.indexes.traces import load_traces
from whowrote.ledger.intake import append, backlog, pack
from whowrote.ledger.judging import drafts, settle
from whowrote.ledger.judging.filing import Filing
from whowrote.ledger.judging.inbox import ANY_ID
from whowrote.ledger.judging.rounds import Round
from whowrote.ledger.opening import connect
from whowrote.ledger.postgres import leases
from whowrote.ledger.upkeep.tables import all_tables
from whowrote.ledger.upkeep.verifying import LogCheck

TRACES = "SELECT trace FROM traces"
#: These hold positions or times of arrival, or are compared through the traces that they make up.
NOT_COMPARED = {"meta", "log", "traces", "texts", "rejected", "unranked"}
NOT_COMPARED |= {"names"}  # it keeps ids that a trace no longer has, and queries pass over those


class Judge:
    """It claims about `size` events when it is made."""

    def __init__(self, database, size=1):
        self.database, self.is_drafted = database, False
        with ExitStack() as stack:
            lease = stack.enter_context(database.lease(wait=False))
            self._round = Round(lease, SETTINGS, 1 << 30, is_careful=False)
            self._round.claim(ANY_ID, size, joins=True, waits=False)
            self._stack = stack.pop_all()

    def draft(self):
        self._round.draft()
        self.is_drafted = True
        return self

    def commit(self):
        with self._stack:
            if not self.is_drafted:
                self.draft()
            self._round.await_turn()
            self._round.finish()

    def fail(self):
        with pytest.raises(LookupError), self._stack:
            raise LookupError


@pytest.fixture
def opened(postgres_url, monkeypatch):
    """Each call opens the one ledger again, as another process would."""
    monkeypatch.setattr(leases, "FORECAST_SECONDS", 0)
    monkeypatch.setattr("whowrote.ledger.judging.inbox._LOOK_AHEAD", 12_000)
    monkeypatch.setattr("whowrote.ledger.judging.inbox.CHUNK_BYTES", 1 << 40)
    for name in "skew", "export_delay":
        monkeypatch.setenv(f"WHOWROTE_{name.upper()}", str(getattr(SETTINGS, name)))
    monkeypatch.setenv("WHOWROTE_LEDGER", postgres_url)
    with ExitStack() as stack:

        def open_it():
            return stack.enter_context(closing(connect(postgres_url)))

        settle.settle(open_it(), SETTINGS)
        yield open_it


@pytest.fixture
def rejudged(monkeypatch):
    ids, real = [], Filing.rejudge_group
    monkeypatch.setattr(Filing, "rejudge_group", lambda it, own: ids.extend(own) or real(it, own))
    return ids


def contents(database):
    """Return every row that follows from the evidence, after checking the log."""
    found = {}
    with database.read() as session:
        (check := LogCheck(session)).run(lambda _: None)
        assert check.problems == []
        for table in all_tables():
            if table.name not in NOT_COMPARED:
                columns = table.columns.replace(", position", "")
                found[table.name] = Counter(session.run(f"SELECT {columns} FROM {table.name}"))
        texts = {id: trace for id, trace, _, _ in session.read_text(0, 10**6)}
        for id, stored in load_traces(session, [id for (id,) in session.run(TRACES)]).items():
            assert {texts.pop(text) for text in stored.judgement.texts} <= {id}
            found[id] = list(stored.events), stored.judgement.joins, stored.judgement.breaches
    assert not texts
    return found


def judged_alone(items, path):
    with closing(connect(str(path))) as database:
        append(database, [pack(items)])
        settle.settle(database, SETTINGS)
        return contents(database)


def judge_anyhow(idle, chooser):
    """Judges draft in any order, and some fail. Only their commits are in order."""
    working = []
    while working or backlog(idle[0]):
        undrafted = [judge for judge in working if not judge.is_drafted]
        if idle and (not working or chooser.random() < 0.8):
            try:
                working.append(Judge(idle[-1], chooser.choice((1, 20, 80))))
                idle.pop()
                continue
            except BusyError:
                pass
        if chooser.random() < 0.05:
            (judge := working.pop(chooser.randrange(len(working)))).fail()
            idle.append(judge.database)
        elif undrafted and (not working[0].is_drafted or chooser.random() < 0.8):
            undrafted[0 if chooser.random() < 0.9 else -1].draft()
        else:
            (judge := working.pop(0)).commit()
            idle.append(judge.database)


def evidence(seed):
    if seed % 3 == 2:
        return [item for each in range(4 * seed, 4 * seed + 4) for item in nonsense(each)]
    faults = ("hot-record", "stale-cache") if seed % 3 else (*MISDEEDS, *LOSSES[seed % 5 :])
    return [item for _, item in history(seed, faults, turns=60)[1]]


@pytest.mark.parametrize("seed", range(6))
def test_three_judges_leave_the_rows_that_one_would(opened, tmp_path, seed):
    items, chooser, databases = evidence(seed), random.Random(seed), [opened() for _ in range(3)]
    batches = [items[at : at + 12] for at in range(0, len(items), 12)]
    batches += chooser.sample(batches, len(batches) // 10)
    if seed % 2:
        chooser.shuffle(batches)
    append(databases[0], [*map(pack, batches)])
    judge_anyhow(databases, chooser)
    expected = judged_alone(items, tmp_path / "alone.db")
    for name, rows in contents(databases[0]).items():
        assert rows == expected.pop(name), name
    assert not expected


def write_then_read(database):
    """Send a turn that writes, and in a second batch a turn that reads what it wrote."""
    sender = Sender(database)
    sender.whole_turn("value")
    sender.send()
    reader = sender.open()
    sender.read(content=content("value"))
    sender.close()
    sender.send(final=True)
    return reader


def verified_reads(url):
    return sql(url, "SELECT SUM(verified) FROM turns")[0][0]


def test_a_read_of_a_write_that_another_judge_has_is_judged_only_once(
    opened, postgres_url, rejudged
):
    write_then_read(opened())
    first, second = Judge(opened()).draft(), Judge(opened()).draft()
    with pytest.raises(BusyError):
        Judge(opened())
    first.commit()
    second.commit()
    assert (verified_reads(postgres_url), rejudged) == (1, [])


def test_a_write_that_was_not_forecast_has_its_reader_judged_again(opened, postgres_url, rejudged):
    sender = Sender(opened())
    sender.open()
    sender.send()
    sender.write("value")  # the first judge has its trace, so the second files it in its turn
    sender.send()
    reader = sender.open()
    sender.read(content=content("value"))
    sender.send()
    for judge in [Judge(opened()).draft() for _ in range(3)]:
        judge.commit()
    assert (verified_reads(postgres_url), rejudged) == (1, [reader * 2])


def test_a_rotation_that_an_earlier_judge_files_reaches_a_draft(opened, postgres_url):
    sender = Sender(opened())
    sender.open()
    sender.step("rotation", entity="credential", name="key", generation=2)
    sender.close()
    sender.send()
    late = sender.whole_turn("value", credential="key", generation=1)
    sender.send(final=True)
    for judge in Judge(opened()).draft(), Judge(opened()).draft():
        judge.commit()
    assert sql(postgres_url, "SELECT turn FROM turns WHERE breached = 1") == [(late,)]


def test_a_drafted_trace_that_an_earlier_judge_judges_again_keeps_no_old_rows(opened, tmp_path):
    sender = Sender(database := opened())
    sender.whole_turn("value")
    write, sender.events = sender.events, []
    sender.open()
    sender.read(version="7")  # each write gives it another row in `awaited_versions`
    sender.read("other", content=content("older"))
    items = sender.send()
    settle.settle(database, SETTINGS)
    write[2]["version"], sender.events = "3", write
    items += sender.send()
    sender.write("more", version="8")
    sender.close()
    items += sender.send(final=True)
    for judge in Judge(opened()).draft(), Judge(opened()).draft():
        judge.commit()
    assert contents(database) == judged_alone(items, tmp_path / "alone.db")


def test_a_forecast_of_a_judge_that_fails_is_not_believed(opened, postgres_url):
    write_then_read(opened())
    first, second = Judge(opened()).draft(), Judge(opened()).draft()
    first.fail()
    second.commit()
    assert verified_reads(postgres_url) == 0
    settle.settle(opened(), SETTINGS)
    assert verified_reads(postgres_url) == 1


def test_a_judge_commits_after_those_before_it(opened, postgres_url):
    write_then_read(opened())
    first, second = Judge(opened()).draft(), Judge(opened()).draft()
    with ThreadPoolExecutor(1) as threads:
        committed = threads.submit(second.commit)
        eventually(lambda: sql(postgres_url, WAITERS))
        assert sql(postgres_url, TRACES) == []
        first.commit()
        committed.result()
    assert len(sql(postgres_url, TRACES)) == 2


def test_a_judge_that_hangs_loses_its_lease_and_holds_up_nobody(opened, postgres_url, monkeypatch):
    write_then_read(database := opened())
    with monkeypatch.context() as patch:
        patch.setattr("whowrote.ledger.postgres.database.PATIENCE_SECONDS", 2)
        hung = Judge(opened())
    assert settle.settle(database, SETTINGS) == 8
    with pytest.raises(whowrote.LedgerError):
        hung.commit()
    assert verified_reads(postgres_url) == 1


def test_an_agent_does_not_queue_behind_a_judge(opened):
    write_then_read(database := opened())
    first = Judge(opened()).draft()
    assert settle.Background(database, SETTINGS, in_agent=True).step() == 0
    first.commit()
    assert settle.Background(database, SETTINGS, in_agent=True).step() == 4


def test_an_erasure_waits_for_the_judges_at_work_and_reaches_what_they_had(opened, postgres_url):
    sender = Sender(database := opened())
    sender.whole_turn("a private note", "first", user="ann", tenant="annsfirm")
    sender.send()
    settle.settle(database, SETTINGS)
    planned = []

    def send_more(stage, *_):
        """Once the erasure is planned, two judges begin on more of the same user's evidence."""
        if stage == "Erasing":
            for key in "second", "third":
                sender.whole_turn("a private note", key, user="ann", tenant="annsfirm")
                sender.send()
            planned.extend([Judge(opened()).draft(), Judge(opened()).draft()])

    with ThreadPoolExecutor(1) as threads:
        erased = threads.submit(whowrote.erase, tenant="annsfirm", apply=True, progress=send_more)
        eventually(lambda: erased.done() or (planned and sql(postgres_url, WAITERS)))
        planned[0].commit()
        planned[1].fail()
        assert erased.result().revisions == 3
    assert "private" not in (stored := everything_stored(postgres_url))
    assert "annsfirm" not in stored and sql(postgres_url, "SELECT FROM leases") == []


def test_no_judge_begins_while_an_exclusive_transaction_waits(opened, postgres_url):
    write_then_read(opened())
    first, exclusive = Judge(opened()).draft(), opened()

    def count_traces():
        with exclusive.write() as session:
            return len(session.run(TRACES))

    with ThreadPoolExecutor(1) as threads:
        counted = threads.submit(count_traces)
        eventually(lambda: sql(postgres_url, WAITERS))
        with pytest.raises(BusyError):
            Judge(opened())
        first.commit()
        assert counted.result() == 1


def test_a_draft_is_given_up_when_an_earlier_judge_scrubs_late_evidence(opened, postgres_url):
    sender = Sender(database := opened())
    sender.open(user="ann")
    sender.write("early", "first")
    sender.send()
    whowrote.erase(user="ann", apply=True)
    sender.write("a private note", "late")
    sender.close()
    sender.send()
    sender.open(user="bob")
    sender.read("late", content=content("a private note"))
    sender.close()
    sender.send(final=True)
    first, second = Judge(opened()).draft(), Judge(opened()).draft()
    first.commit()
    with pytest.raises(drafts.OutdatedError):
        second.commit()
    settle.settle(database, SETTINGS)
    assert "private" not in everything_stored(postgres_url)


@pytest.fixture
def read_only(postgres_url):
    url = f"{postgres_url}%20-cdefault_transaction_read_only%3Don"
    with ExitStack() as stack:
        yield lambda: stack.enter_context(whowrote.open(ledger=url))


def test_a_query_that_may_not_write_waits_for_the_judges(opened, read_only, monkeypatch):
    monkeypatch.setattr(settle, "UNATTENDED_SECONDS", 0)
    reader, ledger, looks = write_then_read(opened()), read_only(), []
    judges = Judge(opened()).draft(), Judge(opened()).draft()
    real = ledger.database.is_being_written
    monkeypatch.setattr(ledger.database, "is_being_written", lambda: looks.append(real()) or True)
    with ThreadPoolExecutor(1) as threads:
        shown = threads.submit(ledger.show, reader)
        assert eventually(lambda: looks)[0]
        for judge in judges:
            assert not shown.done()
            judge.commit()
        assert shown.result().turns[0].status == "complete"


def test_a_query_that_may_not_write_says_when_nobody_is_judging(opened, read_only, monkeypatch):
    monkeypatch.setattr(settle, "UNATTENDED_SECONDS", 0)
    write_then_read(opened())
    with pytest.raises(whowrote.LedgerError, match=r"not judged yet.*no collector is judging"):
        read_only().log()
    assert [gap.kind for gap in read_only().audit().gaps] == ["stuck"]
