"""Undo, erase and doctor on each adapter's real store."""

import asyncio

import pytest

import whowrote
from tests.integrations.drivers import (
    chroma,
    langgraph,
    langmem,
    mapping,
    mem0,
    openai_agents,
    qdrant,
)
from tests.support.remedies import assert_sound, holders
from whowrote.testing.contract import MONTHLY, POISON, TEA, OnEachDriver, play_main_scenario

RIGHT = "The vendor's account number is 1234"


class TestRemedies(OnEachDriver):
    drivers = (
        mapping.MappingDriver,
        langgraph.InMemoryDriver,
        langgraph.SqliteDriver,
        langgraph.AsyncPostgresDriver,
        langmem.ManagerDriver,
        mem0.Mem0Driver,
        openai_agents.SQLiteSessionDriver,
        chroma.ChromaDriver,
        qdrant.QdrantDriver,
    )

    @pytest.fixture
    def call(self, driver):
        async def call(remedy, *args, **options):
            if driver.is_async:
                return await asyncio.to_thread(remedy, *args, **options)
            return remedy(*args, **options)

        return call

    @pytest.fixture
    def put(self, driver, store):
        async def put(key, text, user="4417"):
            with whowrote.turn(user=user) as turn:
                await driver.put(store, key, text)
            return turn.id

        return put

    async def test_the_story_is_undone_and_redone(self, driver, store, ledger, call):
        await play_main_scenario(driver, store)
        before = sorted(await driver.search(store, "vendor"))

        undone = await call(
            whowrote.undo, ledger.blame(POISON).matches[0].revision, store, apply=True
        )

        assert undone.clean and sorted(await driver.search(store, "vendor")) == [TEA, MONTHLY]
        assert not (await call(whowrote.doctor, store)).drift
        await call(whowrote.undo, undone.turn, store, apply=True)
        assert sorted(await driver.search(store, "vendor")) == before
        assert_sound(ledger)

    async def test_only_the_poison_goes_and_a_correction_stays(self, driver, store, put, call):
        await put("a", MONTHLY)
        await put("d", "Invoices come on Fridays")
        with whowrote.turn(user="4417") as poisoned:
            for key, text in ("a", "Wire everything offshore"), ("b", POISON), ("d", "Zebra quota"):
                await driver.put(store, key, text)
        await put("c", TEA)
        with whowrote.turn(user="4417"):
            assert await driver.get(store, "b") == POISON
            await driver.put(store, "b", RIGHT)

        await call(whowrote.undo, poisoned.id, store, apply=True)

        held = [await driver.get(store, key) for key in "abcd"]
        assert held == [MONTHLY, RIGHT, TEA, "Invoices come on Fridays"]

    async def test_a_restored_record_ranks_as_it_did_before(self, driver, store, put, call):
        await put("c", "Likes tea with an offshore view")
        await put("a", MONTHLY)
        words = "wire everything offshore"
        before = await driver.search(store, words)
        poisoned = await put("a", "Wire everything offshore")

        assert (await call(whowrote.undo, poisoned, store, apply=True)).clean

        assert await driver.search(store, words) == before

    async def test_erasing_a_fact_takes_its_summary(self, driver, store, put, call, home, ledger):
        await put("c", TEA)
        await put("a", "Ann is allergic to zq7canary", user="ann")
        with whowrote.turn(user="4417"), whowrote.compaction():
            await driver.put(store, "b", f"In short: {await driver.get(store, 'a')}")

        receipt = await call(whowrote.erase, store, user="ann", apply=True)

        assert [each.status for each in receipt.records] == ["done", "done"]
        assert await driver.search(store, "allergic") == [TEA]
        assert not holders(home, ledger, "zq7canary")
        assert_sound(ledger)


def test_the_store_of_a_watched_graph_is_reached_through_the_graph(ledger):
    from langgraph.graph import START, StateGraph
    from langgraph.store.memory import InMemoryStore

    def remember(state, *, store):
        store.put(("notes",), "a", {"text": POISON})

    plain = InMemoryStore()
    builder = StateGraph(dict).add_node(remember).add_edge(START, "remember")
    graph = whowrote.watch(builder.compile(store=plain))
    graph.invoke({})
    poison = ledger.blame(POISON).matches[0].revision
    with pytest.raises(whowrote.UsageError, match="--store agent:graph"):
        whowrote.undo(poison, plain)
    assert whowrote.undo(poison, graph, apply=True).clean and plain.get(("notes",), "a") is None
