import random
from unittest.mock import patch

import chromadb
import pytest
from chromadb.api import ServerAPI
from chromadb.api.async_client import AsyncClient
from chromadb.api.client import Client
from chromadb.api.models.AsyncCollection import AsyncCollection
from chromadb.api.models.Collection import Collection
from chromadb.api.types import SearchResult
from chromadb.errors import ChromaError

import whowrote
from tests.integrations.drivers.chroma import DRIVERS, Words
from tests.support.trail import assert_agrees, committed, reads, states, writes
from whowrote.integrations import chroma
from whowrote.integrations.chroma import records
from whowrote.integrations.chroma.handles import WatchedChromaClient
from whowrote.integrations.chroma.server import WatchedServer
from whowrote.sdk import producer
from whowrote.sdk.memory import memory_of
from whowrote.testing.contract import MONTHLY, POISON, TEA, Contract

EVERYTHING = ["documents", "metadatas", "uris", "embeddings"]


class TestContract(Contract):
    drivers = DRIVERS


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = chromadb.Settings(allow_reset=True, anonymized_telemetry=False)
    return chromadb.PersistentClient(tmp_path_factory.mktemp("local"), settings)


@pytest.fixture
def client(server, home):
    yield whowrote.watch(server)
    for collection in server.list_collections():
        if ids := collection.get()["ids"]:  # or Chroma hands their lists to later records
            collection.delete(ids)
        server.delete_collection(collection.name)


@pytest.fixture
def notes(client):
    return client.create_collection("notes", embedding_function=Words())


@pytest.fixture
def plain(server, notes):
    return server.get_collection("notes", embedding_function=Words())


@pytest.fixture
def access(client):
    return memory_of(client).access


@pytest.fixture
def turn(home):
    with whowrote.turn() as opened:
        yield opened


def held(collection):
    columns = collection.get(include=EVERYTHING)
    columns["embeddings"] = columns["embeddings"].tolist()
    rows = zip(columns["ids"], *(columns[name] for name in EVERYTHING), strict=True)
    return {key: (text, metadata or {}, *rest) for key, text, metadata, *rest in rows}


def test_every_public_method_is_classed():
    assert not chroma.COLLECTION.unclassified(Collection, AsyncCollection)
    assert not chroma.CLIENT.unclassified(Client, AsyncClient)
    assert chroma.CLIENT.writes <= vars(WatchedChromaClient).keys()


def test_every_call_from_a_collection_to_its_server_is_recorded_or_harmless():
    calls = {name for name in dir(ServerAPI) if name[0] == "_" and name[1] != "_"}
    recorded = {f"_{name}" for name in chroma.COLLECTION.reads | chroma.COLLECTION.writes}
    harmless = {"_abc_impl", "_count", "_fork", "_fork_count", "_get_indexing_status"}
    assert calls == recorded | harmless
    assert recorded <= vars(WatchedServer).keys()


@pytest.mark.usefixtures("strict")
def test_every_handle_from_a_watched_client_is_watched(client, notes):
    handles = [
        client.get_collection("notes", embedding_function=Words()),
        client.get_or_create_collection("notes", embedding_function=Words()),
        client.get_collection_by_id(notes.id, embedding_function=Words()),
        *client.list_collections(),
    ]
    assert isinstance(client, chromadb.ClientAPI)
    for handle in handles:
        assert isinstance(handle, Collection)
        with pytest.raises(whowrote.UnattributedMutationError):
            handle.add("a", embeddings=[1.0, 0.0])
    assert notes.count() == 0


async def test_an_async_client_is_watched_from_creation_to_deletion(chroma_port, turn, evidence):
    client = whowrote.watch(await chromadb.AsyncHttpClient("127.0.0.1", chroma_port))
    notes = await client.create_collection("async-notes", embedding_function=Words())
    await notes.add(["a", "b"], documents=[MONTHLY, TEA])
    await notes.delete(where_document={"$contains": "tea"})
    await client.delete_collection("async-notes")

    done = [("a", "put"), ("b", "put"), ("b", "delete"), ("a", "delete")]
    assert states(evidence) == [(*write, "committed") for write in done]


def test_silent_no_ops_have_no_effect(notes, turn, evidence, access):
    notes.add("a", documents=MONTHLY)
    notes.add(["a", "b"], documents=[POISON, TEA])
    notes.update("absent", documents=POISON)
    assert notes.delete(["absent"]) == {"deleted": 1}

    assert states(evidence)[1:] == [
        ("a", "put", "no-effect"),
        ("b", "put", "committed"),
        ("absent", "put", "no-effect"),
        ("absent", "delete", "no-effect"),
    ]
    assert_agrees(evidence, access)


def test_a_filtered_delete_names_its_records(notes, turn, evidence, access, monkeypatch):
    monkeypatch.setattr(records, "PAGE", 2)
    notes.add(list("abcdefgh"), documents=[TEA] * 8, metadatas=[{"n": n} for n in range(8)])
    notes.delete(where={"n": {"$lt": 3}})
    notes.delete(ids=["d", "e"], where={"n": 3})
    assert notes.delete(where_document={"$contains": "tea"}, limit=2) == {"deleted": 2}

    fates = {key: state for key, _, state in states(evidence)[8:13]}
    assert fates == {**dict.fromkeys("abcd", "committed"), "e": "no-effect"}
    assert notes.count() == 2
    assert_agrees(evidence, access)


def test_a_merge_is_recorded_as_what_it_left(notes, turn, evidence, access):
    notes.add("a", documents=MONTHLY, metadatas={"kind": "fact", "old": 1})
    notes.update("a", metadatas={"old": None, "new": [1, 2]})
    notes.upsert("a", documents=TEA, metadatas={"score": float("nan")})

    assert [write.value for write in writes(evidence)[1:]] == [
        {"document": MONTHLY, "metadata": {"kind": "fact", "new": [1, 2]}},
        {"document": TEA, "metadata": {"kind": "fact", "new": [1, 2]}},
    ]
    assert_agrees(evidence, access)


def test_a_record_that_only_gained_metadata_derives_from_what_it_was(notes, ledger):
    with whowrote.turn() as author:
        notes.add("a", documents="9999", metadatas={"kind": "fact"})
    with whowrote.turn() as tagger:
        notes.update("a", metadatas={"checked": True})
    with whowrote.turn() as corrector:
        notes.update("a", documents="1234")

    assert set(ledger.blame("9999").matches[-1].origins) == {author.id, tagger.id}
    assert list(ledger.blame("1234").matches[-1].origins) == [corrector.id]
    assert not ledger.audit().findings


def test_floats_that_chroma_stores_inexactly_are_recorded_and_restored_exactly(
    notes, plain, turn, evidence, access
):
    chance = random.Random(1)
    floats = {f"f{n}": chance.random() * 10 ** chance.randint(-3, 9) for n in range(200)}
    notes.add("a", documents=TEA, metadatas=floats | {"all": list(floats.values()), "big": 2**63})
    original = held(plain)
    assert not floats.items() <= original["a"][1].items()
    assert_agrees(evidence, access)

    [write] = writes(evidence)
    access.put("notes", "a", write.value, write.options)
    assert held(plain) == original


def test_any_run_of_writes_is_recorded_as_it_ended_and_can_be_restored(
    notes, plain, turn, evidence, access
):
    chance, moments = random.Random(5), []
    for _ in range(40):
        ids = chance.sample("abcd", 2)
        method = chance.choice(["add", "update", "upsert", "upsert", "delete"])
        items = [1, 2.5, "x", True, ["y"], *([] if method == "add" else [None])]
        columns = {
            "documents": [chance.choice([TEA, MONTHLY, "", "a\0b"]) for _ in ids],
            "metadatas": [{chance.choice("pqr"): chance.choice(items)} for _ in ids],
            "uris": [f"urn:{chance.random()}" for _ in ids],
        }
        given = {name: column for name, column in columns.items() if chance.random() < 0.5}
        if method != "update" or "documents" in given or not given:
            given["embeddings"] = [[chance.random(), chance.random()] for _ in ids]
        getattr(notes, method)(ids, **({} if method == "delete" else given))
        assert_agrees(evidence, access)
        moments.append((committed(evidence), held(plain)))

    for records_then, held_then in moments[::5]:
        for key in "abcd":
            if write := records_then.get(("notes", key)):
                access.put("notes", key, write.value, write.options)
            else:
                access.delete("notes", key)
        assert held(plain) == held_then


def test_a_record_older_than_the_install_is_embedded_again_when_restored(notes, plain, access):
    plain.add("a", documents=MONTHLY)
    original, value = held(plain), access.get("notes", "a")
    plain.update("a", documents=POISON, metadatas={"planted": True})

    access.put("notes", "a", value, {})
    assert held(plain) == original


def test_documents_are_embedded_once(client, turn):
    words = Words()
    notes = client.create_collection("notes", embedding_function=words)
    before = words.calls
    notes.upsert(["a", "b"], documents=[TEA, MONTHLY])
    assert words.calls == before + 1


def test_reads_are_whole_only_with_document_and_metadata(notes, turn, evidence, ledger):
    notes.add("a", documents=TEA, metadatas={"kind": "fact"})
    notes.get(), notes.peek(), notes.query(query_texts=["tea", "likes"])
    notes.get(include=["documents"]), notes.query(query_texts="tea", include=["distances"])

    assert [seen.partial for seen in reads(evidence)] == [False] * 4 + [True] * 2
    [shown] = ledger.show(turn.id).turns
    assert [read.correlation for read in shown.reads] == ["verified"] * 4 + ["unverified"] * 2
    assert not ledger.audit().findings


def test_search_fails_locally_as_before_and_is_recorded_where_it_works(notes, plain, evidence):
    with pytest.raises(NotImplementedError):
        notes.search(chromadb.Search())
    hosted = SearchResult(
        ids=[["a"], ["b"]],
        documents=[[TEA], None],
        metadatas=[[None], None],
        select=[["#document", "#metadata"], []],
    )
    with patch.object(plain._client, "_search", return_value=hosted):
        assert notes.search([chromadb.Search(), chromadb.Search()]) is hosted
    assert [(seen.key, seen.partial) for seen in reads(evidence)] == [("a", False), ("b", True)]


def test_a_fork_is_watched_and_named_as_a_copy(server, notes, plain, turn, evidence):
    model = server.create_collection("twin", embedding_function=None).get_model()
    with patch.object(plain._client, "_fork", return_value=model):
        notes.fork("twin").add("a", documents=TEA)

    assert [(write.namespace, write.state) for write in writes(evidence)] == [("twin", "committed")]
    assert "Chroma forks" in producer.stores["chroma"]


def test_a_rename_moves_each_record_and_keeps_its_origin(notes, ledger, evidence, access):
    with whowrote.turn() as author:
        notes.add("a", documents=POISON)
    notes.modify(metadata={"owner": "nobody"})
    with whowrote.turn():
        notes.modify(name="archive")
        notes.get()

    assert_agrees(evidence, access)
    moved = ledger.blame(POISON).matches[-1]
    assert moved.namespace == "archive" and author.id in moved.origins
    assert not ledger.audit().findings


@pytest.mark.parametrize("drop", [lambda c: c.delete_collection("notes"), lambda c: c.reset()])
@pytest.mark.usefixtures("strict")
def test_dropping_a_collection_deletes_each_record_and_needs_a_turn(client, notes, evidence, drop):
    with whowrote.turn():
        notes.add("a", documents=TEA)
    with pytest.raises(whowrote.UnattributedMutationError):
        drop(client)
    with whowrote.turn():
        drop(client)

    assert states(evidence)[1:] == [("a", "delete", "refused"), ("a", "delete", "committed")]
    with pytest.raises(ChromaError, match="notes"):
        client.delete_collection("notes")


@pytest.mark.parametrize(
    ("method", "rival", "state"),
    [
        ("add", {"documents": POISON}, "in-doubt"),
        ("upsert", {"documents": POISON}, "committed"),
        ("upsert", {"metadatas": {"rival": POISON}}, "in-doubt"),
    ],
)
def test_a_rival_writers_value_is_never_taken_for_ours(
    notes, plain, turn, evidence, method, rival, state
):
    write = getattr(plain._client, f"_{method}")

    def then_the_rival(**request):
        write(**request)
        plain.update("a", **rival)

    with patch.object(plain._client, f"_{method}", then_the_rival):
        getattr(notes, method)("a", documents=TEA)

    [ours] = writes(evidence)
    assert (ours.value["document"], ours.state) == (TEA, state)


def test_no_embedding_is_journalled_without_content(notes, evidence, monkeypatch):
    monkeypatch.setenv("WHOWROTE_DIGEST_KEY", "0" * 64)
    whowrote.init(content=False)
    with whowrote.turn():
        notes.add("a", [1.0, 0.0], documents=TEA, uris="urn:secret")

    [write] = writes(evidence)
    assert (write.state, write.value, write.options) == ("committed", None, {})
