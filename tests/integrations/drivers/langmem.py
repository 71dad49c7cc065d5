from langchain_core.language_models import FakeListChatModel
from langgraph.store.memory import InMemoryStore
from langmem import create_memory_store_manager

from tests.integrations.drivers.langgraph import NAMESPACE, InMemoryDriver, index


def memory(text):
    return {"kind": "Memory", "content": {"content": text}}


class ManagerDriver(InMemoryDriver):
    """A manager's own record methods. Its passes, which use the model, are in test_langmem.py."""

    def open(self):
        store = InMemoryStore(index={**index(), "fields": ["content.content"]})
        model = FakeListChatModel(responses=[])
        return create_memory_store_manager(model, namespace=NAMESPACE, store=store)

    def put(self, store, key, text):
        return store.put(key, memory(text))

    def get(self, store, key):
        item = store.get(key)
        return item and item.value.content

    def search(self, store, words):
        return [item.value.content for item in store.search(query=words)]

    def delete(self, store, key):
        return store.delete(key)

    def misuse(self, store):
        return store.put("a", memory("This store has no TTL"), ttl=5)

    def dump(self, store):
        return super().dump(store.store)

    def failing(self, store):
        return super().failing(store.store)


class AsyncManagerDriver(ManagerDriver):
    async def put(self, store, key, text):
        return await store.aput(key, memory(text))

    async def get(self, store, key):
        item = await store.aget(key)
        return item and item.value.content

    async def search(self, store, words):
        return [item.value.content for item in await store.asearch(query=words)]

    async def delete(self, store, key):
        return await store.adelete(key)

    async def misuse(self, store):
        return await store.aput("a", memory("This store has no TTL"), ttl=5)


DRIVERS = [ManagerDriver, AsyncManagerDriver]
