"""Removes deleted text from a framework's SQLite file, where it stays in free pages and the log."""

from typing import Any

from whowrote.errors import WhowroteError
from whowrote.integrations.common.steps import Steps


def purge_sqlite(cursor: Any) -> Steps[None]:
    yield cursor.execute("VACUUM")
    yield cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    [(is_busy, _, _)] = yield cursor.fetchall()
    if is_busy:
        raise WhowroteError(
            "Another connection is reading the SQLite database, so its log could not be emptied."
        )
