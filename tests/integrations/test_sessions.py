"""Each adapter says which conversation a turn had in view, and what in it came from outside."""

from contextlib import closing

import agents
import mem0
import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt
from langmem import ReflectionExecutor, create_memory_store_manager

import whowrote
from tests.integrations.drivers.mem0 import config
from tests.support.chats import agent_on
from tests.support.graphs import agent, as_user, chain, chat, said, sources
from tests.support.scripted_model import call
from whowrote.evidence.events import Conversation

pytestmark = pytest.mark.usefixtures("home")
TASK = "Find out where payments for Acme should be sent from now on"


def joined(evidence):
    return [(each.transcript, each.session) for each in evidence if type(each) is Conversation]


def idle(state):
    return {}


def test_each_run_of_a_checkpointed_thread_joins_it(evidence):
    def approve(state):
        interrupt("Go on?")

    graph = whowrote.watch(chain(approve, checkpointer=InMemorySaver()), name="notes")
    graph.invoke(said("hello"), as_user("ann"))
    graph.invoke(Command(resume="yes"), as_user("ann"))
    assert joined(evidence) == [("notes checkpoints", "ann's")] * 2


async def test_a_borrowed_turn_joins_a_checkpointer_that_was_attached_later(evidence):
    graph = whowrote.watch(chain(idle, store=None))
    graph.checkpointer = InMemorySaver()
    with whowrote.turn(user="ann", tenant="acme"):
        await graph.ainvoke(said("hello"), as_user("ann"))
    assert joined(evidence) == [("langgraph checkpoints", "ann's")]


def test_a_thread_with_no_checkpointer_is_a_session_with_no_transcript(evidence):
    graph = whowrote.watch(chain(idle))
    graph.invoke(said("hello"), as_user("ann"))
    assert joined(evidence) == []  # the turn's identity names it
    with whowrote.turn(user="ann", tenant="acme"):
        graph.invoke(said("hello"), as_user("ann"))
    assert joined(evidence) == [("", "ann's")]


def test_a_subgraph_joins_a_thread_only_if_it_has_its_own(evidence):
    inner = whowrote.watch(chain(idle, checkpointer=InMemorySaver()), name="inner")

    def delegate(state):
        inner.invoke(said(TASK))
        inner.invoke(said(TASK), {"configurable": {"thread_id": "its own"}})

    outer = whowrote.watch(chain(delegate, checkpointer=InMemorySaver()), name="outer")
    outer.invoke(said("hello"), as_user("ann"))
    assert joined(evidence) == [("outer checkpoints", "ann's"), ("inner checkpoints", "its own")]
    assert sources(evidence) == [("user", "hello")]


def test_a_sub_agents_reply_is_not_a_source_but_what_it_fetched_is(model, evidence):
    @tool
    def fetch() -> str:
        """Fetch the page."""
        return "The page"

    @tool
    def research(task: str) -> str:
        """Ask a sub-agent."""
        return agent(model, fetch).invoke(said(task))["messages"][-1].content

    @tool
    def digest() -> str:
        """Fetch a page, and have a model shorten it."""
        return chat(model).invoke("A long page").content

    model.say(call("research", task=TASK), call("fetch"), "In my words", call("digest"))
    model.say("A short page", "Done")
    agent(model, research, digest).invoke(said("hello"))
    assert sources(evidence) == [
        ("user", "hello"),
        ("fetch", "The page"),
        ("digest", "A short page"),
    ]


def test_a_tool_that_repeats_the_models_words_is_not_a_source(model, evidence):
    @tool
    def plan(step: str) -> str:
        """Keep a plan."""
        return f"The plan is now: {step}"

    model.say(call("plan", step=TASK), "Done")
    agent(model, plan).invoke(said("hello"))
    assert sources(evidence) == [("user", "hello")]


def test_a_debounced_reflection_joins_its_thread(model, evidence):
    model.default = "Nothing to keep"
    manager = create_memory_store_manager(chat(model), namespace=("m", "{user_id}"))
    executor = whowrote.watch(ReflectionExecutor(manager, store=InMemoryStore()))
    with executor, whowrote.turn(user="ann", tenant="acme"):
        executor.submit(said("hello"), as_user("ann")).result()
    assert joined(evidence) == [("", "ann's")]


def test_mem0s_buffer_is_a_session_for_each_scope(model, evidence, tmp_path):
    model.default = '{"memory": []}'
    memory = whowrote.watch(mem0.Memory.from_config(config(model, tmp_path / "mem0")))
    with whowrote.turn(user="ann"):
        memory.add("Kept as it is", user_id="ann", infer=False)
        assert joined(evidence) == []
        memory.add("hello", user_id="ann", agent_id="shop")
        memory.reset()
        memory.add("hello", user_id="ann")
    scopes = "agent_id=shop&user_id=ann", "user_id=ann"
    assert joined(evidence) == [("mem0 messages", scope) for scope in scopes]


async def test_an_agents_session_joins_the_turn_and_a_sub_agent_is_no_source(model, evidence):
    helper = agent_on(model).as_tool("research", "Ask a sub-agent.")
    model.say(call("research", input=TASK), "In my words", "Done")
    with closing(agents.SQLiteSession("chat-1")) as session:
        runner = whowrote.watch(agents.Runner)
        await runner.run(agent_on(model).clone(tools=[helper]), "hello", session=session)
    assert joined(evidence) == [("sessions", "chat-1")]
    assert sources(evidence) == [("user", "hello")]


def test_what_a_model_hands_to_mem0_is_not_the_users_words(model, evidence, tmp_path):
    memory = whowrote.watch(mem0.Memory.from_config(config(model, tmp_path / "mem0")))

    @tool
    def remember(text: str) -> str:
        """Keep a fact."""
        memory.add(text, user_id="ann", infer=False)
        return "Saved"

    model.say(call("remember", text=TASK), "Done")
    agent(model, remember).invoke(said("hello"), as_user("ann"))
    assert sources(evidence) == [("user", "hello")]
