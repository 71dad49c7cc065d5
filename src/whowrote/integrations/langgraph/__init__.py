"""LangGraph: any `BaseStore`, and compiled graphs."""

from langgraph.store.base import BaseStore

from whowrote.integrations.langgraph.store import watch_store

TESTED = {
    "langgraph": "1.3.6",
    "langgraph-checkpoint": "4.4.2",
    "langgraph-checkpoint-postgres": "3.3.1",
    "langgraph-checkpoint-sqlite": "3.2.0",
}


def watch(target: object, name: str | None, shared: bool) -> object | None:
    if isinstance(target, BaseStore):
        return watch_store(target, name, shared)
    # A program that has only a store need not load the engine.
    from whowrote.integrations.langgraph.graph import watch_graph

    return watch_graph(target, name, shared)
