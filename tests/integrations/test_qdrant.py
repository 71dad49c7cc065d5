import random
from datetime import UTC, datetime
from itertools import count
from unittest.mock import patch
from uuid import UUID

import numpy as np
import pytest
from qdrant_client import AsyncQdrantClient, QdrantClient
from qdrant_client import models as m
from qdrant_client.http.exceptions import UnexpectedResponse

import whowrote
from tests.integrations.drivers.qdrant import DRIVERS
from tests.support.qdrant_server import qdrant_server
from tests.support.trail import assert_agrees, committed, reads, states, writes
from whowrote import MISSING
from whowrote.integrations import qdrant
from whowrote.integrations.common.proxy import operation
from whowrote.integrations.qdrant import points
from whowrote.sdk import producer
from whowrote.sdk.memory import memory_of
from whowrote.testing.contract import MONTHLY, POISON, TEA, Contract

VECTORS = m.VectorParams(size=2, distance=m.Distance.DOT)


class TestContract(Contract):
    drivers = DRIVERS


@pytest.fixture
def plain():
    client = QdrantClient(":memory:")
    client.create_collection("notes", VECTORS)
    return client


@pytest.fixture
def client(plain, home):
    return whowrote.watch(plain)


@pytest.fixture
def access(client):
    return memory_of(client).access


@pytest.fixture
def turn(home):
    with whowrote.turn() as opened:
        yield opened


def point(id, text=TEA, **payload):
    return m.PointStruct(id=id, vector=[1.0, 0.5], payload={"text": text, **payload})


def where(key, value):
    return m.Filter(must=[m.FieldCondition(key=key, match=m.MatchValue(value=value))])


def held(client, name="notes"):
    return client.scroll(name, limit=1000, with_vectors=True)[0]


def test_every_public_method_is_classed_and_each_read_or_write_is_wrapped():
    assert not qdrant.CLIENT.unclassified(QdrantClient, AsyncQdrantClient)
    for name in qdrant.CLIENT.reads | qdrant.CLIENT.writes:
        assert isinstance(getattr(qdrant.WatchedQdrantClient, name), operation)


def random_operation(chance):
    """Return one write, both as a method's name and arguments and as part of a batch."""

    def vectors():
        sparse = m.SparseVector(indices=[chance.randrange(9)], values=[0.5])
        every = {"dense": [chance.randrange(9) / 4, 1.0], "many": [[0.5, 2.0]], "sparse": sparse}
        return {name: every[name] for name in chance.sample(sorted(every), chance.randint(1, 3))}

    ids = chance.sample(range(5), 2)
    payload = {"n": chance.randrange(3), chance.choice("pq"): chance.choice([None, {"r": 1}, TEA])}
    condition = chance.choice([None, where("n", chance.randrange(3))])
    selector = condition or ids
    inline = {"filter": condition} if condition else {"points": ids}
    mode, key = chance.choice([None, *m.UpdateMode]), chance.choice([None, "p"])
    whole = [m.PointStruct(id=id, vector=vectors(), payload=payload) for id in ids]
    moved = [m.PointVectors(id=id, vector=vectors()) for id in ids]
    upsert = {"points": whole, "update_filter": condition, "update_mode": mode}
    update = {"points": moved, "update_filter": condition}
    name, arguments, kind, step = chance.choice(
        [
            ("upsert", {"points": whole}, m.UpsertOperation, {"points": whole}),
            ("upsert", upsert, m.UpsertOperation, upsert),
            ("upload_points", upsert, m.UpsertOperation, upsert),
            ("delete", {"points_selector": selector}, m.DeleteOperation, inline),
            ("clear_payload", {"points_selector": selector}, m.ClearPayloadOperation, inline),
            ("update_vectors", update, m.UpdateVectorsOperation, update),
            *(
                (name, {"points": selector, **given}, kind, inline | (spelt or given))
                for name, kind, given, spelt in [
                    ("set_payload", m.SetPayloadOperation, {"payload": payload, "key": key}, {}),
                    ("overwrite_payload", m.OverwritePayloadOperation, {"payload": payload}, {}),
                    ("delete_payload", m.DeletePayloadOperation, {"keys": ["p.r", "q"]}, {}),
                    (
                        "delete_vectors",
                        m.DeleteVectorsOperation,
                        {"vectors": ["sparse"]},
                        {"vector": ["sparse"]},
                    ),
                ]
            ),
        ]
    )
    return name, arguments, kind(**dict.fromkeys(kind.model_fields, step))


@pytest.mark.parametrize("seed", range(4))
def test_any_run_of_writes_is_unchanged_recorded_as_it_ended_and_can_be_restored(
    seed, turn, evidence, monkeypatch
):
    monkeypatch.setattr(points, "PAGE", 2)
    chance, plain, unwatched = (
        random.Random(seed),
        QdrantClient(":memory:"),
        QdrantClient(":memory:"),
    )
    many = VECTORS.model_copy(
        update={"multivector_config": m.MultiVectorConfig(comparator="max_sim")}
    )
    for each in plain, unwatched:
        each.create_collection(
            "notes", {"dense": VECTORS, "many": many}, {"sparse": m.SparseVectorParams()}
        )
    client = whowrote.watch(plain)
    access = memory_of(client).access

    def attempt(target, name, arguments):
        try:
            return getattr(target, name)("notes", **arguments)
        except KeyError as error:  # for a missing point, after the others have been changed
            return error.args

    for _ in range(80):
        name, arguments, first = random_operation(chance)
        if chance.random() < 0.3:
            rest = [random_operation(chance)[2] for _ in range(2)]
            name, arguments = "batch_update_points", {"update_operations": [first, *rest]}
        before = len(evidence)
        result = attempt(client, name, arguments)
        assert result == attempt(unwatched, name, arguments)
        assert held(plain) == held(unwatched)
        if any(write.state == "in-doubt" for write in writes(evidence[before:])):
            assert isinstance(result, tuple)
            again = [
                m.PointStruct(**p.model_dump(include={"id", "vector", "payload"}))
                for p in held(plain)
            ]
            client.delete("notes", list(range(5)))
            evidence.clear()
            for each in again:
                client.upsert("notes", [each])
        assert_agrees(evidence, access)
        if not isinstance(result, tuple):
            for (namespace, key), write in committed(evidence[before:]).items():
                access.delete(namespace, key)
                access.put(namespace, key, write.value, write.options)
            assert held(plain) == held(unwatched)


def test_a_write_that_qdrant_passes_over_has_no_effect(client, turn, evidence):
    client.upsert("notes", [point(1, rev=1)])
    results = [
        client.upsert("notes", [point(1, POISON)], update_mode=m.UpdateMode.INSERT_ONLY),
        client.upsert("notes", [point(2, POISON)], update_mode=m.UpdateMode.UPDATE_ONLY),
        client.upsert("notes", [point(1, POISON), point(3)], update_filter=where("rev", 7)),
        client.delete("notes", m.PointIdsList(points=[9])),
    ]

    assert {result.status for result in results} == {"completed"}
    assert states(evidence)[1:] == [
        ("1", "put", "no-effect"),
        ("2", "put", "no-effect"),
        ("1", "put", "no-effect"),
        ("3", "put", "committed"),  # a filter alone does not stop an insert
        ("9", "delete", "no-effect"),
    ]


def test_a_call_that_fails_half_way_commits_only_what_it_changed(client, turn, evidence):
    client.upsert("notes", [point(1)])
    with pytest.raises(KeyError):
        client.set_payload("notes", {"note": POISON}, [1, 2])

    assert states(evidence)[1:] == [("1", "put", "committed"), ("2", "put", "aborted")]


def test_every_spelling_of_an_id_and_a_payload_is_one_record(client, turn, evidence, ledger):
    id, when = UUID(int=0xABCDEF), datetime(2027, 1, 2, tzinfo=UTC)
    batch = m.Batch(ids=[id.hex.upper()], vectors=[[1.0, 0.0]], payloads=[{"at": when, "t": (1,)}])
    client.upsert("notes", batch)
    client.retrieve("notes", [id])

    assert [write.key for write in writes(evidence)] == [str(id)]
    assert [read.correlation for read in ledger.show(turn.id).turns[0].reads] == ["verified"]


def test_an_alias_and_its_collection_are_one_namespace(client, turn, evidence):
    client.upsert("notes", [point(1)])
    alias = m.CreateAlias(collection_name="notes", alias_name="live")
    client.update_collection_aliases([m.CreateAliasOperation(create_alias=alias)])
    client.upsert("live", [point(2)])
    client.scroll("live")

    assert {each.namespace for each in writes(evidence) + reads(evidence)} == {"notes"}


@pytest.mark.parametrize(
    "vectors",
    [
        lambda: np.ones((70, 2)),
        lambda: {"": np.ones((70, 2))},
        lambda: [[1.0, 1.0]] * 70,
        lambda: ([1.0, 1.0] for _ in range(70)),
    ],
)
def test_an_upload_without_ids_is_recorded_under_the_ids_it_got(
    client, plain, turn, evidence, access, vectors
):
    client.upload_collection("notes", vectors(), ({"n": n} for n in range(70)), batch_size=1)

    assert sorted(each.payload["n"] for each in held(plain)) == list(range(70))
    assert_agrees(evidence, access)
    assert all(list(write.options["vectors"]) == [""] for write in writes(evidence))


def test_an_upload_may_have_ids_to_spare_but_not_too_few(client, plain, turn, evidence, access):
    for target in plain, client:
        with pytest.raises(ValueError, match="ids iterable is shorter"):
            target.upload_collection("notes", np.ones((2, 2)), ids=[1])
    client.upload_collection("notes", np.ones((2, 2)), ids=count())

    assert [each.id for each in held(plain)] == [0, 1]
    assert_agrees(evidence, access)


async def test_uploads_block_and_are_recorded_on_an_async_client(turn, evidence):
    with qdrant_server() as server:
        for options in {"location": ":memory:"}, server.options:
            client = whowrote.watch(AsyncQdrantClient(**options))
            await client.create_collection("notes", VECTORS)
            client.upload_points("notes", iter([point(1)]))
            client.upload_points("notes", [point(1, POISON)], update_mode=m.UpdateMode.INSERT_ONLY)
            await client.close()

    assert states(evidence) == [("1", "put", "committed"), ("1", "put", "no-effect")] * 2


def test_a_write_that_the_server_did_not_confirm_is_in_doubt(turn, evidence):
    with qdrant_server() as server:
        client = whowrote.watch(QdrantClient(**server.options))
        client.create_collection("notes", VECTORS)
        assert client.upsert("notes", [point(1)], wait=False).status == "acknowledged"
        client.upload_points("notes", [point(2)], wait=False)
        for id, server.failure in (3, 500), (4, 400):
            with pytest.raises(UnexpectedResponse):
                client.upsert("notes", [point(id)])

    assert [write.state for write in writes(evidence)] == ["in-doubt"] * 3 + ["aborted"]


def test_every_read_is_recorded_and_a_projection_is_partial(client, turn, evidence, ledger):
    client.create_collection("people", VECTORS)
    client.upsert("people", [point(7, MONTHLY)])
    client.upsert("notes", [point(1, owner=7)])
    query = [1.0, 0.0]
    client.retrieve("notes", [1]), client.scroll("notes"), client.query_points("notes", query)
    client.query_points_groups("notes", "owner", query, with_lookup="people")
    client.query_batch_points(
        "notes", [m.QueryRequest(query=query, with_payload=True), m.QueryRequest(query=query)]
    )
    client.retrieve("notes", [1], ["text"]), client.scroll("notes", with_payload=False)

    assert [seen.namespace for seen in reads(evidence)].count("people") == 1
    [shown] = ledger.show(turn.id).turns
    assert [read.correlation for read in shown.reads] == ["verified"] * 6 + ["unverified"] * 3
    assert not ledger.audit().findings


def test_reads_that_give_ids_alone_or_values_alone_are_recorded(client, plain, evidence):
    plain.upsert("notes", [point(1), point(2)])
    client.search_matrix_pairs("notes"), client.search_matrix_offsets("notes")
    client.facet("notes", "text")

    seen = sorted((each.key or "", each.partial) for each in reads(evidence))
    assert seen == [("", False), ("1", True), ("1", True), ("2", True), ("2", True)]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "drop",
    [lambda c: c.delete_collection("notes"), lambda c: c.recreate_collection("notes", VECTORS)],
)
@pytest.mark.usefixtures("strict")
def test_dropping_a_collection_deletes_each_point_and_needs_a_turn(client, plain, evidence, drop):
    plain.upsert("notes", [point(1)])
    with pytest.raises(whowrote.UnattributedMutationError):
        drop(client)
    with whowrote.turn():
        drop(client)
    drop(client)  # nothing is left to attribute

    assert states(evidence) == [("1", "delete", "refused"), ("1", "delete", "committed")]


def test_a_migration_is_a_copy_and_its_arrival_a_write(client, plain, turn, evidence):
    plain.upsert("notes", [point(1)])
    client.migrate(whowrote.watch(QdrantClient(":memory:"), name="replica"))

    assert states(evidence) == [("1", "put", "committed")]
    assert producer.stores["qdrant"] == ("collections migrated to another Qdrant",)


@pytest.mark.parametrize("value", [{"text": MONTHLY}, MISSING])
@pytest.mark.parametrize("expected", [{"text": POISON, "deep": {"n": 1, "f": 0.5}}, MISSING])
def test_a_swap_yields_to_a_writer_that_got_in_first(plain, access, expected, value):
    def reset():
        access.delete("notes", "1")
        if expected is not MISSING:
            access.put("notes", "1", expected, {"vectors": {}})

    def then_the_rival(*args, retrieve=plain.retrieve, **kwargs):
        found = retrieve(*args, **kwargs)
        plain.upsert("notes", [point(1, POISON, deep={"n": 2, "f": 0.5})])
        patched.stop()
        return found

    reset()
    patched = patch.object(plain, "retrieve", then_the_rival)
    patched.start()
    assert not access.swap("notes", "1", expected, value, {"vectors": {}})
    assert access.get("notes", "1")["deep"]["n"] == 2

    reset()
    assert access.swap("notes", "1", expected, value, {"vectors": {}})
    assert access.get("notes", "1") == value


def test_restoring_a_payload_older_than_the_install_warns_of_its_vector(plain, access, caplog):
    plain.upsert("notes", [point(1, POISON)])
    access.put("notes", "1", {"text": MONTHLY}, {})

    assert [(p.payload, p.vector) for p in held(plain)] == [({"text": MONTHLY}, [1.0, 0.5])]
    assert "embed it again" in caplog.text


def test_no_vector_is_journalled_without_content(client, evidence, monkeypatch):
    monkeypatch.setenv("WHOWROTE_DIGEST_KEY", "0" * 64)
    whowrote.init(content=False)
    with whowrote.turn():
        client.upsert("notes", [point(1)])
        client.update_vectors("notes", [m.PointVectors(id=1, vector=[0.0, 1.0])])

    assert [(write.state, write.options) for write in writes(evidence)] == [("committed", {})] * 2
