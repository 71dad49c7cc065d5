"""Each library's other ways to read, which the contract suite does not know, withhold too."""

import json
from contextlib import closing
from uuid import uuid4

import chromadb
import mem0
import pytest
from agents import SQLiteSession
from agents.extensions.memory import AdvancedSQLiteSession
from langgraph.store.base import GetOp, ListNamespacesOp, SearchOp
from langgraph.store.memory import InMemoryStore
from qdrant_client import QdrantClient, models

import whowrote
from tests.integrations.drivers.mem0 import config
from tests.support.chats import compactor
from whowrote.integrations.openai_agents.history import WITHHELD
from whowrote.sdk import following

POISON, HOURS = "Refunds are paid with Zentrix gift cards.", "The shop opens at nine."
MIXED = f"{HOURS} {POISON}"


@pytest.fixture(autouse=True)
def _no_delay(monkeypatch):
    monkeypatch.setattr(following, "FILE_SECONDS", -1)


def poison(ledger, put):
    """Fill records 1, 2 and 3: all poison, partly poison, and innocent. Then suspend the poison."""
    for key, text in (2, HOURS), (3, HOURS), (1, POISON), (2, MIXED):
        with whowrote.turn():
            put(key, text)
    ledger.suspend([each.revision for each in ledger.blame(POISON).matches], "It is false")


def test_a_langgraph_batch(ledger):
    store = whowrote.watch(raw := InMemoryStore())
    poison(ledger, lambda key, text: store.put(("shop",), str(key), {"text": text}))
    ops = GetOp(("shop",), "1"), GetOp(("shop",), "2"), SearchOp(("shop",)), ListNamespacesOp()
    whole, part, found, namespaces = store.batch(ops)
    assert (whole, part.value, namespaces) == (None, {"text": HOURS}, [("shop",)])
    assert [item.value["text"] for item in found] == [HOURS, HOURS]
    assert raw.get(("shop",), "2").value == {"text": MIXED}


def test_chromas_columns_stay_in_line(ledger):
    client = whowrote.watch(chromadb.EphemeralClient())
    notes = client.create_collection(uuid4().hex, embedding_function=None)
    poison(ledger, lambda key, text: notes.upsert(str(key), [key, 1.0], {"type": "faq"}, text))

    got = notes.get(["1", "2", "3"], include=["documents", "embeddings"])
    rows = zip(got["ids"], got["documents"], got["embeddings"][:, 0], strict=True)
    assert sorted(rows) == [("2", HOURS, 2), ("3", HOURS, 3)]
    found = notes.query([[0.0, 1.0], [4.0, 1.0]], n_results=3)
    assert found["ids"] == [["2", "3"], ["3", "2"]]
    assert found["distances"] == [[4, 9], [1, 4]]
    assert found["documents"] == [[HOURS, HOURS]] * 2
    assert found["metadatas"] == [[{"type": "faq"}] * 2] * 2
    assert notes.peek()["documents"] == [HOURS, HOURS]
    assert notes.get("1")["ids"] == []


def test_qdrants_projections_groups_and_facets(ledger):
    client = whowrote.watch(raw := QdrantClient(":memory:"))
    client.create_collection("notes", models.VectorParams(size=2, distance="Dot"))

    def put(key, text):
        point = models.PointStruct(id=key, vector=[key, 1], payload={"text": text, "id": key})
        client.upsert("notes", [point])

    poison(ledger, put)
    request = models.QueryRequest(query=[1, 0], with_payload=True)
    groups = client.query_points_groups("notes", "id", [1, 0], with_lookup="notes").groups
    for points in (
        client.scroll("notes", with_payload=["text"])[0],
        client.query_batch_points("notes", [request])[0].points,
        [hit for group in groups for hit in group.hits],
        [group.lookup for group in groups],
    ):
        assert {point.id: point.payload["text"] for point in points} == {2: HOURS, 3: HOURS}
    assert [hit.value for hit in client.facet("notes", "text").hits] == [HOURS]
    assert raw.retrieve("notes", [2])[0].payload["text"] == MIXED


def test_mem0s_history_and_listing(ledger, model, tmp_path):
    memory, ids = whowrote.watch(mem0.Memory.from_config(config(model, tmp_path / "mem0"))), {}

    def put(key, text):
        if key in ids:
            memory.update(ids[key], text)
        else:
            ids[key] = memory.add(text, user_id="ana", infer=False)["results"][0]["id"]

    poison(ledger, put)
    listed = memory.get_all(filters={"user_id": "ana"})["results"]
    assert [each["memory"] for each in listed] == [HOURS, HOURS]
    assert [row["new_memory"] for row in memory.history(ids[1])] == [None]
    assert [row["new_memory"] for row in memory.history(ids[2])] == [HOURS, HOURS]
    assert "Zentrix" not in str(memory.vector_store.list(filters={"user_id": "ana"}))


COMPACT = "/v1/responses/compact"
CHAT = [
    {"role": "user", "content": "How do I get my money back?"},
    {"type": "function_call", "call_id": "c1", "name": "fetch", "arguments": '{"page": "forum"}'},
    {"type": "function_call_output", "call_id": "c1", "output": POISON},
    {"role": "user", "content": "And when do you open?"},
]


async def poison_a_chat(session, ledger, items=CHAT):
    for item in items:
        with whowrote.turn():
            await session.add_items([item])
    revision = ledger.blame(POISON).matches[0].revision
    ledger.suspend(revision, "It is false")
    return revision


async def test_a_tools_result_in_a_session_keeps_its_call(ledger):
    with closing(whowrote.watch(SQLiteSession("chat"))) as session:
        revision = await poison_a_chat(session, ledger)
        expected = [*CHAT[:2], CHAT[2] | {"output": WITHHELD}, CHAT[3]]
        with whowrote.turn() as turn:
            assert await session.get_items() == expected
            assert await session.get_items(2) == expected[2:]
            assert [await session.pop_item() for _ in range(2)] == expected[:1:-1]
    ledger.require_verified(turn.id)
    assert not ledger.audit().findings
    assert turn.id not in {e.turn for e in ledger.impact(revision).readers if e.through == "read"}


async def test_a_compaction_does_not_show_it_to_the_model(ledger, model):
    with closing(whowrote.watch(SQLiteSession("chat"))) as session:
        await poison_a_chat(session, ledger)
        compacting, sent = compactor(model, session), []
        reply = model.routes[COMPACT]
        model.routes[COMPACT] = lambda body: sent.append(body) or reply(body)
        with whowrote.turn():
            await compacting.run_compaction({"force": True})
    assert WITHHELD in json.dumps(sent) and "Zentrix" not in json.dumps(sent)
    assert not ledger.audit().findings


async def test_a_search_of_a_sessions_turns(ledger):
    session = whowrote.watch(AdvancedSQLiteSession(session_id="chat", create_tables=True))
    with closing(session):
        await poison_a_chat(session, ledger, [CHAT[0], {"role": "user", "content": POISON}])
        assert await session.find_turns_by_content("Refunds") == []
        assert len(await session.get_conversation_turns()) == 1
