"""The two tables of mem0's history database, as transcripts."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from whowrote.integrations.common.purging import purge_sqlite
from whowrote.integrations.common.steps import run
from whowrote.integrations.mem0.buffer import transcript_of
from whowrote.sdk.transcripts import Message, Role

BUFFER, HISTORY = "the buffer of recent messages", "the history database"
_ROLES: dict[str, Role] = {"user": "user", "tool": "tool"}


class _DatabaseTranscripts:
    table: str
    session_column: str

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    @contextmanager
    def _transaction(self) -> Iterator[Any]:
        database = self._owner.db  # `reset` replaces it
        with database._lock, database.connection as connection:
            yield connection

    def _rows(self, columns: str, session: str) -> list[Any]:
        query = f"SELECT {columns} FROM {self.table} WHERE {self.session_column} = ? ORDER BY rowid"
        with self._transaction() as connection:
            return list(connection.execute(query, (session,)))

    def sessions(self) -> list[str]:
        with self._transaction() as connection:
            rows = connection.execute(f"SELECT DISTINCT {self.session_column} FROM {self.table}")
            return [session for (session,) in rows]

    def delete(self, session: str) -> None:
        statement = f"DELETE FROM {self.table} WHERE {self.session_column} = ?"
        with self._transaction() as connection:
            connection.execute(statement, (session,))


class BufferTranscripts(_DatabaseTranscripts):
    """The latest messages of each scope, which the next `add` shows to the model."""

    table, session_column = "messages", "session_scope"

    def __init__(self, owner: Any, store: str) -> None:
        super().__init__(owner)
        self.name = transcript_of(store)
        self.copy = f"{store}: {BUFFER}"

    def messages(self, session: str) -> list[Message]:
        return [
            Message(id, _ROLES.get(role, "assistant"), content, datetime.fromisoformat(time))
            for id, role, content, time in self._rows("id, role, content, created_at", session)
            if content
        ]

    def replace(self, session: str, contents: Mapping[str, Any]) -> None:
        with self._transaction() as connection:
            rows = [(content, id) for id, content in contents.items()]
            connection.executemany("UPDATE messages SET content = ? WHERE id = ?", rows)


class HistoryTranscripts(_DatabaseTranscripts):
    """The texts that each memory has had, which `history` returns even after a deletion."""

    table, session_column = "history", "memory_id"
    _COLUMNS = "old_memory", "new_memory"

    def __init__(self, owner: Any, store: str) -> None:
        super().__init__(owner)
        self.name, self.history_of = f"{store} history", store
        self.copy = f"{store}: {HISTORY}"

    def messages(self, session: str) -> list[Message]:
        return [
            Message(f"{id} {column}", "state", text)
            for id, *texts in self._rows(f"id, {', '.join(self._COLUMNS)}", session)
            for column, text in zip(self._COLUMNS, texts, strict=True)
            if text
        ]

    def replace(self, session: str, contents: Mapping[str, Any]) -> None:
        with self._transaction() as connection:
            for column in self._COLUMNS:
                places = ((key.rpartition(" "), text) for key, text in contents.items())
                rows = [(text, id) for (id, _, name), text in places if name == column]
                connection.executemany(f"UPDATE history SET {column} = ? WHERE id = ?", rows)

    def purge(self) -> None:
        """Wipe deleted rows from the database file, which holds the buffer too."""
        with self._transaction() as connection:
            run(purge_sqlite(connection.cursor()))
