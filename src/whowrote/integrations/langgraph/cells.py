"""The serialised values that a checkpointer keeps for a thread.

A checkpointer's own methods only add to a thread, so each kind is read and changed underneath them.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Literal, Protocol

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from msgspec import Struct

from whowrote.errors import UsageError
from whowrote.integrations.common.steps import wait
from whowrote.integrations.langgraph.sql import SqlBackend

#: A "channel" is one version of a state channel, and an "entry" one message of a long channel.
Kind = Literal["checkpoint", "metadata", "write", "channel", "entry"]


class Cell(Struct):
    """The address of each kind, after its subgraph's namespace:

    checkpoint, metadata: the checkpoint's id
    write:                the checkpoint's id, the task's id and a position
    channel:              the channel's name and its version
    entry:                the id of its list and a position
    """

    kind: Kind
    namespace: str
    address: tuple[Any, ...]
    format: str  # as the serialiser names it, such as "msgpack"
    data: bytes
    channel: str | None = None


class Cells(Protocol):
    def threads(self) -> list[str]: ...

    def load(self, thread: str) -> Iterator[Cell]: ...

    def store(self, thread: str, cells: Sequence[Cell]) -> None:
        """Overwrite these cells of a thread: either all of them, or none."""

    def purge(self) -> None: ...


def cells_of(saver: BaseCheckpointSaver[Any]) -> Cells:
    """Return an object that reads and changes a checkpointer's cells.

    The checkpointer is recognised by its class name, as its package may not be installed.
    """
    names = {kind.__name__ for kind in type(saver).__mro__}
    if isinstance(saver, InMemorySaver):
        return _MemoryCells(saver)
    if names & {"SqliteSaver", "AsyncSqliteSaver"}:
        return _SqlCells(SqlBackend(saver, is_postgres=False), _SQLITE)
    if names & {"PostgresSaver", "AsyncPostgresSaver"}:
        return _SqlCells(SqlBackend(saver, is_postgres=True), _POSTGRES)
    return _ReadOnlyCells(saver)


def call_saver(saver: BaseCheckpointSaver[Any], method: str, *args: Any, **kwargs: Any) -> Any:
    """Call a checkpointer's own method, or its async twin, and list what it yields."""

    async def asynchronously() -> Any:
        result = getattr(saver, f"a{method}")(*args, **kwargs)
        return [each async for each in result] if method == "list" else await result

    loop = getattr(saver, "loop", None)
    if loop or getattr(type(saver), method) is getattr(BaseCheckpointSaver, method):
        return wait(asynchronously(), loop)
    result = getattr(saver, method)(*args, **kwargs)
    return list(result) if method == "list" else result


class _MemoryCells:
    """The cells of an `InMemorySaver`.

    Its dictionaries are copied first, as the agent may add to them.
    """

    def __init__(self, saver: InMemorySaver) -> None:
        self._saver: Any = saver

    def threads(self) -> list[str]:
        storage = self._saver.storage
        return [thread for thread, spaces in list(storage.items()) if any(list(spaces.values()))]

    def load(self, thread: str) -> Iterator[Cell]:
        saver = self._saver
        for namespace, checkpoints in list(saver.storage.get(thread, {}).items()):
            for id, (checkpoint, metadata, _) in list(checkpoints.items()):
                yield Cell("checkpoint", namespace, (id,), *checkpoint)
                yield Cell("metadata", namespace, (id,), *metadata)
        for namespace, id, writes in _of_thread(saver.writes, thread):
            for place, (_, channel, (format, data), _) in list(writes.items()):
                yield Cell("write", namespace, (id, *place), format, data, channel)
        for namespace, channel, version, (format, data) in _of_thread(saver.blobs, thread):
            yield Cell("channel", namespace, (channel, version), format, data, channel)
        for namespace, id, entries in _of_thread(getattr(saver, "transcript_entries", {}), thread):
            for position, (_, value) in list(entries.items()):
                yield Cell("entry", namespace, (id, position), *value)

    def store(self, thread: str, cells: Sequence[Cell]) -> None:
        saver = self._saver
        for cell in cells:
            value, (id, *rest) = (cell.format, cell.data), cell.address
            match cell.kind:
                case "checkpoint" | "metadata":
                    position = 0 if cell.kind == "checkpoint" else 1
                    _set_part(saver.storage[thread][cell.namespace], id, position, value)
                case "write":
                    _set_part(saver.writes[thread, cell.namespace, id], tuple(rest), 2, value)
                case "channel":
                    saver.blobs[thread, cell.namespace, *cell.address] = value
                case "entry":
                    entries = saver.transcript_entries[thread, cell.namespace, id]
                    _set_part(entries, rest[0], 1, value)

    def purge(self) -> None:
        """Do nothing, as this checkpointer has no files."""


def _of_thread(table: dict[tuple[Any, ...], Any], thread: str) -> Iterator[tuple[Any, ...]]:
    return ((*key[1:], value) for key, value in table.copy().items() if key[0] == thread)


def _set_part(rows: dict[Any, Any], key: object, position: int, value: object) -> None:
    row = rows[key]
    rows[key] = *row[:position], value, *row[position + 1 :]


class _Column(Struct):
    """Where an SQL checkpointer keeps one kind of cell. `format` and `channel` are expressions."""

    table: str
    name: str
    address: tuple[str, ...] = ("checkpoint_id",)
    format: str = "type"
    channel: str = "NULL"


_WRITE = "checkpoint_id", "task_id", "idx"
_SQLITE: dict[Kind, _Column] = {
    "checkpoint": _Column("checkpoints", "checkpoint"),
    "metadata": _Column("checkpoints", "metadata", format="'json'"),
    "write": _Column("writes", "value", _WRITE, channel="channel"),
}
_POSTGRES: dict[Kind, _Column] = {
    "checkpoint": _Column("checkpoints", "checkpoint", format="'jsonb'"),
    "metadata": _Column("checkpoints", "metadata", format="'jsonb'"),
    "write": _Column("checkpoint_writes", "blob", _WRITE, channel="channel"),
    "channel": _Column("checkpoint_blobs", "blob", ("channel", "version"), channel="channel"),
}


class _SqlCells:
    def __init__(self, sql: SqlBackend, columns: dict[Kind, _Column]) -> None:
        self._sql, self._columns = sql, columns

    def threads(self) -> list[str]:
        return [id for (id,) in self._sql.query("SELECT DISTINCT thread_id FROM checkpoints")]

    def load(self, thread: str) -> Iterator[Cell]:
        for kind, column in self._columns.items():
            rows = self._sql.query(
                f"SELECT checkpoint_ns, {column.format} AS format, {column.name}, "
                f"{column.channel} AS its_channel, {', '.join(column.address)} "
                f"FROM {column.table} WHERE thread_id = ? AND {column.name} IS NOT NULL",
                thread,
            )
            for namespace, format, value, channel, *address in rows:
                data = json.dumps(value).encode() if format == "jsonb" else bytes(value)
                yield Cell(kind, namespace, tuple(address), format, data, channel)

    def store(self, thread: str, cells: Sequence[Cell]) -> None:
        self._sql.transaction([self._update(thread, cell) for cell in cells])

    def _update(self, thread: str, cell: Cell) -> tuple[str, Sequence[object]]:
        column, is_jsonb = self._columns[cell.kind], cell.format == "jsonb"
        keys = " AND ".join(f"{key} = ?" for key in ("thread_id", "checkpoint_ns", *column.address))
        value = "CAST(? AS jsonb)" if is_jsonb else "?"
        return (
            f"UPDATE {column.table} SET {column.name} = {value} WHERE {keys}",
            (cell.data.decode() if is_jsonb else cell.data, thread, cell.namespace, *cell.address),
        )

    def purge(self) -> None:
        self._sql.purge()


class _ReadOnlyCells:
    """The cells of any other checkpointer, which can be checked but not mended."""

    def __init__(self, saver: BaseCheckpointSaver[Any]) -> None:
        self._saver, self._pack = saver, JsonPlusSerializer().dumps_typed

    def threads(self) -> list[str]:
        everything = call_saver(self._saver, "list", None)
        return list({each.config["configurable"]["thread_id"] for each in everything})

    def load(self, thread: str) -> Iterator[Cell]:
        for saved in call_saver(self._saver, "list", {"configurable": {"thread_id": thread}}):
            namespace = saved.config["configurable"].get("checkpoint_ns", "")
            id = saved.checkpoint["id"]
            yield Cell("checkpoint", namespace, (id,), *self._pack(saved.checkpoint))
            yield Cell("metadata", namespace, (id,), *self._pack(saved.metadata))
            for position, (task, channel, value) in enumerate(saved.pending_writes or ()):
                yield Cell("write", namespace, (id, task, position), *self._pack(value), channel)

    def store(self, thread: str, cells: Sequence[Cell]) -> None:
        raise UsageError(
            f"whowrote cannot change the checkpoints that {type(self._saver).__name__} keeps. "
            "Delete the thread with the checkpointer's delete_thread(), then run this again."
        )

    def purge(self) -> None:
        """Do nothing, as this checkpointer's files are not known."""
