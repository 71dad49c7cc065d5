"""Each framework's first program gives the same results with only `watch` added."""

import asyncio
import json

import agents
import chromadb
import mem0
import pytest
from celery import Celery
from celery.contrib.testing.worker import start_worker
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langmem import (
    ReflectionExecutor,
    create_manage_memory_tool,
    create_memory_store_manager,
    create_search_memory_tool,
)
from openai import AsyncOpenAI
from qdrant_client import QdrantClient, models

import whowrote
from tests.integrations.drivers.mem0 import config
from tests.support.scripted_model import call, embed
from whowrote.testing import assert_clean

WISH, FACT = "Please keep my screen dark", "Prefers dark mode"
ASKED = {"messages": [{"role": "user", "content": WISH}]}
ANN = {"configurable": {"user_id": "ann", "thread_id": "1"}}


def chat_model(model):
    return ChatOpenAI(model="scripted", base_url=model.url, api_key="unused")


def held_in(store):
    return [(item.namespace, item.value) for item in store.search(())]


def langgraph_graph(watch, model, folder):
    def respond(state, config, *, store):
        space = config["configurable"]["user_id"], "memories"
        known = [item.value["fact"] for item in store.search(space)]
        store.put(space, "display", {"fact": FACT})
        return {"messages": [("ai", f"I know {known}")]}

    store, builder = InMemoryStore(), StateGraph(MessagesState).add_node(respond)
    graph = watch(builder.add_edge(START, "respond").compile(InMemorySaver(), store=store))
    return [graph.invoke(ASKED, ANN)["messages"][-1].text for _ in range(2)], held_in(store)


def langmem_tools(watch, model, folder):
    model.say(
        call("manage_memory", content=FACT), "Saved", call("search_memory", query="dark"), "Ok"
    )
    store, space = InMemoryStore(), ("memories",)
    tools = [create_manage_memory_tool(space), create_search_memory_tool(space)]
    agent = watch(create_agent(chat_model(model), tools, store=store))
    return [agent.invoke(ASKED)["messages"][-1].text for _ in range(2)], held_in(store)


def langmem_in_the_background(watch, model, folder):
    model.say(call("Memory", content=FACT))
    store = InMemoryStore()
    manager = create_memory_store_manager(chat_model(model), namespace=("memories",))

    @watch
    @entrypoint(store=store)
    async def chat(message):
        await manager.ainvoke({"messages": [{"role": "user", "content": message}]})
        return "Noted"

    return asyncio.run(chat.ainvoke(WISH)), held_in(store)


def langmem_delayed(watch, model, folder):
    model.say(call("Memory", content=FACT))
    store = InMemoryStore()
    manager = create_memory_store_manager(chat_model(model), namespace=("memories", "{user_id}"))
    with watch(ReflectionExecutor(manager, store=store)) as executor:
        executor.submit(ASKED, ANN, after_seconds=0).result(30)
    return held_in(store)


def mem0_memory(watch, model, folder):
    model.say(json.dumps({"memory": [{"text": FACT}]}))
    memory = watch(mem0.Memory.from_config(config(model, folder)))
    added = memory.add([*ASKED["messages"], {"role": "assistant", "content": "Ok"}], user_id="ann")
    found = memory.search("dark mode", filters={"user_id": "ann"})
    return [[item["memory"] for item in each["results"]] for each in (added, found)]


def openai_agents(watch, model, folder):
    model.say(FACT, "Still dark")
    client = AsyncOpenAI(base_url=model.url, api_key="unused")
    agent = agents.Agent("helper", model=agents.OpenAIChatCompletionsModel("scripted", client))
    runner, session = watch(agents.Runner), agents.SQLiteSession("chat")

    async def chat():
        runs = [await runner.run(agent, text, session=session) for text in (WISH, "And now?")]
        return [run.final_output for run in runs], len(await session.get_items())

    return asyncio.run(chat())


def celery_task(watch, model, folder):
    app = watch(Celery("first", broker="memory://", backend="cache+memory://"))
    app.conf.broker_transport_options = {"polling_interval": 0.01}
    app.conf.worker_hijack_root_logger = False
    notes = watch({})

    @app.task(shared=False)
    def remember(text):
        notes["display"] = text
        return len(notes)

    with start_worker(app, perform_ping_check=False, loglevel="WARNING"):
        return remember.delay(FACT).get(timeout=60, interval=0.01), dict(notes)


def chroma_collection(watch, model, folder):
    notes = watch(chromadb.PersistentClient(folder)).create_collection("notes")
    notes.upsert(["a", "b"], documents=[FACT, "Tea"], embeddings=[embed(FACT), embed("Tea")])
    return notes.query(query_embeddings=[embed("dark")], n_results=1)


def qdrant_collection(watch, model, folder):
    client = watch(QdrantClient(":memory:"))
    client.create_collection("notes", models.VectorParams(size=64, distance="Dot"))
    client.upsert("notes", [models.PointStruct(id=1, vector=embed(FACT), payload={"text": FACT})])
    return client.query_points("notes", embed("dark"))


def run_both_ways(program, model, folder):
    plain = program(lambda target: target, model, folder / "plain")
    assert program(whowrote.watch, model, folder / "watched") == plain


@pytest.mark.parametrize(
    "program",
    [
        langgraph_graph,
        langmem_tools,
        langmem_in_the_background,
        langmem_delayed,
        mem0_memory,
        openai_agents,
        celery_task,
    ],
)
def test_a_frameworks_quick_start_has_a_clean_audit(program, model, tmp_path, ledger):
    run_both_ways(program, model, tmp_path)

    assert ledger.blame(FACT).matches[0].turn
    assert_clean(ledger)


@pytest.mark.parametrize("program", [chroma_collection, qdrant_collection])
def test_a_bare_stores_quick_start_names_the_line_with_no_turn(program, model, tmp_path, ledger):
    run_both_ways(program, model, tmp_path)

    findings = ledger.audit().findings
    assert {finding.rule for finding in findings} == {"unattributed-write"}
    assert all(f"in {program.__name__}" in finding.message for finding in findings)
