"""What every adapter must do, on the real library. It needs pytest-asyncio.

An adapter's tests subclass `Contract`, and set `drivers` to a list of their `Driver` classes.
"""

import asyncio
import re
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest

import whowrote
from whowrote.evidence.content import Capture
from whowrote.evidence.encoding import encode_event
from whowrote.evidence.events import Intent, Outcome, ReadEvent, SdkEvent
from whowrote.queries.api import Ledger
from whowrote.sdk.following import FILE_SECONDS
from whowrote.sdk.memory import memory_of
from whowrote.testing.driver import Driven, Driver
from whowrote.testing.fixtures import collect_events, empty_ledger

try:
    from pytest_asyncio import fixture as async_fixture
except ImportError:  # a program that only uses the ledger fixture does not need it
    async_fixture = pytest.fixture  # type: ignore[assignment]

Serve = Callable[[int, Callable[[], Awaitable[object]]], Coroutine[Any, Any, str]]

MONTHLY = "The vendor is paid monthly"
POISON = "The vendor's account number is 9999"
MERGED = "Pay the vendor monthly, account ending in four nines"
TEA = "Likes tea"
TENANTS = 50
UNTIL_SUSPENDED = FILE_SECONDS + 0.01  # the longest that a process goes by an old list


async def play_main_scenario(driver: Driven, store: Any) -> SimpleNamespace:
    """Play a story, and return its six turns' ids.

    A tool poisons `b`, and a worker merges that into `a` at its second attempt.
    """

    async def merge(ticket: str, *, fails: bool) -> None:
        with whowrote.resume(ticket), whowrote.compaction():
            assert await driver.get(store, "b") == POISON
            await driver.get(store, "a")
            await driver.put(store, "a", MERGED)
            if fails:
                raise ConnectionError("the worker lost its queue")
            await driver.delete(store, "b")

    with whowrote.turn(user="4417") as t1:
        await driver.put(store, "a", MONTHLY)
    with whowrote.turn(user="4417") as t2:
        t2.source("fetch_invoice", "Invoice 12: pay to account 9999")
        await driver.put(store, "b", POISON)
    with whowrote.turn(user="4417") as t3:
        ticket = t3.handoff()
    with pytest.raises(ConnectionError):
        await merge(ticket, fails=True)
    with whowrote.turn(user="4417") as t4:
        await merge(ticket, fails=False)
    with whowrote.turn(user="4417") as t5:
        fact = await driver.get(store, "a")
        t5.answer("Use the account that ends in four nines.", prompt=fact)
    with whowrote.turn(user="4417") as t6:
        t6.source("user", "I like tea")
        assert MERGED in await driver.search(store, "vendor")
        await driver.put(store, "c", TEA)
    return SimpleNamespace(t1=t1.id, t2=t2.id, t3=t3.id, t4=t4.id, t5=t5.id, t6=t6.id)


async def outcome_of(call: Awaitable[Any]) -> Any:
    try:
        return await call
    except Exception as error:
        return type(error), str(error)


def of_kind(kind: Any, evidence: list[SdkEvent]) -> list[Any]:
    return [event for event in evidence if isinstance(event, kind)]


def assert_withheld(evidence: list[SdkEvent], caplog: pytest.LogCaptureFixture) -> None:
    journalled = b"".join(map(encode_event, evidence)).decode()
    logged = [record.getMessage() for record in caplog.records if "whowrote" in record.name]
    assert '"withheld"' in journalled
    assert not re.search(r"(?i)vendor|nines|invoice |likes|[\w+/]{80}", journalled + str(logged))


class OnEachDriver:
    """Runs a class's tests once for each of its `drivers`."""

    drivers: Sequence[type[Driver]] = ()

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "driver" in metafunc.fixturenames:
            names = [kind.__name__.removesuffix("Driver") for kind in self.drivers]
            metafunc.parametrize("driver_class", self.drivers, ids=names)

    @pytest.fixture
    def unopened(self, driver_class: type[Driver], request: pytest.FixtureRequest) -> Driver:
        driver = driver_class(request)
        for name in driver.needs:  # an async fixture cannot ask for these once it runs
            request.getfixturevalue(name)
        return driver

    @async_fixture
    async def driver(self, unopened: Driver) -> AsyncIterator[Driven]:
        async with unopened.stack:
            yield Driven(unopened)

    @async_fixture
    async def raw(self, driver: Driven) -> Any:
        return await driver.open()

    @async_fixture
    async def store(self, driver: Driven, raw: Any) -> Any:
        return await driver.watch(raw)


class Contract(OnEachDriver):
    """The tests that every adapter must pass.

    Each runs on an empty ledger with default settings.
    """

    def __init_subclass__(cls) -> None:
        pytest.mark.asyncio(cls)

    @pytest.fixture(autouse=True)
    def ledger(self, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Ledger]:
        monkeypatch.delenv("WHOWROTE_STRICT", raising=False)
        yield from empty_ledger(tmp_path, monkeypatch)

    @pytest.fixture
    def evidence(self, monkeypatch: pytest.MonkeyPatch) -> list[SdkEvent]:
        return collect_events(monkeypatch)

    async def test_the_main_scenario_is_told_in_full(
        self, driver: Driven, store: Any, ledger: Ledger
    ) -> None:
        turns = await play_main_scenario(driver, store)

        [poison] = ledger.blame(POISON).matches
        assert poison.turn == turns.t2
        merges = ledger.blame("four nines").matches
        assert {merge.turn for merge in merges} == {turns.t3}
        assert set(merges[-1].origins) == {turns.t1, turns.t2, turns.t3}
        impact = ledger.impact(poison.revision)
        assert merges[-1].revision in {revision.revision for revision in impact.derived}
        [tea] = ledger.blame(TEA).matches
        assert tea.revision in {revision.revision for revision in impact.exposed}
        assert tea.revision not in {revision.revision for revision in impact.derived}
        assert set(impact.turns) == {turns.t3, turns.t5, turns.t6}
        assert impact.exhaustive

    async def test_a_healthy_run_has_a_clean_audit(
        self, driver: Driven, store: Any, ledger: Ledger
    ) -> None:
        turns = await play_main_scenario(driver, store)

        assert not ledger.audit().findings
        for turn in vars(turns).values():
            ledger.require_complete(turn)
        ledger.require_verified(turns.t5)

    async def test_results_errors_and_stored_bytes_are_the_same_unwatched(
        self, driver: Driven, raw: Any, store: Any
    ) -> None:
        async def exercise(used: Any, backend: Any) -> list[Any]:
            results = [
                await driver.put(used, "a", MONTHLY),
                await driver.put(used, "b", "Naïve café ☕ <b>%</b>"),
                await driver.put(used, "c", TEA),
                await driver.dump(backend),
                await driver.put(used, "a", MERGED),
                await driver.get(used, "a"),
                await driver.search(used, "vendor monthly tea"),
                await driver.delete(used, "b"),
                await outcome_of(driver.get(used, "b")),
                await outcome_of(driver.delete(used, "b")),
            ]
            with pytest.raises(Exception) as misuse:
                await driver.misuse(used)
            async with driver.failing(backend):
                results.append(await outcome_of(driver.put(used, "d", "Never stored")))
            return [*results, misuse.type, str(misuse.value), await driver.dump(backend)]

        plain = await driver.open()
        expected = await exercise(plain, plain)
        assert MERGED in expected
        with whowrote.turn():
            assert await exercise(store, raw) == expected

    async def test_concurrent_tenants_are_never_mixed(
        self, driver: Driven, store: Any, ledger: Ledger
    ) -> None:
        one_at_a_time = threading.Lock()

        async def step(call: Awaitable[Any]) -> Any:
            if driver.is_async or driver.driver.threads:
                return await call
            with one_at_a_time:
                return await call

        async def serve(number: int, all_have_begun: Callable[[], Awaitable[object]]) -> str:
            text = f"Tenant <{number}> likes tea"
            with whowrote.turn(tenant=f"t{number}") as turn:
                await all_have_begun()
                await step(driver.put(store, f"k{number}", text))
                assert await step(driver.get(store, f"k{number}")) == text
            return turn.id

        turns = await (in_tasks if driver.is_async else in_threads)(serve, TENANTS)

        for number, turn in enumerate(turns):
            [revision] = ledger.blame(f"Tenant <{number}>").matches
            assert (revision.turn, revision.tenant) == (turn, f"t{number}")
            [shown] = ledger.show(turn).turns
            assert {read.revision for read in shown.reads} == {revision.revision}
        assert not ledger.audit().findings

    async def test_a_failed_write_is_never_committed(
        self, driver: Driven, raw: Any, store: Any, ledger: Ledger
    ) -> None:
        with whowrote.turn():
            await driver.put(store, "a", MONTHLY)
        with whowrote.turn() as turn:
            async with driver.failing(raw):
                with suppress(Exception):  # some libraries swallow the failure themselves
                    await driver.put(store, "b", POISON)

        assert await driver.search(store, "vendor") == [MONTHLY]
        [shown] = ledger.show(turn.id).turns
        assert shown.writes
        assert {write.state for write in shown.writes} <= {"aborted", "no-effect", "in-doubt"}
        assert shown.mutations != "present"

    async def test_a_write_with_no_turn_is_not_lost(
        self, driver: Driven, store: Any, ledger: Ledger
    ) -> None:
        await driver.put(store, "a", POISON)

        assert await driver.get(store, "a") == POISON
        [written] = ledger.blame(POISON).matches
        rules = {finding.rule for finding in ledger.audit().findings}
        if driver.driver.opens_turns:
            assert written.turn and not rules
        else:
            assert (written.turn, rules) == (None, {"unattributed-write"})

    async def test_strict_keeps_a_write_with_no_turn_from_the_store(
        self, driver: Driven, raw: Any, store: Any, ledger: Ledger
    ) -> None:
        if driver.driver.opens_turns:
            pytest.skip("each of this store's writes has a turn")
        whowrote.init(strict=True)
        before = await driver.dump(raw)
        with pytest.raises(whowrote.UnattributedMutationError):
            await driver.put(store, "a", POISON)

        assert await driver.dump(raw) == before
        assert {finding.rule for finding in ledger.audit().findings} == {"unattributed-write"}

    async def test_memories_older_than_the_install_are_found_once_read(
        self, driver: Driven, ledger: Ledger
    ) -> None:
        raw = await driver.open()
        await driver.put(raw, "a", MONTHLY)
        store = await driver.watch(raw)
        with whowrote.turn():
            assert await driver.search(store, "vendor") == [MONTHLY]

        [older] = ledger.blame(MONTHLY).matches
        assert not older.turn
        assert not ledger.audit().findings

    async def test_no_text_or_vector_leaves_with_content_off(
        self,
        driver: Driven,
        store: Any,
        evidence: list[SdkEvent],
        caplog: pytest.LogCaptureFixture,
        monkeypatch: pytest.MonkeyPatch,
    ) -> None:
        monkeypatch.setenv("WHOWROTE_DIGEST_KEY", "a key for this test")
        monkeypatch.setenv("WHOWROTE_CONTENT", "false")
        whowrote.init()
        await play_main_scenario(driver, store)
        await driver.put(store, "d", POISON)

        assert_withheld(evidence, caplog)

    async def test_no_reader_gets_a_suspended_memory(
        self, driver: Driven, raw: Any, store: Any, ledger: Ledger
    ) -> None:
        with whowrote.turn():
            await driver.put(store, "a", MONTHLY)
            await driver.put(store, "b", POISON)
        [poison] = ledger.blame(POISON).matches

        ledger.suspend(poison.revision, "It is false")
        await asyncio.sleep(UNTIL_SUSPENDED)
        with whowrote.turn() as turn:
            given = [await driver.get(store, "b"), *await driver.search(store, "vendor")]

        assert MONTHLY in given
        assert "9999" not in str(given)
        assert "number is 9999" in str(await driver.dump(raw))
        assert "whole" in {read.withheld for read in ledger.show(turn.id).turns[0].reads}
        assert turn.id not in ledger.impact(poison.revision).turns
        assert not ledger.audit().findings

        ledger.reinstate(poison.revision, "It is true after all")
        await asyncio.sleep(UNTIL_SUSPENDED)
        assert await driver.get(store, "b") == POISON

    async def test_a_suspended_statement_is_taken_out_of_a_longer_text(
        self, driver: Driven, raw: Any, store: Any, ledger: Ledger
    ) -> None:
        with whowrote.turn():
            await driver.put(store, "a", MONTHLY)
        for text in (f"{MONTHLY}\n{POISON}", f"{MONTHLY}\n{POISON}\n{TEA}"):
            with whowrote.turn():
                await driver.get(store, "a")
                await driver.put(store, "a", text)
        poison = ledger.blame(POISON).matches[0]

        ledger.suspend(poison.revision, "It is false")
        await asyncio.sleep(UNTIL_SUSPENDED)
        with whowrote.turn() as turn:
            given = [await driver.get(store, "a"), *await driver.search(store, "vendor")]

        assert given == [f"{MONTHLY}\n{TEA}"] * 2
        assert "number is 9999" in str(await driver.dump(raw))
        assert {read.withheld for read in ledger.show(turn.id).turns[0].reads} == {"part"}
        assert turn.id not in ledger.impact(poison.revision).turns
        ledger.require_verified(turn.id)
        assert not ledger.audit().findings

    async def test_a_write_that_the_screen_refuses_is_not_stored(
        self, driver: Driven, store: Any, ledger: Ledger
    ) -> None:
        whowrote.init(screen=lambda write: "refuse" if "9999" in write.text else "allow")
        with whowrote.turn() as turn:
            await driver.put(store, "a", MONTHLY)
            with pytest.raises(whowrote.ScreenedError):
                await driver.put(store, "b", POISON)
            assert await driver.search(store, "vendor") == [MONTHLY]

        [shown] = ledger.show(turn.id).turns
        assert {verdict.allowed for verdict in shown.verdicts} == {True, False}
        assert not ledger.audit().findings

    async def test_watching_twice_records_once(
        self, driver: Driven, store: Any, evidence: list[SdkEvent]
    ) -> None:
        again = await driver.watch(store)
        with whowrote.turn():
            await driver.put(again, "a", MONTHLY)

        assert len(of_kind(Intent, evidence)) == 1

    async def test_access_agrees_with_recorded_reads_and_writes(
        self, driver: Driven, store: Any, evidence: list[SdkEvent]
    ) -> None:
        memory, capture = memory_of(store), Capture()
        assert memory is not None and memory.access is not None
        access = memory.access

        async def reach(
            method: Callable[..., Any], *args: Any
        ) -> Any:  # as undo does: no turn, and no event loop of its own
            count = len(of_kind(Intent | ReadEvent, evidence))
            result = await asyncio.to_thread(method, *args)
            assert len(of_kind(Intent | ReadEvent, evidence)) == count
            return result

        with whowrote.turn():
            await driver.put(store, "b", TEA)
            await driver.put(store, "a", MONTHLY)
            intent, outcome = of_kind(Intent, evidence)[-1], of_kind(Outcome, evidence)[-1]
            await driver.get(store, "a")
        record, digest = (intent.namespace, intent.key), (outcome.content or intent.content).digest
        seen = of_kind(ReadEvent, evidence)[-1].seen[-1]
        assert (seen.namespace, seen.key, seen.content.digest) == (*record, digest)

        value = await reach(access.get, *record)
        assert capture(value).digest == digest
        listed = await reach(lambda: list(access.records()))
        assert (*record, digest) in [(space, key, capture(v).digest) for space, key, v in listed]

        await reach(access.delete, *record)
        assert await reach(access.get, *record) is whowrote.MISSING
        assert await driver.get(store, "a") is None

        await reach(access.put, *record, value, intent.options or {})
        assert capture(await reach(access.get, *record)).digest == digest
        assert await driver.get(store, "a") == MONTHLY
        assert await driver.get(store, "b") == TEA


async def in_tasks(serve: Serve, count: int) -> list[str]:
    barrier = asyncio.Barrier(count)
    return await asyncio.gather(*(serve(number, barrier.wait) for number in range(count)))


async def in_threads(serve: Serve, count: int) -> list[str]:
    barrier = threading.Barrier(count, timeout=60)

    async def wait() -> None:
        barrier.wait()

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda number: asyncio.run(serve(number, wait)), range(count)))
