"""The CPU time that watching adds to a write, and to a read of five records, in the calling thread.

    python -m benchmarks.adapters

The stores are real. The time inside their own methods is taken out of both the plain and the
watched call, and the calls that watching adds are counted instead. Vectors have 1,536 dimensions.
"""

import asyncio
import functools
import inspect
import logging
import os
import random
import sqlite3
import tempfile
import warnings
from statistics import median
from time import thread_time_ns
from types import SimpleNamespace
from uuid import uuid4

import whowrote
from whowrote import runtime

CALLS = 150
SPACE = ("users", "4417")
VECTOR = [random.Random(number).random() for number in range(1536)]


class Meter:
    """Adds up the time spent in some methods of a store, and counts the calls."""

    def __init__(self, store, names):
        self.spent = self.calls = 0
        for name in names.split():
            setattr(store, name, self._timed(getattr(store, name)))

    def _timed(self, method):
        def now(*args, **kwargs):
            began = thread_time_ns()
            result = method(*args, **kwargs)
            self.spent, self.calls = self.spent + thread_time_ns() - began, self.calls + 1
            return result

        async def later(*args, **kwargs):
            began = thread_time_ns()
            result = await method(*args, **kwargs)
            self.spent, self.calls = self.spent + thread_time_ns() - began, self.calls + 1
            return result

        return functools.wraps(method)(later if inspect.iscoroutinefunction(method) else now)


def text(number):
    return f"Invoice {number} from the vendor is paid monthly, by wire"


# Each case gives a new store, its meter, a write of one record, and a read of five.


def mapping():
    return (
        {},
        Meter(None, ""),
        lambda store, n: store.__setitem__(str(n % 5), text(n)),
        lambda store: list(store.values()),
    )


def _in_memory_store():
    from langgraph.store.memory import InMemoryStore

    class Store(InMemoryStore):
        """It has a `__dict__`, for the meter."""

    plain = Store()
    return plain, Meter(plain, "batch abatch")


def langgraph():
    return (
        *_in_memory_store(),
        lambda store, n: store.put(SPACE, str(n % 5), {"text": text(n)}),
        lambda store: store.search(SPACE),
    )


def langgraph_async():
    return (
        *_in_memory_store(),
        lambda store, n: store.aput(SPACE, str(n % 5), {"text": text(n)}),
        lambda store: store.asearch(SPACE),
    )


def langgraph_sqlite():
    from langgraph.store.sqlite import SqliteStore

    plain = SqliteStore(sqlite3.connect(":memory:", isolation_level=None))
    return plain, Meter(plain, "batch"), *langgraph()[2:]


def langmem():
    from langchain_core.language_models import FakeListChatModel
    from langmem import create_memory_store_manager

    store, meter = _in_memory_store()
    model = FakeListChatModel(responses=[])
    return (
        create_memory_store_manager(model, namespace=SPACE, store=store),
        meter,
        lambda manager, n: manager.put(
            str(n % 5), {"kind": "Memory", "content": {"content": text(n)}}
        ),
        lambda manager: manager.search(),
    )


def openai_agents():
    """The read is of the last five items in a chat that is `CALLS` long."""
    from agents import SQLiteSession

    plain = SQLiteSession(uuid4().hex)
    return (
        plain,
        Meter(plain, "add_items get_items"),
        lambda store, n: store.add_items([{"role": "user", "content": text(n)}]),
        lambda store: store.get_items(5),
    )


def celery():
    """The write is sending a task. It has no reads."""
    from celery import Celery

    return (
        Celery(broker="memory://", set_as_current=False),
        Meter(None, ""),
        lambda app, n: app.send_task("remember", [text(n)], ignore_result=True),
        None,
    )


def chroma():
    import chromadb

    plain = chromadb.EphemeralClient().create_collection(uuid4().hex, embedding_function=None)
    return (
        plain,
        Meter(plain._client, "_get _query _upsert"),
        lambda store, n: store.upsert(str(n % 5), VECTOR, {"kind": "fact"}, text(n)),
        lambda store: store.query(VECTOR, n_results=5),
    )


@functools.cache
def _metered_chroma():
    collection, _, write, read = chroma()
    calls = SimpleNamespace(write=lambda n: write(collection, n), read=lambda: read(collection))
    return calls, Meter(calls, "write read")


def mapping_cold():
    """As `mapping`, but just after an unwatched call to Chroma, which empties the CPU's caches."""
    (calls, meter), (plain, _, write, read) = _metered_chroma(), mapping()
    return (
        plain,
        meter,
        lambda store, n: (calls.write(n), write(store, n)),
        lambda store: (calls.read(), read(store)),
    )


def qdrant():
    from qdrant_client import QdrantClient, models

    plain = QdrantClient(":memory:")
    plain.create_collection("notes", models.VectorParams(size=len(VECTOR), distance="Cosine"))

    def write(store, n):
        point = models.PointStruct.model_construct(id=n % 5, vector=VECTOR, payload={"t": text(n)})
        store.upsert("notes", [point])

    meter = Meter(plain, "upsert query_points retrieve scroll get_aliases")
    return plain, meter, write, lambda store: store.query_points("notes", VECTOR, limit=5)


def mem0():
    from mem0 import Memory
    from qdrant_client import QdrantClient

    unused = {"config": {"api_key": "unused"}}
    vectors = {"config": {"client": QdrantClient(":memory:"), "path": ":memory:"}}
    plain = Memory.from_config(
        {"llm": unused, "embedder": unused, "vector_store": vectors, "history_db_path": ":memory:"}
    )
    plain.embedding_model.embed = lambda *_: VECTOR
    return (
        plain,
        Meter(plain.vector_store, "get insert keyword_search search"),
        lambda store, n: store.add(text(n), user_id=str(n // 5), infer=False),
        lambda store: store.search("vendor", filters={"user_id": "0"}),
    )


CASES = (
    mapping,
    langgraph,
    langgraph_async,
    langgraph_sqlite,
    langmem,
    openai_agents,
    chroma,
    mapping_cold,
    qdrant,
    mem0,
    celery,
)


async def sample(meter, call, *args):
    spent, calls, began = meter.spent, meter.calls, thread_time_ns()
    if inspect.isawaitable(result := call(*args)):
        await result
    return thread_time_ns() - began - (meter.spent - spent), meter.calls - calls


async def added(case, calls):
    (plain, plain_meter, write, read), (inner, meter, _, _) = case(), case()
    watched, figures = whowrote.watch(inner, name=case.__name__), {}
    timed = {"write": write} | ({"read": lambda store, _: read(store)} if read else {})
    with whowrote.turn():
        for name, call in timed.items():
            pairs = [
                (await sample(plain_meter, call, plain, n), await sample(meter, call, watched, n))
                for n in range(calls)
            ]
            figures[f"{name}_us"] = round(median(b[0] - a[0] for a, b in pairs) / 1000)
            figures[f"{name}_extra_calls"] = round(median(b[1] - a[1] for a, b in pairs))
    return figures


def measure(calls: int = CALLS) -> dict:
    """Return, for each adapter, the median µs and the store calls added to a write and a read."""
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(ANONYMIZED_TELEMETRY="False", MEM0_TELEMETRY="False", MEM0_DIR=home)
        whowrote.init(home=home)
        try:
            return {case.__name__: asyncio.run(added(case, calls)) for case in CASES}
        finally:
            runtime.reset()


if __name__ == "__main__":
    logging.getLogger("mem0").setLevel(logging.ERROR)  # it asks for extras that are not used here
    warnings.filterwarnings("ignore", "Payload indexes have no effect")
    print(f"{'added to':<18}{'write, µs':>10}{'calls':>7}{'read of 5, µs':>16}{'calls':>7}")
    for adapter, figures in measure().items():
        print("{:<18}{:>10}{:>7}{:>16}{:>7}".format(adapter, *figures.values(), "-", "-"))
