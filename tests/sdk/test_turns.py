import asyncio
import contextlib
import contextvars
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import whowrote
from whowrote.sdk import prompts
from whowrote.testing import assert_clean


@pytest.fixture
def store(home):
    return whowrote.watch({}, name="prefs")


def writer(ledger, text):
    (match,) = ledger.blame(text).matches
    return match


def test_each_revision_keeps_its_own_author(store, ledger):
    for user in ("a", "b"):
        with whowrote.turn(user=user):
            store["diet"] = f"says {user}"
    assert [entry.user for entry in ledger.log("diet").revisions] == ["a", "b"]


def test_two_concurrent_turns_that_add_one_fact_are_two_writes(store, ledger):
    both_open = threading.Barrier(2)

    def add(user):
        with whowrote.turn(user=user) as turn:
            both_open.wait()
            store["diet"] = "vegetarian"
        return turn.id

    with ThreadPoolExecutor(2) as pool:
        turns = set(pool.map(add, "ab"))
    assert {match.turn for match in ledger.blame("vegetarian").matches} == turns


def test_identity_is_copied_when_the_turn_opens(store, ledger):
    class Setting:
        value = "tenant-a"

        def __str__(self):
            return self.value

    setting = Setting()
    with whowrote.turn(tenant=setting) as turn:
        ticket = turn.handoff()
    setting.value = "tenant-b"
    with whowrote.turn(tenant=setting), whowrote.resume(ticket):
        store["k"] = "queued"
    assert (writer(ledger, "queued").turn, writer(ledger, "queued").tenant) == (turn.id, "tenant-a")


async def test_the_decorator_makes_a_turn_of_each_call_of_any_kind_of_function(store, ledger):
    @whowrote.turn
    def plain():
        store["plain"] = 1

    @whowrote.turn(user="u")
    async def coroutine():
        await asyncio.sleep(0)
        store["coroutine"] = 1

    @whowrote.turn(user="u")
    def generator():
        store["generator"] = yield "ready"
        return "result"

    @whowrote.turn(user="u")
    async def stream():
        store["stream"] = yield "ready"
        yield "done"

    plain(), plain(), await coroutine()
    steps = generator()
    next(steps)
    with pytest.raises(StopIteration, match="result"):
        steps.send(1)
    steps = stream()
    await anext(steps), await steps.asend(1), await steps.aclose()
    assert inspect.isasyncgenfunction(stream) and inspect.isgeneratorfunction(generator)
    assert len({entry.turn for entry in ledger.log().revisions}) == 5
    assert_clean(ledger)


async def test_interleaved_streams_never_mix_or_leak_into_their_consumer(store, ledger):
    def stream(user):
        for step in range(3):
            store[f"{user}{step}"] = user
            yield

    async def async_stream(user):
        for _ in stream(user):
            yield

    a, b = (whowrote.turn(user=user)(stream)(user) for user in "ab")
    c, d = (whowrote.turn(user=user)(async_stream)(user) for user in "cd")
    for _ in range(4):
        next(a, None), next(b, None), await anext(c, None), await anext(d, None)
        assert whowrote.current_turn() is None
    entries = ledger.log().revisions
    assert len(entries) == 12 and all(entry.user == entry.value for entry in entries)
    assert_clean(ledger)


def test_an_exception_thrown_into_a_stream_is_handled_inside_its_turn(store, ledger):
    @whowrote.turn(user="u")
    def stream():
        try:
            yield
        except KeyError:
            store["k"] = "handled"
            yield

    steps = stream()
    next(steps), steps.throw(KeyError()), steps.close()
    assert writer(ledger, "handled").user == "u"


async def test_one_scope_can_be_entered_by_many_tasks(store, ledger):
    scope = whowrote.turn(user="u")

    async def work(number):
        async with scope as turn:
            await asyncio.sleep(0.001 * (5 - number))
            store[str(number)] = turn.id

    await asyncio.gather(*map(work, range(5)))
    assert [entry.value == entry.turn for entry in ledger.log().revisions] == [True] * 5
    assert_clean(ledger)


@pytest.mark.usefixtures("strict")
def test_a_write_outside_any_turn_is_refused_logged_and_journalled(store, ledger, caplog):
    with pytest.raises(whowrote.UnattributedMutationError, match="outside any turn"):
        store["k"] = "orphan"
    assert "k" not in store and "was refused" in caplog.text and "orphan" not in caplog.text
    assert ledger.audit().rules == {"unattributed-write": 1}
    assert writer(ledger, "orphan").state == "refused"


def test_without_strict_it_goes_through_as_a_finding(store, ledger):
    whowrote.init(strict=False)
    store["k"] = "orphan"
    assert store["k"] == "orphan"
    assert (writer(ledger, "orphan").turn, writer(ledger, "orphan").state) == (None, "committed")
    assert ledger.audit().rules == {"unattributed-write": 1}


def test_a_read_outside_any_turn_is_a_reader_with_no_turn(store, ledger):
    with whowrote.turn():
        store["k"] = "seen"
    assert store["k"] == "seen"
    impact = ledger.impact(writer(ledger, "seen").revision)
    assert ([reader.turn for reader in impact.readers], impact.turns) == ([None], [])


@pytest.mark.usefixtures("strict")
async def test_a_background_task_needs_a_ticket_once_its_handler_has_returned(store, ledger):
    async def later(value):
        await asyncio.sleep(0)
        store["k"] = value

    with whowrote.turn() as turn:
        tasks = [
            asyncio.create_task(work)
            for work in (turn.bind(later)("one"), turn.bind(later("two")), later("three"))
        ]
    *_, error = await asyncio.gather(*tasks, return_exceptions=True)
    assert "handoff()" in str(error) and "bind()" in str(error)
    assert writer(ledger, "one").turn == writer(ledger, "two").turn == turn.id
    assert [(f.rule, f.turn) for f in ledger.audit().findings] == [("unattributed-write", turn.id)]


async def test_a_task_that_wrote_and_outlives_its_turn_is_a_finding(store, ledger):
    async def linger():
        store["k"] = 1
        await asyncio.sleep(60)

    with whowrote.turn():
        task = asyncio.create_task(linger())
        await asyncio.sleep(0)
    task.cancel()
    assert ledger.audit().rules == {"outlived-turn": 1}


@pytest.mark.usefixtures("strict")
def test_a_worker_thread_that_started_during_a_turn_does_not_keep_it(store):
    with whowrote.turn():
        inherited = contextvars.copy_context()
    with pytest.raises(whowrote.UnattributedMutationError, match="had closed"):
        inherited.run(store.__setitem__, "k", 1)


def test_bind_takes_callables_iterators_and_what_a_lambda_returns(store, ledger):
    def stream(key):
        store[key] = "bound"
        yield

    with whowrote.turn() as turn, ThreadPoolExecutor(1) as pool:
        pool.submit(turn.bind(store.__setitem__), "a", "bound")
        iterator, lazy = turn.bind(stream("b")), turn.bind(lambda: stream("c"))
    list(iterator), list(lazy())
    assert [match.turn for match in ledger.blame("bound").matches] == [turn.id] * 3
    assert_clean(ledger)


@pytest.mark.parametrize("damage", [lambda t: None, lambda t: "", lambda t: t[:-1], str.upper, len])
def test_a_missing_or_malformed_ticket_is_refused(ledger, damage):
    with whowrote.turn() as turn:
        ticket = turn.handoff()
    with pytest.raises(whowrote.UnattributedMutationError, match=r"missing|malformed"):
        whowrote.resume(damage(ticket))
    assert ledger.audit().rules == {"unattributed-write": 1}


def test_a_ticket_is_outstanding_until_an_attempt_exits_normally_or_it_is_cancelled(ledger):
    def standing():
        shown = ledger.show(turn.id).turns[0]
        return shown.status, shown.mutations

    with whowrote.turn() as turn:
        retried, dropped = turn.handoff(), turn.handoff()
    whowrote.cancel(dropped)
    with pytest.raises(RuntimeError), whowrote.resume(retried):
        raise RuntimeError
    assert standing() == ("open", "unknown")
    with pytest.raises(whowrote.AmbiguousTraceError, match="is outstanding"):
        ledger.require_complete(turn.id)
    with whowrote.resume(retried):
        pass
    assert standing() == ("complete", "none")
    ledger.require_complete(turn.id)


def test_grace_runs_out_unless_the_hand_off_extends_it(monkeypatch):
    monkeypatch.setenv("WHOWROTE_GRACE", "0")
    with whowrote.turn() as late:
        late.handoff()
    with whowrote.turn() as patient:
        patient.handoff(within=3600)
    with whowrote.open() as ledger:
        statuses = [ledger.show(turn.id).turns[0].status for turn in (late, patient)]
        assert statuses == ["incomplete", "open"]
        assert [(f.rule, f.turn) for f in ledger.audit().findings] == [("incomplete-turn", late.id)]


def test_a_retry_after_another_turns_write_is_one_write_and_is_current(store, ledger):
    with whowrote.turn() as turn:
        ticket = turn.handoff()
    with pytest.raises(RuntimeError), whowrote.resume(ticket):
        store["k"] = "A"
        raise RuntimeError
    with whowrote.turn():
        store["k"] = "B"
    with whowrote.resume(ticket):
        store["k"] = "A"
    assert [write.attempts for write in ledger.show(turn.id).turns[0].writes] == [2]
    history = [(entry.value, entry.current) for entry in ledger.log("k").revisions]
    assert history == [("A", "no"), ("B", "no"), ("A", "yes")]


def test_an_idempotency_key_joins_attempts_whose_values_differ(ledger):
    memory = whowrote.memory("notes")
    with whowrote.turn() as turn:
        for value in ("first wording", "second wording"):
            with memory.write("ns", "k", value, idempotency_key="job-1"):
                pass
        for _ in range(2):
            with memory.write("ns", "other", "the same twice"):
                pass
    assert [write.attempts for write in ledger.show(turn.id).turns[0].writes] == [2, 1, 1]


def test_a_slow_verdict_holds_up_no_write_and_may_come_by_ticket(store, ledger):
    with whowrote.turn(verdicts=["safety"]) as turn:
        for number in range(50):
            store[str(number)] = number
        ticket = turn.handoff()
    (shown,) = ledger.show(turn.id).turns
    assert (shown.status, len(shown.writes), shown.write_before_verdict) == ("open", 50, "unknown")
    with whowrote.resume(ticket) as resumed:
        resumed.verdict("safety", allowed=True)
    (shown,) = ledger.show(turn.id).turns
    assert (shown.status, shown.mutations, shown.write_before_verdict) == (
        "complete",
        "present",
        "yes",
    )


def test_a_write_in_a_blocked_turn_is_a_finding_that_ack_silences(store, ledger):
    with whowrote.turn() as turn:
        store["k"] = 1
    turn.verdict("safety", allowed=False)
    (finding,) = ledger.audit().findings
    assert (finding.rule, finding.turn, finding.record) == ("blocked-write", turn.id, "prefs/k")
    ledger.ack(finding.finding[:8], "reviewed")
    assert (ledger.audit().findings, ledger.audit().acknowledged) == ([], 1)


def test_a_healthy_agent_has_a_clean_audit(store, ledger):
    def consolidate(ticket, user, fails):
        with whowrote.resume(ticket), whowrote.compaction():
            store[f"summary-{user}"] = f"about {store[f'fact-{user}']} ({ticket[-8:]})"
            if fails:
                raise RuntimeError

    def job(ticket, user, number):
        if number % 3 == 0:
            with pytest.raises(RuntimeError):
                consolidate(ticket, user, fails=True)
        consolidate(ticket, user, fails=False)

    def reply(number):
        turn, user = whowrote.current_turn(), number % 7
        store[f"fact-{user}"] = f"fact {number}"
        yield store.get(f"summary-{user}")
        turn.answer("ok", prompt="")
        turn.verdict("safety", allowed=True)
        yield workers.submit(job, turn.handoff(), user, number)

    with ThreadPoolExecutor(2) as workers:
        scope = whowrote.turn(tenant="acme", verdicts=["safety"])
        jobs = [list(scope(reply)(number))[-1] for number in range(1000)]
    assert [job.result() for job in jobs] == [None] * 1000
    assert_clean(ledger)
    assert ledger.audit().turns["complete"] == 1000


@pytest.mark.usefixtures("strict")
def test_a_plain_with_in_interleaved_generators_never_names_the_wrong_writer(store, ledger):
    def stream(user):
        with whowrote.turn(user=user):
            yield
            store[user] = user
            yield

    def run():
        list(stream("alone"))
        a, b = stream("a"), stream("b")
        next(a), next(b), next(b)
        with pytest.raises(whowrote.UnattributedMutationError, match="Decorate each"):
            next(a)
        b.close()

    contextvars.copy_context().run(run)
    written = [(entry.value, entry.user) for entry in ledger.log().revisions if entry.turn]
    assert written == [("alone", "alone"), ("b", "b")] and "a" not in store


def test_a_generator_may_use_a_context_manager_that_lends_a_turn(store, ledger):
    @contextlib.contextmanager
    def request(user):
        with whowrote.turn(user=user):
            yield

    def stream():
        with whowrote.turn(user="outer"), request("inner"):
            store["k"] = "lent"
        yield

    list(stream())
    assert writer(ledger, "lent").user == "inner"


async def test_a_task_that_was_cancelled_has_not_outlived_its_turn(store, ledger):
    async def linger():
        store["k"] = 1
        await asyncio.sleep(60)

    with whowrote.turn():
        task = asyncio.create_task(linger())
        await asyncio.sleep(0)
        task.cancel()
    assert_clean(ledger)


async def test_a_compaction_works_with_async_with(store, ledger):
    async with whowrote.turn():
        store["a"] = "long note"
    async with whowrote.turn(), whowrote.compaction():
        store["b"] = len(store["a"])
    assert [each.key for each in ledger.impact(writer(ledger, "long").revision).derived] == ["b"]


def test_init_during_a_turn_never_cuts_it_short(store, ledger):
    with whowrote.turn():
        whowrote.init()
        with pytest.raises(whowrote.UsageError, match="while a turn is open"):
            whowrote.init(strict=False)
        store["k"] = 1
    assert_clean(ledger)


def test_a_relative_ledger_stays_where_it_was_at_init(tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    whowrote.init(ledger="audit.db")
    monkeypatch.chdir("elsewhere")
    with whowrote.turn():
        pass
    assert whowrote.flush() and (tmp_path / "audit.db").exists()


def test_reads_are_not_all_verified_while_a_ticket_is_outstanding(ledger):
    with whowrote.turn() as turn:
        ticket = turn.handoff()
    with pytest.raises(whowrote.EntityCorrelationError, match="is outstanding"):
        ledger.require_verified(turn.id)
    whowrote.cancel(ticket)
    ledger.require_verified(turn.id)


def test_a_value_whose_comparison_raises_is_still_stored_and_found(store, ledger):
    class Tensor:
        def tolist(self):
            return ["weights"]

        def __eq__(self, other):
            raise RuntimeError

    with whowrote.turn() as turn:
        store["k"] = {"embedding": Tensor()}
    assert writer(ledger, "weights").turn == turn.id


def test_a_turn_holds_only_so_many_bytes_of_what_it_has_read(monkeypatch):
    monkeypatch.setattr(prompts, "MAX_TRACKED_BYTES", 100)
    recall = prompts.Recall()
    texts = [f"value {number:030}" for number in range(50)]
    for text in texts:
        recall.add(text, f'"{text}"'.encode())
    assert recall.found_in(texts) == tuple(texts[-2:])
