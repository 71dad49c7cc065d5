"""Small LangGraph graphs, and what to run them with."""

from operator import itemgetter

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.store.memory import InMemoryStore

import whowrote
from whowrote.evidence.content import json_of
from whowrote.evidence.events import SourceEvent


def chat(model):
    return ChatOpenAI(model="scripted", base_url=model.url, api_key="unused", max_retries=0)


def said(text):
    return {"messages": [("user", text)]}


def as_user(name):
    return {"configurable": {"user_id": name, "tenant_id": "acme", "thread_id": f"{name}'s"}}


def chain(*nodes, **options):
    graph = StateGraph(MessagesState).add_sequence([(f"n{i}", n) for i, n in enumerate(nodes)])
    return graph.add_edge(START, "n0").compile(**{"store": InMemoryStore(), **options})


def agent(model, *tools, store=None):
    graph = StateGraph(MessagesState)
    graph.add_node(
        "model",
        itemgetter("messages") | chat(model).bind_tools(tools) | (lambda m: {"messages": m}),
    )
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model").add_edge("tools", "model")
    graph.add_conditional_edges("model", tools_condition)
    return whowrote.watch(graph.compile(store=store or InMemoryStore()))


def sources(evidence):
    return [
        (source.name, json_of(source.content)) for source in evidence if type(source) is SourceEvent
    ]
