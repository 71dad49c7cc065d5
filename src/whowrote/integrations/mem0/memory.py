"""mem0's public methods."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

import mem0

from whowrote.integrations.common.changes import Change, apply, by_key
from whowrote.integrations.common.proxy import Call, Proxy, operation, unwrapped
from whowrote.integrations.common.steps import Steps, arun, run
from whowrote.integrations.mem0 import records
from whowrote.integrations.mem0.buffer import watch_buffer
from whowrote.integrations.mem0.transcripts import BufferTranscripts, HistoryTranscripts
from whowrote.integrations.mem0.vector_store import Errand, WatchedVectorStore, errand
from whowrote.sdk.access import MISSING
from whowrote.sdk.memory import Memory
from whowrote.sdk.process import process
from whowrote.sdk.transcripts import Transcripts
from whowrote.sdk.turns import current_turn


class WatchedMemory(Proxy):
    __whowrote__: Memory

    def __init__(self, inner: Any, memory: Memory) -> None:
        super().__init__(inner, __whowrote__=memory)
        self._hook()

    @property
    def __whowrote_transcripts__(self) -> Sequence[Transcripts]:
        inner, name = self.__wrapped__, self.__whowrote__.name
        return BufferTranscripts(inner, name), HistoryTranscripts(inner, name)

    def _hook(self) -> None:
        """`reset` replaces the vector store and the database, and so may the application."""
        inner, memory = self.__wrapped__, self.__whowrote__
        store = inner.vector_store
        if type(store) is not WatchedVectorStore or store.__whowrote__ is not memory:
            inner.vector_store = WatchedVectorStore(unwrapped(store), __whowrote__=memory)
        if inner.db is not None:  # `close` drops it
            watch_buffer(inner.db, memory.name)

    def _run(self, method: str, call: Call) -> Steps[Any]:
        self._hook()
        running, outer = Errand(method), errand.get()
        errand.set(running)
        try:
            result = yield call()
        except Exception:
            if running.refusal is None:
                raise
        finally:
            errand.set(outer)
            self._hook()
        if running.refusal is not None:
            raise running.refusal
        return result

    def _look_up(self, lookup: Callable[..., Any], *args: Any) -> Any:
        args = unwrapped(self.vector_store), *args
        if isinstance(self.__wrapped__, mem0.AsyncMemory):
            return asyncio.to_thread(lookup, *args)
        return lookup(*args)

    @operation
    def add(self, call: Call) -> Steps[Any]:
        if current_turn() is None and process.producer().settings.strict:
            # Refuse now: by the time of the insert, mem0 has paid for a model call, and it would
            # still keep the messages for later prompts.
            namespace = records.namespace_of(call.given)
            with self.__whowrote__.write(namespace, "", {"messages": call["messages"]}):
                pass
        return self._run("add", call)

    def _change(self, call: Call) -> Steps[Any]:
        return self._run("change", call)

    delete = operation(_change)
    delete_all = operation(_change)
    update = operation(_change)

    @operation
    def reset(self, call: Call) -> Steps[Any]:
        """The history is erased first, so a refusal from the vector store would come too late."""
        doomed = yield self._look_up(records.everything)
        planned = [Change(namespace, key, MISSING, old) for namespace, key, old in doomed]

        def look(keys: list[str]) -> Steps[dict[str, Any]]:
            return {key: value for _, key, value in (yield self._look_up(records.everything))}

        def go() -> Any:
            steps = self._run("reset", call)
            return arun(steps) if isinstance(self.__wrapped__, mem0.AsyncMemory) else run(steps)

        return (yield from apply(self.__whowrote__, planned, go, by_key(look), is_atomic=False))

    @operation
    def get(self, call: Call) -> Steps[Any]:
        reading = self.__whowrote__.read()
        item = yield from self._run("read", call)
        reading.saw_all([records.from_result(item)] if item else [])
        return item

    def _list(self, call: Call) -> Steps[Any]:
        reading = self.__whowrote__.read()
        result = yield from self._run("read", call)
        reading.saw_all(map(records.from_result, result["results"]))
        return result

    get_all = operation(_list)
    search = operation(_list)

    @operation
    def history(self, call: Call) -> Steps[Any]:
        """It gives past texts without their metadata, and does not say whose memory it was."""
        reading = self.__whowrote__.read()
        rows = yield from self._run("read", call)
        if rows:
            try:
                record = yield self._look_up(records.find, call["memory_id"])
            except Exception:  # the caller's own call is over, and must not fail for ours
                record = None
            if record is None:
                reading.saw("")
            else:
                reading.saw(record[0], record[1], partial=True)
        return rows
