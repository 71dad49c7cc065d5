import asyncio
import json
import threading
from datetime import date
from unittest.mock import patch

import mem0
import pytest
from mem0.exceptions import VectorStoreError
from mem0.vector_stores.base import VectorStoreBase

import whowrote
from tests.integrations.drivers.mem0 import DRIVERS, USER, config, serialise
from tests.support.trail import assert_agrees, committed, reads, writes
from whowrote.integrations import mem0 as adapter
from whowrote.integrations.common.proxy import unwrapped
from whowrote.integrations.mem0 import records
from whowrote.integrations.mem0.vector_store import WatchedVectorStore
from whowrote.sdk.memory import memory_of
from whowrote.testing import assert_clean
from whowrote.testing.contract import MONTHLY, POISON, TEA, Contract


class TestContract(Contract):
    drivers = DRIVERS


@pytest.fixture
def make(model, tmp_path, home):
    def make(kind=mem0.Memory, backend="qdrant"):
        memory = kind.from_config(config(model, tmp_path / "mem0", backend))
        if backend == "qdrant":
            serialise(memory.vector_store)
        return whowrote.watch(memory)

    return make


@pytest.fixture
def memory(make):
    return make()


@pytest.fixture
def turn(home):
    with whowrote.turn() as opened:
        yield opened


def facts(*texts):
    return json.dumps({"memory": [{"text": text} for text in texts]})


def note(memory, text, **options):
    return memory.add(text, infer=False, **(USER | options))["results"][0]["id"]


def fates(evidence):
    return [(write.value and write.value["memory"], write.state) for write in writes(evidence)]


async def done(result):
    return await result if asyncio.iscoroutine(result) else result


def test_every_public_method_is_classed_and_each_read_or_write_is_wrapped():
    assert not adapter.MEMORY.unclassified(mem0.Memory, mem0.AsyncMemory)
    assert not adapter.VECTOR_STORE.unclassified(VectorStoreBase)
    for table, proxy in (
        (adapter.MEMORY, adapter.WatchedMemory),
        (adapter.VECTOR_STORE, WatchedVectorStore),
    ):
        assert table.reads | table.writes <= vars(proxy).keys()


def test_a_batch_insert_that_fails_in_part_commits_only_the_survivors(memory, model, ledger):
    client = memory.vector_store.client
    upsert = client.upsert

    def refuse_the_poison(collection_name, points):
        if any(point.payload["data"] == POISON for point in points):
            raise ValueError("no")
        upsert(collection_name, points)

    model.say(facts(TEA, POISON), facts(POISON))
    with whowrote.turn() as turn, patch.object(client, "upsert", refuse_the_poison):
        memory.add("Two things", **USER)
    failing = patch.object(client, "upsert", refuse_the_poison)
    with whowrote.turn() as total, failing, pytest.raises(VectorStoreError):
        memory.add("One thing", **USER)

    [shown] = ledger.show(turn.id).turns
    assert sorted((w.state, w.attempts) for w in shown.writes) == [("aborted", 2), ("committed", 2)]
    assert ledger.show(total.id).turns[0].mutations == "none"


def test_a_memory_reported_as_added_but_never_stored_is_not_committed(memory, model, ledger):
    model.say(facts(POISON))
    with whowrote.turn() as turn, patch.object(memory.vector_store.client, "upsert"):
        assert memory.add("One thing", **USER)["results"][0]["event"] == "ADD"

    [shown] = ledger.show(turn.id).turns
    assert [write.state for write in shown.writes] == ["in-doubt"]
    assert shown.mutations == "unknown"


async def test_deletes_that_async_delete_all_swallows_are_aborted(make, evidence):
    memory = make(mem0.AsyncMemory)
    with whowrote.turn():
        await memory.add(TEA, infer=False, **USER)
        with patch.object(memory.vector_store.client, "delete", side_effect=ValueError("no")):
            assert "successfully" in (await memory.delete_all(**USER))["message"]

    assert fates(evidence) == [(TEA, "committed"), (None, "aborted")]


@pytest.mark.parametrize("reply", [facts(), facts(TEA), "not JSON"])
def test_an_add_that_stores_nothing_writes_nothing(memory, model, turn, evidence, reply):
    note(memory, TEA)
    model.say(reply)
    assert memory.add("Anything", **USER) == {"results": []}
    assert fates(evidence) == [(TEA, "committed")]


def test_each_call_with_no_turn_opens_one_for_its_user(memory, ledger):
    id = note(memory, TEA)
    memory.search("tea", filters=USER)
    memory.update(id, MONTHLY)
    memory.delete(id)

    turns = [(turn.name, turn.user) for turn in reversed(ledger.turns().turns)]
    assert turns == [(f"mem0 {call}", "4417") for call in ("add", "search", "update", "delete")]
    assert_clean(ledger)


def test_only_the_users_new_messages_are_sources(memory, model, ledger):
    def exchange(question):
        return [{"role": "user", "content": question}, {"role": "assistant", "content": "Noted"}]

    model.say(facts(TEA), facts(MONTHLY))
    chat = exchange("I drink tea") + exchange("Mostly green")
    memory.add(chat, **USER)
    memory.add(chat + exchange("We pay every month"), **USER)

    said = [[source.value for source in turn.sources] for turn in ledger.export()]
    assert said == [["I drink tea", "Mostly green"], ["We pay every month"]]


def test_a_search_reads_what_the_caller_got_and_not_every_candidate(memory, turn, evidence):
    for number in range(6):
        note(memory, f"Likes tea number {number}")
    found = memory.search("tea", filters=USER, top_k=2)["results"]
    listed = memory.get_all(filters=USER, top_k=3)["results"]

    assert [seen.key for seen in reads(evidence)] == [item["id"] for item in found + listed]
    assert len(found + listed) == 5


def test_what_extraction_was_shown_is_read_and_what_it_repeats_derives(memory, model, ledger):
    with whowrote.turn() as poisoner:
        note(memory, POISON)
    model.say(facts(f"{POISON}, and it is paid monthly", TEA))
    with whowrote.turn() as extractor:
        memory.add("We pay them monthly. I like tea.", **USER)

    assert POISON in model.requests[0]["messages"][1]["content"]
    assert set(ledger.blame("paid monthly").matches[0].origins) == {poisoner.id, extractor.id}
    assert list(ledger.blame(TEA).matches[0].origins) == [extractor.id]


def test_each_revision_keeps_its_own_author(memory, ledger):
    with whowrote.turn(user="a"):
        id = note(memory, MONTHLY)
    with whowrote.turn(user="b"):
        memory.update(id, TEA)

    assert [revision.user for revision in ledger.blame(id).matches] == ["a", "b"]


def test_an_update_of_metadata_alone_derives_from_the_text_that_it_kept(memory, ledger):
    with whowrote.turn() as author:
        id = note(memory, "9999")
    with whowrote.turn() as tagger:
        memory.update(id, metadata={"checked": True})

    assert set(ledger.blame(id).matches[-1].origins) == {author.id, tagger.id}


async def test_concurrent_adds_of_one_fact_are_two_writes_with_their_own_turns(make, model, ledger):
    memory, both_have_searched = make(mem0.AsyncMemory), threading.Barrier(2, timeout=30)
    model.default = lambda _: (both_have_searched.wait(), facts(TEA))[1]

    async def add():
        with whowrote.turn() as turn:
            await memory.add("I like tea", **USER)
        return turn.id

    turns = await asyncio.gather(add(), add())
    assert sorted(revision.turn for revision in ledger.blame(TEA).matches) == sorted(turns)


@pytest.mark.parametrize("backend", ["qdrant", "chroma"])
def test_reads_and_writes_share_one_form_and_a_restore_is_exact(make, backend, evidence, ledger):
    memory = make(backend=backend)
    access, scope = memory_of(memory).access, {"user_id": "a&b=c+%", "agent_id": "bot"}
    metadata = {"topic": "pay", "weight": 0.5, "id": "theirs"}
    with whowrote.turn() as turn:
        id = note(memory, MONTHLY, metadata=metadata, expiration_date="2099-01-01", **scope)
        [write], stored = writes(evidence), unwrapped(memory.vector_store).get(id).payload
        memory.get(id), memory.get_all(filters=scope), memory.search("vendor", filters=scope)
        memory.update(id, POISON, metadata={"planted": True})
        assert_agrees(evidence, access)
    ledger.require_verified(turn.id)

    for _ in "after the update", "after a delete":
        access.put(write.namespace, id, write.value, write.options)
        assert unwrapped(memory.vector_store).get(id).payload == stored
        assert memory.search(MONTHLY, filters=scope)["results"][0]["score"] > 0.99
        access.delete(write.namespace, id)


def test_an_expired_memory_is_read_by_get_and_not_by_search(memory, turn, evidence):
    id = note(memory, TEA, expiration_date="2001-01-01")
    memory.search("tea", filters=USER)
    assert not reads(evidence)
    memory.get(id)
    assert [seen.key for seen in reads(evidence)] == [id]


def test_an_update_behind_our_back_is_a_bypass(memory, ledger):
    with whowrote.turn():
        id = note(memory, MONTHLY)
    memory.vector_store.client.set_payload("facts", {"data": POISON}, [id])
    memory.get(id)

    assert [finding.rule for finding in ledger.audit().findings] == ["bypass"]


@pytest.mark.parametrize("kind", [mem0.Memory, mem0.AsyncMemory])
async def test_reset_deletes_each_record_and_recording_goes_on(make, kind, evidence, monkeypatch):
    monkeypatch.setattr(records, "FIRST_LIMIT", 1)
    memory = make(kind)
    with whowrote.turn():
        for text in MONTHLY, POISON:
            [added] = (await done(memory.add(text, infer=False, **USER)))["results"]
    assert await done(memory.history(added["id"]))
    with whowrote.turn():
        await done(memory.reset())
        await done(memory.add(TEA, infer=False, **USER))

    deletes = [(None, "committed")] * 2
    assert fates(evidence)[2:] == [*deletes, (TEA, "committed")]
    assert_agrees(evidence, memory_of(memory).access)


def test_the_buffer_and_history_outlive_a_delete_and_are_named_as_copies(
    memory, model, evidence, ledger
):
    model.say(facts(POISON), facts())
    with whowrote.turn():
        [added] = memory.add(POISON, **USER)["results"]
        memory.delete_all(**USER)
        memory.add("Hello again", **USER)

    assert not committed(evidence)
    assert POISON in model.requests[1]["messages"][1]["content"]
    impact = ledger.impact(ledger.blame(POISON).matches[0].revision)
    assert set(impact.copies) == {f"mem0: {copy}" for copy in adapter.COPIES}
    assert memory.history(added["id"])[0]["new_memory"] == POISON
    assert [seen.key for seen in reads(evidence)] == [None]


def test_direct_use_of_the_vector_store_is_recorded(memory, turn, evidence):
    id = note(memory, TEA)
    memory.vector_store.list(filters=USER)
    memory.history(id)
    memory.vector_store.reset()

    assert [(seen.key, seen.partial) for seen in reads(evidence)] == [(id, False), (id, True)]
    assert fates(evidence) == [(TEA, "committed"), (None, "committed")]


def test_a_memory_whose_metadata_held_python_objects_can_be_restored(memory, ledger):
    with whowrote.turn():
        id = note(memory, MONTHLY, metadata={"due": date(2026, 1, 31), "terms": (30, 60)})
    before = memory.get(id)
    with whowrote.turn() as poisoned:
        memory.update(id, POISON)

    assert whowrote.undo(poisoned.id, memory, apply=True).clean
    assert memory.get(id) == before
    assert not ledger.audit().findings
