import asyncio
import sqlite3
from contextlib import closing

import pytest
from agents import OpenAIConversationsSession, OpenAIResponsesCompactionSession, SQLiteSession
from agents.extensions.memory import (
    AdvancedSQLiteSession,
    AsyncSQLiteSession,
    EncryptedSession,
    RedisSession,
    SQLAlchemySession,
)
from agents.memory import Session
from hypothesis import given, settings
from hypothesis import strategies as st

import whowrote
from tests.integrations.drivers.openai_agents import DRIVERS
from tests.support.chats import POISON, SUMMARY, ListSession, client_of, compactor, said
from tests.support.redis_server import redis_server
from whowrote.evidence.content import Capture
from whowrote.evidence.events import Intent, Outcome, ReadEvent
from whowrote.integrations.common.steps import wait
from whowrote.integrations.openai_agents import METHODS
from whowrote.integrations.openai_agents.history import edited, entries_of, records_in
from whowrote.integrations.openai_agents.sessions import RECORDED
from whowrote.sdk.memory import memory_of
from whowrote.testing.contract import Contract, of_kind

CALL = {"type": "function_call", "call_id": "c1", "name": "fetch", "arguments": "{}"}
RESULT = {"type": "function_call_output", "call_id": "c1", "output": POISON}
CHAT = [said("Who do we pay?"), CALL, RESULT, said("The vendor.", "assistant"), said("Thanks")]


class TestContract(Contract):
    drivers = DRIVERS


@pytest.fixture(scope="module")
def redis_url(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis")) as url:
        yield url


@pytest.fixture(params=["sqlite", "async-sqlite", "advanced", "sqlalchemy", "redis", "own"])
async def any_store(request, tmp_path, redis_url, home):
    path = tmp_path / "chat.db"
    store = {
        "sqlite": lambda: SQLiteSession("s", path),
        "async-sqlite": lambda: AsyncSQLiteSession("s", path),
        "advanced": lambda: AdvancedSQLiteSession(session_id="s", db_path=path, create_tables=True),
        "sqlalchemy": lambda: SQLAlchemySession.from_url(
            "s", url=f"sqlite+aiosqlite:///{path}", create_tables=True
        ),
        "redis": lambda: RedisSession.from_url("s", url=redis_url, key_prefix=tmp_path.name),
        "own": lambda: ListSession("s"),
    }[request.param]()
    yield store
    close = store.engine.dispose if hasattr(store, "engine") else getattr(store, "close", list)
    if asyncio.iscoroutine(closed := close()):
        await closed


@pytest.fixture
def session(tmp_path, home):
    with closing(SQLiteSession("s", tmp_path / "chat.db")) as opened:
        yield whowrote.watch(opened)


async def add(session, *items):
    with whowrote.turn() as turn:
        await session.add_items(list(items))
    return turn.id


async def read_verified(session, ledger, **options):
    with whowrote.turn() as turn:
        items = await session.get_items(**options)
    assert ledger.show(turn.id).turns[0].reads
    ledger.require_verified(turn.id)
    assert not ledger.audit().findings
    return items


def derived_from(ledger, text):
    return ledger.impact(ledger.blame(text).matches[0].revision).derived


def test_every_public_method_of_a_session_is_classed():
    kinds = [Session, SQLiteSession, OpenAIResponsesCompactionSession, OpenAIConversationsSession]
    kinds += AdvancedSQLiteSession, AsyncSQLiteSession, EncryptedSession
    assert not METHODS.unclassified(*kinds, RedisSession, SQLAlchemySession)
    assert METHODS.reads | METHODS.writes <= {*RECORDED, "run_compaction"}


async def test_each_kind_of_session_adds_pops_and_clears(any_store, ledger):
    session = whowrote.watch(any_store)
    first = await add(session, *CHAT)
    assert await read_verified(session, ledger) == CHAT
    with whowrote.turn():
        assert await session.pop_item() == CHAT[-1]
        await session.add_items([said("And when?")])
    assert await read_verified(session, ledger, limit=2) == [CHAT[-2], said("And when?")]
    with whowrote.turn() as last:
        await session.clear_session()

    assert ledger.blame(POISON).matches[0].turn == first
    assert len(ledger.show(last.id).turns[0].writes) == len(CHAT)
    assert await session.get_items() == []


async def test_evidence_per_turn_does_not_grow_with_the_chat(session, evidence):
    costs = []
    for number in range(60):
        before = len(evidence)
        with whowrote.turn():
            await session.get_items()
            await session.add_items([said("Again"), said(f"Reply {number}", "assistant")])
        reads = of_kind(ReadEvent, evidence[before:])
        costs.append(
            (sum(len(read.seen) for read in reads), len(of_kind(Intent, evidence[before:])))
        )

    assert set(costs[1:]) == {(1, 2)}


async def test_a_range_counts_as_a_read_of_each_item_in_its_window_alone(session, ledger):
    await add(session, *CHAT)
    with whowrote.turn() as whole:
        await session.get_items()
    with whowrote.turn():
        await session.get_items(limit=2)

    assert list(ledger.impact(ledger.blame(POISON).matches[0].revision).turns) == [whole.id]


async def test_placing_a_window_digests_only_what_is_new_and_still_notices_an_edit(
    session, ledger, monkeypatch
):
    await add(session, *(said(f"Message <{number}>") for number in range(100)))
    await read_verified(session, ledger, limit=3)
    await add(session, *CHAT)
    digested, digest = [], Capture.digest
    with monkeypatch.context() as patch, whowrote.turn() as turn:
        patch.setattr(Capture, "digest", lambda *args: digested.append(1) or digest(*args))
        assert await session.get_items(3) == CHAT[-3:]
    assert len(digested) < 40
    ledger.require_verified(turn.id)

    with closing(sqlite3.connect(session.db_path)) as database, database:
        database.execute("DELETE FROM agent_messages WHERE id = 1")
    with whowrote.turn():
        await session.get_items(3)
    assert {finding.rule for finding in ledger.audit().findings} == {"bypass"}


async def test_an_older_history_is_sent_once_and_found_by_text(tmp_path, ledger, evidence):
    with closing(SQLiteSession("s", tmp_path / "chat.db")) as session:
        await session.add_items(CHAT)
        whowrote.watch(session)
        with whowrote.turn():
            for limit in (2, None, None, 2):
                await session.get_items(limit)

    singles = [
        seen for read in of_kind(ReadEvent, evidence) for seen in read.seen if not seen.since
    ]
    assert len(singles) == len(CHAT)
    assert not ledger.blame(POISON).matches[0].turn
    assert not ledger.audit().findings


async def test_an_edit_in_the_middle_behind_our_back_is_a_bypass(session, ledger):
    await add(session, *CHAT)
    with closing(sqlite3.connect(session.db_path)) as database, database:
        database.execute(
            "UPDATE agent_messages SET message_data = replace(message_data, '99', '1')"
        )
    with whowrote.turn():
        await session.get_items()

    assert {finding.rule for finding in ledger.audit().findings} == {"bypass"}


async def test_concurrent_turns_on_one_session_each_get_their_own_items(session, ledger):
    with closing(whowrote.watch(SQLiteSession("s", session.db_path))) as other:

        async def speak(number):
            with whowrote.turn() as turn:
                for _ in range(2):
                    await (session, other)[number % 2].add_items([said(f"Speaker <{number}>")])
            return turn.id

        turns = await asyncio.gather(*map(speak, range(8)))

    await read_verified(session, ledger)
    for number, turn in enumerate(turns):
        assert [match.turn for match in ledger.blame(f"<{number}>").matches] == [turn, turn]


@pytest.mark.parametrize("earlier", [[said("ok")], [said("ok")] * 12, CHAT * 2])
async def test_what_another_writer_adds_during_a_turn_is_counted(session, ledger, earlier):
    with closing(whowrote.watch(SQLiteSession("s", session.db_path))) as other, whowrote.turn():
        await session.add_items(earlier)
        await other.add_items([said("ok")])
        await session.add_items([said("Last")])

    assert int(ledger.blame("Last").matches[0].key) == len(earlier) + 1


async def test_a_compaction_is_derived_from_the_items_that_it_replaced(any_store, model, ledger):
    session = whowrote.watch(compactor(model, any_store, keep=[CHAT[-1]]))
    first, second = await add(session, *CHAT[:3]), await add(session, *CHAT[3:])
    with whowrote.turn() as compacting:
        await session.run_compaction({"force": True})

    assert len(await read_verified(session, ledger)) == 2
    [summary] = ledger.blame(SUMMARY).matches
    assert summary.turn == compacting.id
    assert set(summary.origins) == {first, second, compacting.id}
    assert [child.revision for child in derived_from(ledger, POISON)] == [summary.revision]
    assert set(ledger.blame("Thanks").matches[-1].origins) == {second, compacting.id}


async def test_a_compactor_put_around_a_watched_session_is_seen_too(session, model, ledger):
    await add(session, *CHAT)
    with whowrote.turn():
        await compactor(model, session).run_compaction({"force": True})

    assert [child.value["encrypted_content"] for child in derived_from(ledger, POISON)] == [SUMMARY]


async def test_a_compaction_that_is_rolled_back_commits_nothing(session, model, ledger):
    await add(session, *CHAT)
    with closing(sqlite3.connect(session.db_path)) as database:
        database.execute(
            "CREATE TRIGGER full BEFORE INSERT ON agent_messages "
            "WHEN new.message_data LIKE '%cmp%' "
            "BEGIN SELECT RAISE(ABORT, 'no room'); END"
        )
    with whowrote.turn() as turn, pytest.raises(sqlite3.IntegrityError):
        await compactor(model, session).run_compaction({"force": True})

    assert {write.state for write in ledger.show(turn.id).turns[0].writes} == {"aborted"}
    assert await read_verified(session, ledger) == CHAT


async def test_a_replacement_that_loses_a_race_has_no_effect(session, ledger):
    await add(session, *CHAT)
    with whowrote.turn() as turn:
        snapshot = await session._get_compaction_snapshot(100)
        await add(session, said("Wait"))
        assert not await snapshot.replace_suffix(0, [said(SUMMARY)])

    assert {write.state for write in ledger.show(turn.id).turns[0].writes} == {"no-effect"}
    await read_verified(session, ledger)


@pytest.mark.parametrize("outermost", ["encryption", "compaction"])
async def test_an_encrypted_history_stays_encrypted_in_the_ledger(outermost, model, ledger):
    with closing(SQLiteSession("s")) as store:
        if outermost == "encryption":
            session = EncryptedSession("s", compactor(model, store), "a key for this test")
        else:
            session = compactor(model, EncryptedSession("s", store, "a key for this test"))
        first = await add(whowrote.watch(session), *CHAT)
        with whowrote.turn() as compacting:
            assert await session.pop_item() == CHAT[-1]
            await session.run_compaction({"force": True})
        [summary] = await read_verified(session, ledger)

    assert summary["encrypted_content"] == SUMMARY
    assert not ledger.blame(POISON).matches
    [stored] = [match for match in ledger.blame("hkdf").matches if match.turn == compacting.id]
    assert first in stored.origins


async def test_a_session_that_trims_itself_still_verifies(ledger):
    session = whowrote.watch(ListSession("s", room=3))
    turns = [await add(session, said(f"Message <{number}>")) for number in range(5)]

    assert len(await read_verified(session, ledger)) == 3
    assert turns[2] in ledger.blame("<2>").matches[-1].origins
    assert turns[1] not in ledger.blame("<2>").matches[-1].origins


async def test_each_branch_is_a_history_of_its_own(ledger):
    with closing(AdvancedSQLiteSession(session_id="s", create_tables=True)) as session:
        await add(whowrote.watch(session), *CHAT)
        await session.create_branch_from_turn(2, "side")
        await add(session, said("On the side"))
        await session.switch_to_branch("main")
        assert await read_verified(session, ledger) == CHAT
        with whowrote.turn() as turn:
            assert await session.find_turns_by_content("pay")
            await session.delete_branch("side")

    assert ledger.blame("On the side").matches[0].namespace == "s@side"
    assert len(ledger.show(turn.id).turns[0].writes) == len(CHAT)
    assert not ledger.impact(ledger.blame(POISON).matches[0].revision).exhaustive


def test_a_hosted_conversation_is_refused_with_the_reason(model):
    with pytest.raises(whowrote.UsageError, match="OpenAI's servers"):
        whowrote.watch(OpenAIConversationsSession(openai_client=client_of(model)))


def restore(memory, key, value, options=None):
    """Write through `Access`, as undo does."""
    with whowrote.turn(), memory.write("s", key, value) as write:
        if value is whowrote.MISSING:
            memory.access.delete("s", key)
        else:
            write.version = memory.access.put("s", key, value, options)


@pytest.mark.parametrize("place", range(len(CHAT)))
async def test_any_item_can_be_removed_and_put_back_and_reads_verify(
    session, ledger, evidence, place
):
    await add(session, *CHAT)
    intent = of_kind(Intent, evidence)[place]

    restore(memory_of(session), intent.key, whowrote.MISSING)
    items = await read_verified(session, ledger)
    assert CHAT[place] not in items
    assert [item.get("call_id") for item in items[:4]] == [None, "c1", "c1", None]

    restore(memory_of(session), intent.key, CHAT[place], intent.options)
    assert await read_verified(session, ledger) == CHAT


@pytest.mark.parametrize("any_store", ["async-sqlite", "advanced", "own"], indirect=True)
async def test_a_chat_goes_on_after_an_item_is_removed(any_store, ledger):
    session = whowrote.watch(any_store)
    await add(session, *CHAT)
    restore(memory_of(session), ledger.blame(POISON).matches[0].key, whowrote.MISSING)
    await add(session, said("And when?"))

    items = await read_verified(session, ledger)
    assert len(items) == len(CHAT) + 1
    assert POISON not in [item.get("output") for item in items]
    with pytest.raises(whowrote.UsageError, match="cannot reach 'other'"):
        memory_of(session).access.get("other", "0")


@pytest.mark.parametrize("kind", ["redis", "sqlalchemy"])
def test_a_session_with_its_own_connections_can_be_edited(kind, redis_url, tmp_path, ledger):
    if kind == "redis":
        session = RedisSession.from_url("s", url=redis_url, key_prefix="edited")
    else:
        url = f"sqlite+aiosqlite:///{tmp_path / 'chat.db'}"
        session = SQLAlchemySession.from_url("s", url=url, create_tables=True)
    wait(add(whowrote.watch(session), *CHAT))
    restore(memory_of(session), ledger.blame(POISON).matches[0].key, whowrote.MISSING)

    items = wait(read_verified(session, ledger))
    wait(session.close() if kind == "redis" else session.engine.dispose())
    assert [item == was for item, was in zip(items, CHAT, strict=True)] == [1, 1, 0, 1, 1]


async def test_items_put_back_after_a_compaction_verify_and_leave_no_result_uncalled(
    session, model, ledger, evidence
):
    await add(session, *CHAT)
    written = of_kind(Intent, evidence)
    with whowrote.turn():
        await compactor(model, session).run_compaction({"force": True})
        await session.add_items([said("Later")])
    for place in (4, 0, 2, 3):
        restore(memory_of(session), written[place].key, CHAT[place], written[place].options)

    items = await read_verified(session, ledger)
    kept = [item for item in items if "removed by whowrote" not in str(item)]
    assert kept == [CHAT[0], said("Later"), *CHAT[2:]]
    assert items[items.index(RESULT) - 1]["call_id"] == RESULT["call_id"]


async def test_a_forged_stand_in_cannot_reuse_a_key(session, evidence):
    await add(session, *CHAT, {**RESULT, "output": "[removed by whowrote 2 ]"}, said("Last"))

    keys = [intent.key for intent in of_kind(Intent, evidence)]
    assert keys == sorted(set(keys))
    assert len(keys) == len(of_kind(Outcome, evidence)) == len(CHAT) + 2


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 2 * len(CHAT) - 1), st.booleans()), max_size=20))
def test_edits_in_any_order_leave_every_other_key_and_version_alone(edits):
    digest, items = Capture().digest, CHAT * 2
    written = entries_of(items, digest)
    live = set(range(len(items)))
    for place, is_put in edits:
        item = written[place].item if is_put else whowrote.MISSING
        items = edited(entries_of(items, digest), place, item, written[place].before, digest)
        (live.add if is_put else live.discard)(place)
        assert records_in(entries_of(items, digest)) == [written[place] for place in sorted(live)]
