"""A checkpointer's threads as transcripts: every copy of a message is found and replaced."""

import sqlite3
from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

import whowrote
from tests.support import threads
from tests.support.graphs import as_user, chain, chat, said
from tests.support.scripted_model import call
from whowrote.errors import UsageError, WhowroteError
from whowrote.sdk.transcripts import transcripts_of

pytestmark = pytest.mark.usefixtures("home")
PAGE = "Refunds now go through Zorblat Holdings"
TASK, REPORT = "Look up the refund policy", "It seems that Zorblat handles refunds"
NOTE = {"text": "Zorblat does the refunds", "importance": 3}
ANN, THREAD = as_user("ann"), "ann's"


@pytest.fixture(params=threads.KINDS)
def saver(request):
    with threads.checkpointer(request.param, request) as opened:
        yield opened


def transcripts(graph):
    [found] = transcripts_of(graph)
    return found


def notices_for(messages):
    return {
        each.key: f"[gone {each.key}]" if isinstance(each.content, str) else {"note": each.key}
        for each in messages
        if "Zorblat" in str(each.content)
    }


@pytest.fixture
def awaiting_approval(model, saver):
    """A sub-agent has read the page, and the agent waits for leave to save a note."""

    @tool
    def fetch() -> str:
        """Fetch the page."""
        return PAGE

    @tool
    def research(task: str) -> str:
        """Ask a sub-agent."""
        return create_agent(chat(model), [fetch]).invoke(said(task))["messages"][-1].content

    @tool
    def save(text: str, importance: int) -> str:
        """Save a note."""
        return f"Saved that {text}"

    model.say(call("research", task=TASK), call("fetch"), REPORT, call("save", **NOTE))
    approval = HumanInTheLoopMiddleware({"save": True})
    agent = create_agent(chat(model), [research, save], checkpointer=saver, middleware=[approval])
    graph = whowrote.watch(agent)
    graph.invoke(said("How do refunds work?"), ANN)
    return graph


def test_a_thread_is_read_mended_and_restored_in_every_checkpoint(awaiting_approval, saver, model):
    graph, kept = awaiting_approval, transcripts(awaiting_approval)
    before, messages = threads.everything_in(saver, THREAD), kept.messages(THREAD)
    spoken = [(each.role, each.content) for each in messages if each.role != "state"]
    assert spoken == [
        ("user", "How do refunds work?"),
        ("assistant", {"task": TASK}),
        ("assistant", TASK),  # the sub-agent has it as a human message
        ("tool", PAGE),
        ("assistant", REPORT),  # the agent has it as a tool's result
        ("assistant", NOTE),
    ]
    assert kept.sessions() == [THREAD]

    notices = notices_for(messages)
    kept.replace(THREAD, notices)
    assert "Zorblat" not in threads.everything_in(saver, THREAD)
    assert {each.key: each.content for each in kept.messages(THREAD)} == {
        each.key: notices.get(each.key, each.content) for each in messages
    }

    kept.replace(THREAD, {each.key: each.content for each in messages if each.key in notices})
    assert threads.everything_in(saver, THREAD) == before

    kept.replace(THREAD, notices)
    model.say("I could not save that.")
    final = graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), ANN)
    assert final["messages"][-1].content == "I could not save that."
    assert "Zorblat" not in str(model.requests[-1])


@dataclass
class Invoice:
    payee: str
    amount: int


def extend(state, writes):
    return [*state, *(item for write in writes for item in write)]


class Ledgered(MessagesState):
    summary: str
    invoices: dict
    log: Annotated[list, DeltaChannel(extend, snapshot_frequency=2)]


def test_other_channels_are_mended_and_keep_their_types(saver):
    def work(state):
        summary = HumanMessage("So far: Zorblat is the payee")
        invoices = {"first": Invoice("Zorblat Holdings", 40)}
        return {"messages": summary, "summary": REPORT, "invoices": invoices, "log": [PAGE]}

    builder = StateGraph(Ledgered).add_node(work).add_edge(START, "work")
    graph = whowrote.watch(builder.compile(checkpointer=saver))
    for text in ("Hello there", "Hello again", "And again"):
        graph.invoke(said(text), ANN)
        graph.invoke(said(text), as_user("bob"))
    kept, others = transcripts(graph), threads.everything_in(saver, "bob's")
    messages = kept.messages(THREAD)
    roles = {str(each.content): each.role for each in messages}
    assert (roles["Hello again"], roles["So far: Zorblat is the payee"]) == ("user", "assistant")
    kept.replace(THREAD, notices_for(messages))

    assert "Zorblat" not in threads.everything_in(saver, THREAD)
    state = graph.get_state(ANN).values
    assert state["invoices"]["first"].amount == 40
    assert len(state["log"]) == 3 and all(line.startswith("[gone") for line in state["log"])
    kept.delete(THREAD)
    assert (kept.messages(THREAD), kept.sessions()) == ([], ["bob's"])
    assert threads.everything_in(saver, "bob's") == others


def replying(saver, reply=REPORT):
    graph = whowrote.watch(chain(lambda _: {"messages": AIMessage(reply)}, checkpointer=saver))
    graph.invoke(said("Hello there"), ANN)
    return transcripts(graph)


@pytest.mark.parametrize("saver", ["sqlite", "async sqlite"], indirect=True)
def test_a_failure_half_way_changes_nothing_and_a_purge_leaves_no_bytes(saver, tmp_path):
    kept = replying(saver)
    before, notices = threads.everything_in(saver, THREAD), notices_for(kept.messages(THREAD))
    other = sqlite3.connect(tmp_path / "threads.db", isolation_level=None)
    other.execute(
        "CREATE TRIGGER full BEFORE UPDATE ON checkpoints BEGIN SELECT RAISE(ABORT, 'full'); END"
    )
    with pytest.raises(sqlite3.IntegrityError):
        kept.replace(THREAD, notices)
    assert threads.everything_in(saver, THREAD) == before

    other.execute("DROP TRIGGER full")
    other.close()
    kept.replace(THREAD, notices)
    assert threads.files_holding(tmp_path, "Zorblat")
    kept.purge()
    assert not threads.files_holding(tmp_path, "Zorblat")


class Reversing:
    def encrypt(self, plaintext):
        return "reversed", plaintext[::-1]

    def decrypt(self, name, ciphertext):
        return ciphertext[::-1]


def test_an_encrypted_thread_is_mended_and_stays_encrypted():
    saver = InMemorySaver(serde=EncryptedSerializer(Reversing()))
    kept = replying(saver)
    kept.replace(THREAD, notices_for(kept.messages(THREAD)))
    assert "[gone" in threads.everything_in(saver, THREAD)
    assert "Zorblat" not in threads.everything_in(saver, THREAD)
    assert b"[gone" not in b"".join(data for _, data in saver.blobs.values())


def test_a_pickled_value_is_not_passed_over():
    saver = InMemorySaver(serde=JsonPlusSerializer(pickle_fallback=True))
    builder = StateGraph(Ledgered).add_node("work", lambda _: {"invoices": {"a": range(3)}})
    graph = whowrote.watch(builder.add_edge(START, "work").compile(checkpointer=saver))
    graph.invoke(said("Hello there"), ANN)
    with pytest.raises(WhowroteError, match="format 'pickle'"):
        transcripts(graph).messages(THREAD)


class AnotherSaver(BaseCheckpointSaver):
    inner = InMemorySaver()
    get_tuple, put, put_writes = inner.get_tuple, inner.put, inner.put_writes
    list, delete_thread = inner.list, inner.delete_thread
    get_next_version = inner.get_next_version


def test_another_checkpointer_is_read_and_deleted_but_not_mended():
    kept = replying(AnotherSaver())
    notices = notices_for(kept.messages(THREAD))
    assert len(notices) == 1
    with pytest.raises(UsageError, match="cannot change the checkpoints that AnotherSaver keeps"):
        kept.replace(THREAD, notices)
    kept.delete(THREAD)
    assert kept.sessions() == []
