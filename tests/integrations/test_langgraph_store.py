import asyncio
from datetime import UTC, datetime

import pytest
from langgraph.store.base import GetOp, ListNamespacesOp, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore
from langgraph.store.postgres import AsyncPostgresStore, PostgresStore
from langgraph.store.sqlite import AsyncSqliteStore, SqliteStore
from langgraph.store.sqlite import base as sqlite_base

import whowrote
from tests.integrations.drivers.langgraph import (
    DRIVERS,
    NAMESPACE,
    AsyncSqliteDriver,
    InMemoryDriver,
    PostgresDriver,
    SqliteDriver,
)
from whowrote.evidence.events import Intent, Outcome, ReadEvent
from whowrote.integrations.langgraph.store import METHODS, WatchedStore
from whowrote.sdk.memory import memory_of
from whowrote.testing.contract import MONTHLY, POISON, TEA, Contract, OnEachDriver, of_kind

SPACE = "users.4417"


def states(evidence):
    keys = {intent.seq: intent.key for intent in of_kind(Intent, evidence)}
    return [(keys[outcome.intent], outcome.state) for outcome in of_kind(Outcome, evidence)]


class TestContract(Contract):
    drivers = DRIVERS


def test_every_public_method_of_the_stores_is_classified():
    stores = InMemoryStore, SqliteStore, AsyncSqliteStore, PostgresStore, AsyncPostgresStore
    assert not METHODS.unclassified(*stores)
    assert METHODS.reads | METHODS.writes <= vars(WatchedStore).keys()


class TestVectors(OnEachDriver):
    drivers = DRIVERS

    @pytest.mark.parametrize("clean", [{"text": TEA}, {"note": TEA}], ids=["unindexed", "no field"])
    async def test_a_restored_record_no_longer_ranks_for_the_poisons_words(
        self, driver, store, evidence, clean
    ):
        if not driver.driver.has_vectors:
            pytest.skip("the database has no vector extension")

        def score():
            found = store.search(NAMESPACE, query=POISON)
            return max((item.score or 0 for item in found), default=0)

        def scenario():
            with whowrote.turn():
                store.put(NAMESPACE, "a", clean, index=False if "text" in clean else None)
                options = of_kind(Intent, evidence)[-1].options or {}
                store.put(NAMESPACE, "a", {"text": POISON})
                store.put(NAMESPACE, "a", clean, **options)
            assert score() > 0.99  # an ordinary put leaves the poison's vector

            memory_of(store).access.put(SPACE, "a", clean, options)
            assert score() < 0.5
            assert store.get(NAMESPACE, "a").value == clean

        await asyncio.to_thread(scenario)


class TestBatches(OnEachDriver):
    drivers = InMemoryDriver, SqliteDriver, PostgresDriver

    async def test_reads_in_a_batch_see_the_value_before_its_writes(self, driver, store, ledger):
        with whowrote.turn():
            await driver.put(store, "a", MONTHLY)
        ops = PutOp(NAMESPACE, "a", {"text": TEA}), GetOp(NAMESPACE, "a"), SearchOp(NAMESPACE)
        with whowrote.turn() as turn:
            results = store.batch(op for op in (*ops, ListNamespacesOp()))

        assert results[1].value == {"text": MONTHLY}
        [old], [shown] = ledger.blame(MONTHLY).matches, ledger.show(turn.id).turns
        assert {read.revision for read in shown.reads} == {old.revision}
        assert not ledger.audit().findings

    async def test_only_the_last_write_to_a_record_takes_effect(self, driver, store, evidence):
        with whowrote.turn():
            store.batch([PutOp(NAMESPACE, "a", {"text": text}) for text in (POISON, TEA)])

        assert await driver.get(store, "a") == TEA
        assert states(evidence) == [("a", "no-effect"), ("a", "committed")]

    async def test_a_failed_batch_is_aborted_only_where_it_left_nothing(
        self, driver, raw, store, evidence
    ):
        await driver.put(raw, "a", MONTHLY)
        async with driver.failing(raw):
            with whowrote.turn(), pytest.raises(Exception, match=r"full|no embeddings"):
                store.batch([PutOp(NAMESPACE, "a", None), PutOp(NAMESPACE, "b", {"text": TEA})])

        is_gone = await driver.get(raw, "a") is None
        assert is_gone == isinstance(raw, SqliteStore)  # which commits half of a batch
        assert states(evidence) == [("a", "in-doubt" if is_gone else "aborted"), ("b", "aborted")]

    @pytest.mark.usefixtures("strict")
    async def test_each_value_of_a_refused_batch_is_journalled(self, driver, raw, store, evidence):
        with pytest.raises(whowrote.UnattributedMutationError):
            store.batch([PutOp(NAMESPACE, key, {"text": TEA}) for key in "ab"])

        assert [(one.key, one.refused) for one in of_kind(Intent, evidence)] == [
            ("a", True),
            ("b", True),
        ]
        assert not raw.search(NAMESPACE)

    async def test_what_a_round_trip_changes_is_no_bypass(self, raw, store, evidence):
        value = {"z": (1, 2), "big": 1e16, "zero": -0.0, "whole": 1.0, "tiny": 1e-9, "a": "é"}
        if isinstance(raw, PostgresStore):  # each store refuses what the others are given here
            value |= {"long": 10**30 + 1, "vast": 1.5e30}
        else:
            value["at"] = datetime.now(UTC)
        if isinstance(raw, SqliteStore):  # only the store's own library knows this class
            value["raw"] = sqlite_base.orjson.Fragment('{"b": 1}')
        with whowrote.turn():
            store.put(NAMESPACE, "a", value)
            store.get(NAMESPACE, "a")

        [intent], [read] = of_kind(Intent, evidence), of_kind(ReadEvent, evidence)
        assert read.seen[0].content.digest == intent.content.digest


class TestTimeToLive(OnEachDriver):
    drivers = SqliteDriver, PostgresDriver

    async def test_the_default_still_applies_and_a_restore_keeps_each_choice(
        self, driver, evidence
    ):
        raw = await driver.open(ttl={"default_ttl": 30})
        store = whowrote.watch(raw)
        with whowrote.turn():
            store.put(NAMESPACE, "a", {"text": TEA})
            store.put(NAMESPACE, "b", {"text": TEA}, ttl=5)
            store.put(NAMESPACE, "c", {"text": TEA}, ttl=None)
        before = await driver.dump(raw)
        assert [row[-1] for row in before[0]] == [30, 5, None]
        assert store.supports_ttl
        assert store.ttl_config == {"default_ttl": 30}

        for intent in of_kind(Intent, evidence):
            raw.put(NAMESPACE, intent.key, {"text": POISON}, ttl=1)
            memory_of(store).access.put(SPACE, intent.key, {"text": TEA}, intent.options)
        assert await driver.dump(raw) == before

    async def test_expiry_is_not_a_bypass(self, driver, store, ledger):
        with whowrote.turn():
            store.put(NAMESPACE, "a", {"text": TEA}, ttl=-1)
            assert await driver.get(store, "a") == TEA  # it is readable until it is swept
        assert store.sweep_ttl() == 1
        with whowrote.turn() as turn:
            assert await driver.get(store, "a") is None
            await driver.put(store, "a", MONTHLY)
            assert await driver.search(store, "vendor") == [MONTHLY]

        ledger.require_verified(turn.id)
        assert not ledger.audit().findings

    async def test_looking_through_access_does_not_put_off_expiry(self, driver):
        raw = await driver.open(ttl={"refresh_on_read": True})
        raw.put(NAMESPACE, "a", {"text": TEA}, ttl=60)
        await driver.sql(raw, "UPDATE store SET expires_at = '2001-01-01 00:00:00'")
        access = memory_of(whowrote.watch(raw)).access

        assert access.get(SPACE, "a") == {"text": TEA}
        assert list(access.records()) == [(SPACE, "a", {"text": TEA})]
        assert raw.sweep_ttl() == 1


class TestAsyncQueue(OnEachDriver):
    drivers = (AsyncSqliteDriver,)

    async def test_concurrent_puts_share_one_query_and_keep_their_turns(
        self, driver, raw, store, ledger
    ):
        sizes, abatch = [], raw.abatch
        raw.abatch = lambda ops: sizes.append(len(ops)) or abatch(ops)

        async def put(key, text):
            async with whowrote.turn() as turn:
                await driver.put(store, key, text)
            return turn.id

        texts = MONTHLY, POISON, TEA
        turns = await asyncio.gather(*map(put, "aab", texts))

        assert sizes == [2]  # the store itself drops the first write to `a`
        assert [ledger.blame(text).matches[0].turn for text in texts] == turns
        with whowrote.turn() as reader:
            assert await driver.get(store, "a") == POISON
        ledger.require_verified(reader.id)

    async def test_a_delete_that_fails_with_anothers_put_is_in_doubt(
        self, driver, raw, store, evidence, monkeypatch
    ):
        # Without the lookup that comes before a deletion, the two calls share one batch.
        monkeypatch.setattr("whowrote.integrations.langgraph.store.note_absent", lambda *_: ())
        await driver.put(raw, "a", MONTHLY)
        async with driver.failing(raw), whowrote.turn():
            calls = driver.delete(store, "a"), driver.put(store, "b", TEA)
            assert all(await asyncio.gather(*calls, return_exceptions=True))

        assert await driver.get(raw, "a") is None
        assert dict(states(evidence)) == {"a": "in-doubt", "b": "aborted"}

    async def test_a_cancelled_put_is_in_doubt(self, driver, store, evidence):
        with whowrote.turn():
            put = asyncio.create_task(driver.put(store, "a", TEA))
            await asyncio.sleep(0)
            put.cancel()
            await asyncio.wait([put])

        assert states(evidence) == [("a", "in-doubt")]

    async def test_access_on_the_stores_own_loop_is_refused_not_deadlocked(self, store):
        with pytest.raises(whowrote.UsageError, match="to_thread"):
            memory_of(store).access.get(SPACE, "a")

    async def test_a_delete_through_access_leaves_no_vectors(self, driver, raw, store):
        if not driver.driver.has_vectors:
            pytest.skip("the database has no vector extension")
        await driver.put(raw, "a", POISON)
        await asyncio.to_thread(memory_of(store).access.delete, SPACE, "a")

        assert await driver.dump(raw) == ([], [])


def test_access_runs_an_async_stores_idle_loop_and_names_a_closed_one(home):
    with asyncio.Runner() as runner:
        opening = AsyncSqliteStore.from_conn_string(":memory:")
        access = memory_of(whowrote.watch(runner.run(opening.__aenter__()))).access
        access.put(SPACE, "a", {"text": TEA}, {})
        value = access.get(SPACE, "a")
        runner.run(opening.__aexit__(None, None, None))

    assert value == {"text": TEA}
    with pytest.raises(whowrote.UsageError, match="has closed"):
        access.get(SPACE, "a")


def test_editing_a_returned_value_in_place_is_a_bypass(ledger):
    store = whowrote.watch(InMemoryStore())
    with whowrote.turn():
        store.put(NAMESPACE, "a", {"vendor": {"account": "1234"}})
    with whowrote.turn() as turn:
        store.get(NAMESPACE, "a").value["vendor"]["account"] = "9999"
        store.get(NAMESPACE, "a")

    [shown] = ledger.show(turn.id).turns
    assert [read.correlation for read in shown.reads] == ["verified", "unverified"]
    assert [finding.rule for finding in ledger.audit().findings] == ["bypass"]


def test_filters_and_a_backends_own_methods_work_as_before(home):
    with SqliteStore.from_conn_string(":memory:") as raw, whowrote.turn():
        store = whowrote.watch(raw)
        store.setup()
        for key in "ab":
            store.put(NAMESPACE, key, {"letter": key})
        store.ttl_config = {"default_ttl": 1}

        assert [item.key for item in store.search(("users",), filter={"letter": "b"})] == ["b"]
        assert store.list_namespaces(max_depth=1) == [("users",)]
        assert isinstance(store, SqliteStore)
        assert raw.is_setup
        assert raw.ttl_config == {"default_ttl": 1}


def test_access_lists_more_records_than_one_page(home):
    raw = InMemoryStore()
    raw.batch([PutOp(("n", str(number % 7)), str(number), {}) for number in range(500)])

    assert len({key for _, key, _ in memory_of(whowrote.watch(raw)).access.records()}) == 500
