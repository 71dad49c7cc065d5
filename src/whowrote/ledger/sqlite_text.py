"""Text search on SQLite: long bodies are compressed, and a trigram index narrows the scan."""

from whowrote.ledger.blobs import Blob
from whowrote.ledger.database import Row, Session, read_meta, write_meta

SCHEMA = (
    # Without positions or content it only narrows the search, at a fraction of the size.
    """CREATE VIRTUAL TABLE trigrams USING fts5(
        body, content='', detail=none, columnsize=0, tokenize='trigram case_sensitive 1')""",
    "CREATE INDEX texts_by_time ON texts (began)",
)
# The text of a row of `texts`. Each connection has `unpack` as a function.
_BODY = "iif(typeof(texts.body) = 'blob', unpack(texts.body), texts.body)"
STEP = 500
FEW_LATECOMERS = 5000

_PACKED = Blob(str)
_SHORT = 1024  # up to here, compressing would cost each search more than it saved on disk
_HOLDS = f"instr({_BODY}, ?)"
_SELECT = "SELECT began, trace, id FROM"
_ALL = -1


def pack(body: str) -> str | bytes:
    return body if len(body) <= _SHORT else _PACKED.dump(body)


def unpack(body: str | bytes) -> str:
    return body if isinstance(body, str) else _PACKED.load(body)


def indexed_until(session: Session) -> int:
    return int(read_meta(session, "indexed_text") or 0)


def find(session: Session, needle: str, limit: int) -> list[Row]:
    """Rows arrive roughly in order of time, so the oldest are the first but for latecomers."""
    rows = _first_to_arrive(session, needle, 2 * limit)
    if len(rows) == 2 * limit:
        sql = "SELECT id FROM texts INDEXED BY texts_by_time WHERE began <= ? AND id > ? LIMIT ?"
        until, last = sorted(rows)[limit - 1][0], rows[-1][2]
        late = [id for (id,) in session.run(sql, until, last, FEW_LATECOMERS + 1)]
        if len(late) > FEW_LATECOMERS:
            rows = _first_to_arrive(session, needle, _ALL)
        else:
            rows += session.run(f"{_SELECT} texts WHERE id IN (?*) AND {_HOLDS}", late, needle)
    return [row[:2] for row in sorted(rows)[:limit]]


def _first_to_arrive(session: Session, needle: str, limit: int) -> list[Row]:
    scan = f"{_SELECT} texts WHERE id > ? AND {_HOLDS} ORDER BY id LIMIT ?"
    trigrams = sorted({needle[at : at + 3] for at in range(min(len(needle) - 2, 64))})
    if not trigrams:
        return session.run(scan, 0, needle, limit)
    rows = session.run(
        f"{_SELECT} trigrams CROSS JOIN texts ON id = trigrams.rowid"
        f" WHERE trigrams MATCH ? AND {_HOLDS} ORDER BY trigrams.rowid LIMIT ?",
        " ".join('"' + trigram.replace('"', '""') + '"' for trigram in trigrams),
        needle,
        limit,
    )
    left = _ALL if limit == _ALL else limit - len(rows)
    return rows + session.run(scan, indexed_until(session), needle, left)


def forget(session: Session, ids: list[int]) -> None:
    session.run(
        "INSERT INTO trigrams (trigrams, rowid, body)"
        f" SELECT 'delete', id, {_BODY} FROM texts WHERE id IN (?*) AND id <= ?",
        ids,
        indexed_until(session),
    )
    session.run("DELETE FROM texts WHERE id IN (?*)", ids)


def unindexed(session: Session, limit: int) -> list[int]:
    sql = "SELECT id FROM texts WHERE id > ? ORDER BY id LIMIT ?"
    return [id for (id,) in session.run(sql, indexed_until(session), limit)]


def index(session: Session) -> bool:
    """Index the next few rows. Return whether there may be more."""
    if ids := unindexed(session, STEP):
        select = f"SELECT id, {_BODY} FROM texts WHERE id BETWEEN ? AND ? ORDER BY id"
        session.run(f"INSERT INTO trigrams (rowid, body) {select}", ids[0], ids[-1])
        write_meta(session, "indexed_text", ids[-1])
    return len(ids) == STEP
