"""How undo, erase and doctor reach a session's items."""

import copy
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from agents import SQLiteSession

from whowrote.errors import UsageError, WhowroteError
from whowrote.integrations.common.purging import purge_sqlite
from whowrote.integrations.common.steps import run, wait
from whowrote.integrations.openai_agents.history import NumberedItem, edited, entries_of, records_in
from whowrote.integrations.openai_agents.order import unrecorded
from whowrote.integrations.openai_agents.positions import (
    EVERYTHING,
    digest,
    namespace_of,
    result_of,
)
from whowrote.integrations.openai_agents.sessions import RECORDED
from whowrote.sdk.access import MISSING, FullRecord


class SessionAccess:
    """Reaches one session; or, from a `SQLiteSession`, every session in its database."""

    lists_every_namespace = False

    def __init__(self, session: Any) -> None:
        self._session = session

    def get(self, namespace: str, key: str) -> Any:
        return self.items(namespace).get(key, MISSING)

    def items(self, namespace: str) -> dict[str, Any]:
        return {one.key: one.item for one in records_in(wait(_history(self._open(namespace))))}

    def put(self, namespace: str, key: str, value: Any, options: Mapping[str, Any]) -> str | None:
        session = self._open(namespace)
        wait(_edit(session, [key], value, options.get("before")))
        entries = records_in(wait(_history(session)))
        return next((entry.version for entry in entries if entry.key == key), None)

    def delete(self, namespace: str, key: str) -> None:
        self.remove(namespace, [key])

    def remove(self, namespace: str, keys: Collection[str]) -> None:
        wait(_edit(self._open(namespace), keys, MISSING, None))

    def clear(self, namespace: str) -> None:
        wait(_call(self._open(namespace), "clear_session"))

    def records(self) -> Iterator[tuple[str, str, Any]]:
        return (record[:3] for record in self.full_records())

    def full_records(self) -> Iterator[FullRecord]:
        for namespace, history in self._histories():
            for one in records_in(history):
                yield FullRecord(namespace, one.key, one.item, {"before": one.before}, one.version)

    def _histories(self) -> Iterator[tuple[str, list[NumberedItem]]]:
        for namespace in self.namespaces():
            yield namespace, wait(_history(self._open(namespace)))
        if hasattr(session := self._session, "list_branches"):
            for branch in wait(_call(session, "list_branches")):
                namespace = namespace_of(session, branch["branch_id"])
                if namespace != namespace_of(session):
                    yield namespace, wait(_history(session, branch_id=branch["branch_id"]))

    def purge(self) -> None:
        if isinstance(self._session, SQLiteSession):
            with self._session._locked_connection() as database:
                run(purge_sqlite(database.cursor()))

    def namespaces(self) -> list[str]:
        session = self._session
        if type(session) is not SQLiteSession:
            return [namespace_of(session)]
        with session._locked_connection() as database:
            rows = database.execute(f"SELECT DISTINCT session_id FROM {session.messages_table}")
            return [session_id for (session_id,) in rows]

    def _open(self, namespace: str) -> Any:
        if namespace == namespace_of(self._session):
            return self._session
        if type(self._session) is not SQLiteSession:  # others keep more that depends on the id
            raise UsageError(
                f"This session is {namespace_of(self._session)!r}, and cannot reach {namespace!r}. "
                "Give --store a watched session with that id."
            )
        sibling = copy.copy(self._session)
        for name in vars(sibling).keys() & RECORDED.keys():
            delattr(sibling, name)  # these are bound to the original
        sibling.session_id = namespace
        return sibling


async def _call(session: Any, method: str, *args: Any, **kwargs: Any) -> Any:
    unrecorded.set(True)  # for the rest of this task, which is `wait`'s own
    return await result_of(getattr(session, method)(*args, **kwargs))


async def _history(session: Any, **options: Any) -> list[NumberedItem]:
    return entries_of(await _call(session, "get_items", limit=EVERYTHING, **options), digest)


async def _edit(session: Any, keys: Collection[str], item: Any, before: str | None) -> None:
    snapshot = None
    if hasattr(type(session), "_get_compaction_snapshot"):
        snapshot = await _call(session, "_get_compaction_snapshot", EVERYTHING)
    entries = entries_of(snapshot.items, digest) if snapshot else await _history(session)
    old = new = [entry.item for entry in entries]
    for key in keys:
        new = edited(entries_of(new, digest), int(key), item, before, digest)
    same = 0
    while same < min(len(old), len(new)) and old[same] == new[same]:
        same += 1
    if snapshot and same < len(old):
        if not await snapshot.replace_suffix(same, new[same:]):
            raise WhowroteError("The session changed while it was being edited. Try again.")
        return
    is_atomic = same < len(old) and hasattr(session, "_atomic_replace_items")
    if is_atomic and await _call(session, "_atomic_replace_items", new):
        return
    popped = []
    try:
        for _ in old[same:]:
            popped.append(await _call(session, "pop_item"))
        await _call(session, "add_items", new[same:])
    except Exception:
        await _call(session, "add_items", popped[::-1])
        raise
