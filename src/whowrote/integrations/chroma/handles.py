"""The objects that an application holds: a client, and the collections that it hands out."""

import copy
from collections.abc import Iterable
from typing import Any

from chromadb.errors import NotFoundError

from whowrote.integrations.chroma.collection_access import ChromaAccess
from whowrote.integrations.chroma.records import ServerCollection
from whowrote.integrations.chroma.server import WatchedServer
from whowrote.integrations.common.changes import ExpectedChange, apply, foresee, unknown_records
from whowrote.integrations.common.proxy import Call, Proxy, operation, unwrapped
from whowrote.integrations.common.steps import Steps
from whowrote.sdk.access import MISSING
from whowrote.sdk.memory import Memory


class WatchedCollection(Proxy):
    __whowrote__: Memory
    _access: ChromaAccess

    def __init__(self, collection: Any, memory: Memory, access: ChromaAccess) -> None:
        plain, rewired = copy.copy(collection), copy.copy(collection)
        # A forked collection inherits its parent's watched client.
        plain._client = unwrapped(collection._client)
        rewired._client = WatchedServer(ServerCollection(plain._client, plain.get_model()), memory)
        access.remember(plain)
        super().__init__(rewired, __whowrote__=memory, _access=access)

    @operation
    def fork(self, call: Call) -> Steps[Any]:
        fork = yield call()
        self.__whowrote__.name_copies("Chroma forks")
        return WatchedCollection(fork, self.__whowrote__, self._access)

    @operation
    def attach_function(self, call: Call) -> Steps[Any]:
        result = yield call()
        self.__whowrote__.name_copies("the output of Chroma's attached functions")
        return result


class WatchedChromaClient(Proxy):
    __whowrote__: Memory
    _access: ChromaAccess

    def __init__(self, client: Any, memory: Memory, access: ChromaAccess) -> None:
        super().__init__(client, __whowrote__=memory, _access=access)

    def _hand_out(self, call: Call) -> Steps[Any]:
        return WatchedCollection((yield call()), self.__whowrote__, self._access)

    create_collection = operation(_hand_out)
    get_collection = operation(_hand_out)
    get_collection_by_id = operation(_hand_out)
    get_or_create_collection = operation(_hand_out)

    @operation
    def list_collections(self, call: Call) -> Steps[Any]:
        collections = yield call()
        return [WatchedCollection(each, self.__whowrote__, self._access) for each in collections]

    @operation
    def delete_collection(self, call: Call) -> Steps[Any]:
        try:
            model = yield self._server.get_collection(name=call["name"], **self._database())
        except NotFoundError:
            return (yield call())
        return (yield from self._empty(call, [model]))

    @operation
    def reset(self, call: Call) -> Steps[Any]:
        models = yield self._server.list_collections(**self._database())
        return (yield from self._empty(call, models))

    def _database(self) -> dict[str, str]:
        return {"tenant": self.tenant, "database": self.database}

    def _empty(self, call: Call, models: Iterable[Any]) -> Steps[Any]:
        planned = []
        for place in (ServerCollection(self._server, model) for model in models):
            keys = yield from foresee(place.find(None, ()))
            planned += [
                ExpectedChange(place.namespace, key, MISSING, is_sure=True) for key in keys or ()
            ]
            if keys is None:
                planned.append(unknown_records(place.namespace))
        return (yield from apply(self.__whowrote__, planned, call))
