import threading
from unittest.mock import patch

import mem0

from tests.support.scripted_model import DIMENSIONS
from whowrote.integrations.common.proxy import unwrapped
from whowrote.integrations.common.steps import arun, run
from whowrote.testing import Driver

USER = {"user_id": "4417"}


def config(model, folder, backend="qdrant"):
    folder.mkdir(exist_ok=True)
    scripted = {"api_key": "unused", "openai_base_url": model.url}
    store = {"path": str(folder / "vectors"), "collection_name": "facts"}
    if backend == "qdrant":
        store["embedding_model_dims"] = DIMENSIONS
    return {
        "llm": {"provider": "openai", "config": scripted},
        "embedder": {"provider": "openai", "config": scripted},
        "vector_store": {"provider": backend, "config": store},
        "history_db_path": ":memory:",
    }


def serialise(store):
    """Qdrant's local mode takes no locks, and `AsyncMemory` calls it from many threads."""
    lock = threading.RLock()

    def locked(method):
        def call(*args, **kwargs):
            with lock:
                return method(*args, **kwargs)

        return call

    for name in ("upsert", "delete", "retrieve", "scroll", "query_points"):
        setattr(store.client, name, locked(getattr(store.client, name)))


class Mem0Driver(Driver):
    needs, opens_turns = ("model",), True
    kind, run = mem0.Memory, staticmethod(run)

    def open(self):
        memory = self.kind.from_config(config(self.fixture("model"), self.new_path()))
        serialise(memory.vector_store)
        memory.ids = {}
        return memory

    def put(self, store, key, text):
        def steps():
            if key in store.ids:
                return (yield store.update(store.ids[key], text))
            [added] = (yield store.add(text, infer=False, **USER))["results"]
            store.ids[key] = added.pop("id")
            return added

        return self.run(steps())

    def get(self, store, key):
        def steps():
            item = yield store.get(store.ids[key])
            return item and item["memory"]

        return self.run(steps())

    def search(self, store, words):
        def steps():
            found = yield store.search(words, filters=USER, threshold=0)
            return [item["memory"] for item in found["results"]]

        return self.run(steps())

    def delete(self, store, key):
        def steps():
            try:
                return (yield store.delete(store.ids[key]))
            except ValueError as error:
                return str(error).replace(store.ids[key], key)

        return self.run(steps())

    def misuse(self, store):
        return store.add("Whose is this?")

    def dump(self, store):
        points, _ = store.vector_store.client.scroll("facts", with_vectors=True)
        times = dict.fromkeys(("created_at", "updated_at"))
        held = [(point.payload | times, point.vector) for point in points]
        return sorted(held, key=lambda point: point[0]["data"])

    def failing(self, store):
        client = unwrapped(store.vector_store).client
        return patch.object(client, "upsert", side_effect=ValueError("no"))


class AsyncMem0Driver(Mem0Driver):
    kind, run = mem0.AsyncMemory, staticmethod(arun)

    async def put(self, store, key, text):
        return await super().put(store, key, text)


DRIVERS = Mem0Driver, AsyncMem0Driver
