"""mem0's public methods."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import mem0

from whowrote.integrations.common.changes import apply, by_key
from whowrote.integrations.common.identity import field
from whowrote.integrations.common.proxy import Call, Proxy, operation, unwrapped
from whowrote.integrations.common.serving import served
from whowrote.integrations.common.sources import NewMessages, Said
from whowrote.integrations.common.steps import Steps, arun, run
from whowrote.integrations.mem0 import records, resets
from whowrote.integrations.mem0.buffer import watch_buffer
from whowrote.integrations.mem0.transcripts import BufferTranscripts, HistoryTranscripts
from whowrote.integrations.mem0.vector_store import Errand, WatchedVectorStore, errand
from whowrote.sdk.access import MISSING
from whowrote.sdk.joining import JoinedTurn
from whowrote.sdk.memory import Memory
from whowrote.sdk.transcripts import Transcripts
from whowrote.sdk.turns import current_turn


class WatchedMemory(Proxy):
    __whowrote__: Memory

    def __init__(self, inner: Any, memory: Memory) -> None:
        super().__init__(inner, __whowrote__=memory, _messages=NewMessages())
        self._hook()

    @property
    def __whowrote_transcripts__(self) -> Sequence[Transcripts]:
        inner, name = self.__wrapped__, self.__whowrote__.name
        return BufferTranscripts(inner, name), HistoryTranscripts(inner, name)

    def _hook(self) -> None:
        """Watch the vector store and the database.

        `reset` or the application may have replaced them.
        """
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
        with JoinedTurn({"user": call["user_id"] or None}, "mem0 add", is_owner=True) as turn:
            self._messages.note(turn, records.namespace_of(call.given), _chat(call["messages"]))
            return (yield from self._run("add", call))

    @operation
    def delete_all(self, call: Call) -> Steps[Any]:
        with _visit("delete_all", call["user_id"]):
            return (yield from self._run("change", call))

    @operation
    def delete(self, call: Call) -> Steps[Any]:
        return self._change("delete", call)

    @operation
    def update(self, call: Call) -> Steps[Any]:
        return self._change("update", call)

    def _change(self, method: str, call: Call) -> Steps[Any]:
        """Run an update or a deletion.

        It names no user, so a new turn is for the memory's owner.
        """
        record = None if current_turn() else (yield from self._find(call["memory_id"]))
        with _visit(method, record and records.user_in(record[0])):
            return (yield from self._run("change", call))

    def _find(self, key: object) -> Steps[records.Record | None]:
        try:
            return (yield self._look_up(records.find, key))  # type: ignore[no-any-return]
        except Exception:  # our lookup must not fail the caller's call
            return None

    @operation
    def reset(self, call: Call) -> Steps[Any]:
        """Record a reset's deletions before it starts.

        mem0 erases the history first, so a refusal from the vector store would come too late.
        """
        planned = yield self._look_up(resets.deletions)

        def look(keys: list[str]) -> Steps[dict[str, Any]]:
            return (yield self._look_up(resets.survivors))  # type: ignore[no-any-return]

        def go() -> Any:
            steps = self._run("reset", call)
            return arun(steps) if isinstance(self.__wrapped__, mem0.AsyncMemory) else run(steps)

        with _visit("reset", None):
            return (yield from apply(self.__whowrote__, planned, go, by_key(look), is_atomic=False))

    @operation
    def get(self, call: Call) -> Steps[Any]:
        reading = self.__whowrote__.read()
        item = yield from self._run("read", call)
        with _visit("get", item and item.get("user_id")):
            changed, _ = reading.serve_all([records.from_result(item)] if item else [])
            if not item:
                reading.saw_nothing("", call["memory_id"])
        return next(iter(served([item], changed, _with_value)), None)

    @operation
    def get_all(self, call: Call) -> Steps[Any]:
        return self._list("get_all", call)

    @operation
    def search(self, call: Call) -> Steps[Any]:
        return self._list("search", call)

    def _list(self, method: str, call: Call) -> Steps[Any]:
        filters = call["filters"] if isinstance(call["filters"], dict) else {}
        scope = {name: id for name, id in filters.items() if type(id) in (str, int)}
        with _visit(method, scope.get("user_id")):
            reading = self.__whowrote__.read()
            result = yield from self._run("read", call)
            found, searched = result["results"], records.namespace_of(scope)
            changed, _ = reading.serve_all([*map(records.from_result, found)], searched=searched)
        return result | {"results": served(found, changed, _with_value)} if changed else result

    @operation
    def history(self, call: Call) -> Steps[Any]:
        """Record a read of a memory's past texts.

        They lack their metadata, so the read is partial.
        """
        reading = self.__whowrote__.read()
        rows = yield from self._run("read", call)
        if not rows:
            return rows
        if (record := (yield from self._find(call["memory_id"]))) is None:
            reading.saw("")
            return rows
        reading.saw(record[0], record[1], partial=True)
        for row in rows:
            for name in ("old_memory", "new_memory"):
                text = row.get(name) and reading.allowed(*record[:2], row[name], partial=True)
                row[name] = None if text is MISSING else text
        return rows


def _with_value(item: dict[str, Any], value: dict[str, Any]) -> dict[str, Any]:
    """Return a result with a new value. Both use the same names for the text and the metadata."""
    return item | value


def _visit(method: str, user: object) -> AbstractContextManager[object]:
    """Join any open turn, as its user is the one who acts. With none, open one for `user`."""
    return nullcontext() if current_turn() else JoinedTurn({"user": user or None}, f"mem0 {method}")


def _chat(messages: object) -> list[Said]:
    if isinstance(messages, str):
        return [Said("user", messages)]
    listed = messages if isinstance(messages, list) else [messages]
    return [Said(field(message, "role"), field(message, "content")) for message in listed]
