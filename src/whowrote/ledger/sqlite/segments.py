"""Keeps writes to the large indexes local, however large the ledger grows.

These tables are keyed by random ids, so in one large tree nearly every new row would change a page
of its own. On SQLite their keys therefore start with a segment. New rows go to the newest segment,
which is small. When the ledger is idle, the full segments are merged into segment 0.

The shared SQL knows nothing of this. `in_segments` adds a condition to each look-up, so that
SQLite seeks in every segment instead of scanning the table. The condition never changes a result.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from whowrote.ledger.database import Row, Session

#: Each segmented table, with the first column of the key that the migrations give it.
TABLES = {
    "turns": "trace",
    "writes": "trace",
    "reads": "record",
    "names": "name",
    "sessions": "session",
}
#: A segment is full at this many rows, which is about 200,000 events.
FULL_ROWS = 150_000
MERGED_AT_ONCE = 10_000

_LISTING = """CREATE TABLE segments (
    segment INTEGER PRIMARY KEY,
    size INTEGER NOT NULL DEFAULT 0, -- how many rows have been added to it
    until INTEGER NOT NULL DEFAULT 0 -- none of its rows in `reads` has a later `until`
)"""
# A write is merged together with its turn, by the cascade.
_WRITES_NEED_TURNS = """CHECK (registered = 1), FOREIGN KEY (segment, trace, turn, registered)
    REFERENCES turns (segment, trace, turn, registered) ON UPDATE CASCADE"""
_LOOK_UP = re.compile(
    "|".join(
        rf"\b(?:FROM {table}|UPDATE {table} SET [^()]+?) (?:WHERE (?=\(?(?:{table}\.)?{first}\b))"
        for table, first in TABLES.items()
    )
)
_JOINED = re.compile(rf"\bJOIN ({'|'.join(TABLES)}) ON ")
_ORDERED = re.compile(rf"\bFROM ({'|'.join(TABLES)}) +(?=ORDER BY)")
_READS_SINCE = re.compile(r"[^?]+ FROM reads WHERE record = \? AND until >?= \?")


def divide_tables(session: Session) -> None:
    """Rebuild the tables that the migrations have made, with all their rows in segment 0."""
    sql = "SELECT sql FROM sqlite_schema WHERE type = 'index' AND tbl_name IN (?*) AND sql NOT NULL"
    indexes = session.run(sql, [*TABLES])
    for table in TABLES:
        session.run(f"ALTER TABLE {table} RENAME TO undivided_{table}")
        session.run(_definition(session, table))
        session.run(f"INSERT INTO {table} SELECT 0, * FROM undivided_{table}")
    for table in reversed(TABLES):
        session.run(f"DROP TABLE undivided_{table}")
    for (index,) in indexes:
        session.run(index)
    session.run(_LISTING)
    session.run("INSERT INTO segments SELECT 0, COUNT(*), MAX(IFNULL(MAX(until), 0), 0) FROM reads")


def _definition(session: Session, table: str) -> str:
    described = 'SELECT pk, name, type, "notnull", dflt_value FROM pragma_table_info(?)'
    columns = session.run(described, f"undivided_{table}")
    parts = [
        f"{name} {kind}{' NOT NULL' * is_required}{f' DEFAULT {default}' if default else ''}"
        for _, name, kind, is_required, default in columns
    ]
    key = ", ".join(name for place, name, *_ in sorted(columns) if place)
    parts = ["segment INTEGER NOT NULL", *parts, f"PRIMARY KEY (segment, {key})"]
    if table == "writes":
        parts.append(_WRITES_NEED_TURNS)
    # With row ids, the many other indexes of `turns` need not repeat its long key.
    return f"CREATE TABLE {table} ({', '.join(parts)}){' WITHOUT ROWID' * (table != 'turns')}"


@lru_cache(maxsize=512)
def is_segmented(sql: str) -> bool:
    return bool(_LOOK_UP.search(sql) or _JOINED.search(sql) or _ORDERED.search(sql))


@lru_cache(maxsize=512)
def in_segments(sql: str, segments: tuple[int, ...]) -> str:
    condition = f"segment IN ({', '.join(map(str, segments))})"
    sql = _JOINED.sub(rf"\g<0>\1.{condition} AND ", sql)
    return _ORDERED.sub(rf"\g<0>WHERE {condition} ", _LOOK_UP.sub(rf"\g<0>{condition} AND ", sql))


def listed(session: Session) -> tuple[int, ...]:
    """Return every segment. The last is the one that takes new rows."""
    return tuple([segment for (segment,) in session.run("SELECT segment FROM segments ORDER BY 1")])


def is_about_reads_since(sql: str) -> bool:
    """Say whether a statement reads only rows of `reads`, from its second parameter's time on."""
    return bool(_READS_SINCE.match(sql)) and sql.count("FROM") == 1


def with_reads_since(session: Session, time: int) -> tuple[int, ...]:
    rows = session.run("SELECT segment FROM segments WHERE until >= ? ORDER BY 1", time)
    return tuple([segment for (segment,) in rows])


def count_in(session: Session, segment: int, table: str, columns: str, rows: Sequence[Row]) -> None:
    """Add rows to a segment's totals. Call this for all the rows that are added to it."""
    until = 0
    if table == "reads":
        at = columns.split(", ").index("until")
        until = max([row[at] for row in rows])
    sql = "UPDATE segments SET size = size + ?, until = MAX(until, ?) WHERE segment = ?"
    session.run(sql, len(rows), until, segment)


def start_another_if_full(session: Session) -> None:
    """Start a new segment if the last is full.

    Call this only between traces, as a write must be in its turn's segment.
    """
    session.run(
        "INSERT INTO segments (segment) SELECT segment + 1 FROM segments"
        " WHERE size >= ? AND segment = (SELECT MAX(segment) FROM segments)",
        FULL_ROWS,
    )


def has_unmerged(session: Session) -> bool:
    return len(listed(session)) > 2


def merge_some(session: Session) -> None:
    """Merge the lowest keys of all the full segments into segment 0, so that few pages change."""
    full = f"segment IN ({', '.join(map(str, listed(session)[1:-1]))})"
    latest = f"SELECT IFNULL(MAX(until), 0) FROM segments WHERE {full}"
    session.run(f"UPDATE segments SET until = MAX(until, ({latest})) WHERE segment = 0")
    for table, first in TABLES.items():
        lowest = f"SELECT {first} FROM {table} WHERE {full} ORDER BY 1 LIMIT {MERGED_AT_ONCE}"
        if (last := session.run(f"SELECT MAX({first}) FROM ({lowest})")[0][0]) is not None:
            moved = f"{full} AND {first} <= ?"
            session.run(f"UPDATE OR IGNORE {table} SET segment = 0 WHERE {moved}", last)
            session.run(f"DELETE FROM {table} WHERE {moved}", last)  # segment 0 had these already
            return
    session.run(f"DELETE FROM segments WHERE {full}")
