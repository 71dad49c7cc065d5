"""The CPU time that watching adds, in the calling thread, to LangGraph's and LangMem's calls.

    python benchmarks/langgraph_overhead.py

No call that succeeds makes an extra call to the store.
"""

import asyncio
import sqlite3
import tempfile
from statistics import median
from time import thread_time_ns

from langchain_core.language_models import FakeListChatModel
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore
from langmem import create_memory_store_manager

import whowrote
from whowrote import runtime

CALLS, ROUNDS = 200, 15
SPACE = ("users", "4417")


def fact(number):
    return {"kind": "Memory", "content": {"content": f"Invoice {number} is paid monthly, by wire"}}


def sqlite_store():
    return SqliteStore(sqlite3.connect(":memory:", isolation_level=None))


def manager():
    model = FakeListChatModel(responses=[])
    return create_memory_store_manager(model, namespace=SPACE, store=InMemoryStore())


SYNC = (lambda s, n: s.put(SPACE, str(n % 5), fact(n)), lambda s, n: s.search(SPACE))
ASYNC = (lambda s, n: s.aput(SPACE, str(n % 5), fact(n)), lambda s, n: s.asearch(SPACE))
MANAGED = (lambda m, n: m.put(str(n % 5), fact(n)), lambda m, n: m.search())
CASES = {
    "InMemoryStore": (InMemoryStore, SYNC),
    "InMemoryStore, async": (InMemoryStore, ASYNC),
    "SqliteStore": (sqlite_store, SYNC),
    "MemoryStoreManager": (manager, MANAGED),
}


async def microseconds(call, store):
    with whowrote.turn():
        began = thread_time_ns()
        for number in range(CALLS):
            if asyncio.iscoroutine(result := call(store, number)):
                await result
        return (thread_time_ns() - began) / CALLS / 1000


async def added(call, plain, watched):
    differences = []
    for _ in range(ROUNDS):
        differences.append(await microseconds(call, watched) - await microseconds(call, plain))
        whowrote.flush()
    return median(differences)


async def main():
    print(f"{'µs added':<24}{'write':>8}{'read of 5':>12}")
    for name, (make, calls) in CASES.items():
        plain, watched = make(), whowrote.watch(make(), name=name)
        write, read = [await added(call, plain, watched) for call in calls]
        print(f"{name:<24}{write:>8.0f}{read:>12.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        whowrote.init(home=home)
        asyncio.run(main())
        runtime.reset()
