"""Finds a ledger in a PostgreSQL schema, or makes one there."""

from typing import NamedTuple

import psycopg

from whowrote.errors import LedgerError
from whowrote.ledger import schema
from whowrote.ledger.database import Session
from whowrote.ledger.postgres import citus, leases, text_words

_TYPES = {
    "text": 'TEXT COLLATE "C"',
    "blob": "BYTEA",
    "serial": "BIGSERIAL PRIMARY KEY",
    "integer_key": "BIGINT PRIMARY KEY",
    "clustered": "",
}
_TABLES = """
    SELECT relname FROM pg_class WHERE relnamespace = ?::bigint::oid AND relkind IN ('r', 'p')
    AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = pg_class.oid AND deptype = 'e')"""
_MAY_WRITE = """
    SELECT 1 WHERE has_table_privilege('inbox', 'DELETE') AND NOT pg_is_in_recovery()
    AND current_setting('default_transaction_read_only') = 'off'"""
_FIRST_TUNING = (
    # Every row of the inbox is soon deleted: vacuum it by a count of them, and at full speed.
    """ALTER TABLE inbox SET (
        autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 100,
        autovacuum_vacuum_cost_delay = 0, toast.autovacuum_vacuum_scale_factor = 0,
        toast.autovacuum_vacuum_threshold = 100, toast.autovacuum_vacuum_cost_delay = 0)""",
    # It is compressed already.
    "ALTER TABLE inbox ALTER body SET STORAGE EXTERNAL",
    # Trigrams cost more than all the rest of filing, so a row gets its own later, when all is idle.
    "ALTER TABLE texts ADD indexed BOOLEAN NOT NULL DEFAULT false",
    "CREATE INDEX texts_unindexed ON texts (id) WHERE NOT indexed",
)
_SECOND_TUNING = (
    *text_words.SCHEMA,
    *leases.SCHEMA,
    # These are compressed already.
    "ALTER TABLE log ALTER body SET STORAGE EXTERNAL",
    "ALTER TABLE chunks ALTER body SET STORAGE EXTERNAL",
)
_HAS_LZ4 = """
    SELECT 1 FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)"""
_TRIGRAMS_LOCK = 0x77686F77726F7465  # ledgers in other schemas may be installing it too


class SchemaState(NamedTuple):
    """The schema that a URL leads to, and what it holds."""

    schema: str
    id: int
    version: int  # 0 if it is empty
    is_sharded: bool
    may_write: bool


def inspect(session: Session, name: str) -> SchemaState:
    ((encoding, found, id),) = session.run(
        "SELECT current_setting('server_encoding'), current_schema,"
        " (SELECT oid FROM pg_namespace WHERE nspname = current_schema)"
    )
    if encoding != "UTF8":
        raise LedgerError(
            f"The database {name} is in {encoding}, which cannot hold every memory. Make one with "
            "`CREATE DATABASE whowrote ENCODING 'UTF8' TEMPLATE template0`."
        )
    if found is None:
        raise LedgerError(
            f"No schema on the search_path of {name} exists and is open to this role. "
            "Run `CREATE SCHEMA name AUTHORIZATION role`, or grant the role USAGE on it."
        )
    tables = {table for (table,) in session.run(_TABLES, id)}
    if tables and not {"meta", "inbox", "traces"} <= tables:
        raise LedgerError(
            f"The schema {found} of {name} holds other tables, such as {min(tables)}, and no "
            "whowrote ledger. Run `CREATE SCHEMA whowrote AUTHORIZATION role` for this role, and "
            "add the parameter options=-csearch_path%3Dwhowrote to the URL."
        )
    version = schema.version_of(session, name) if tables else 0
    is_sharded = citus.is_present(session, name) and citus.has_sharded(session, id)
    return SchemaState(found, id, version, is_sharded, not version or bool(session.run(_MAY_WRITE)))


def migrate(session: Session, name: str) -> None:
    """Bring the schema up to date, unless another process has.

    Call this in an exclusive transaction.
    """
    place = inspect(session, name)
    if schema.is_current(place.version, name):
        return
    has_citus = citus.is_present(session, name)
    if has_citus:
        citus.prepare(session)
    schema.migrate(session, place.version, _TYPES)
    if not place.version:
        for statement in _FIRST_TUNING:
            session.run(statement)
        if session.run(_HAS_LZ4):
            session.run("ALTER TABLE texts ALTER body SET COMPRESSION lz4")
        if home := _install_trigrams(session):
            session.run(
                f"CREATE INDEX texts_by_trigram ON texts USING gin (body {home}.gin_trgm_ops)"
                " WHERE indexed"
            )
    if place.version < 2:
        for statement in _SECOND_TUNING:
            session.run(statement)
    if place.is_sharded or (has_citus and not place.version):
        citus.distribute(session)


def _install_trigrams(session: Session) -> str | None:
    """Install pg_trgm if it is absent, and return its schema, or None if this role cannot."""
    find = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'pg_trgm'"
    if not session.run(find):
        session.run("SELECT pg_advisory_xact_lock(?)", _TRIGRAMS_LOCK)
        session.run("SAVEPOINT trigrams")
        try:  # not in the ledger's schema, as dropping that would take every other user's indexes
            session.run("CREATE EXTENSION IF NOT EXISTS pg_trgm SCHEMA public")
        except psycopg.DatabaseError:
            session.run("ROLLBACK TO trigrams")
        session.run("RELEASE trigrams")
    return next((home for (home,) in session.run(find)), None)
