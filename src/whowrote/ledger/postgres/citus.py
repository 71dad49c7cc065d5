"""Shards a ledger over Citus's workers, and gives reads one snapshot across them."""

from collections.abc import Sequence

from whowrote.errors import LedgerError
from whowrote.ledger.database import Row, Session

#: Any other table stays whole on the coordinator.
SHARDED_BY = {
    "traces": "trace",
    "turns": "trace",
    "writes": "trace",
    "findings": "trace",
    "revisions": "record",
    "reads": "record",
    "older_reads": "record",
    "names": "name",
    "texts": "id",
    "text_words": "id",
    "log": "position",
    "sessions": "session",
    "chunks": "record",
}
#: Each statement over many keys visits every shard, so Citus's default of 32 suits only a large
#: cluster. `citus.shard_count` overrides this, where it is set.
SHARDS_PER_WORKER = 2

#: Citus would let only one transaction at a time write to several shards. Judges never write the
#: same rows at once, so they need no such lock.
NO_SHARD_LOCKS = "; SET LOCAL citus.all_modifications_commutative = on"
_SET_SHARD_COUNT = """
    SELECT set_config(name, (? * GREATEST(workers, 1))::text, true) FROM pg_settings, (
        SELECT COUNT(*) AS workers FROM pg_dist_node WHERE shouldhaveshards AND noderole = 'primary'
    ) nodes WHERE name = 'citus.shard_count' AND source = 'default'"""
# For each worker, a key that leads to it. Shards move, so it is asked afresh each time.
_KEYS = """
    SELECT MIN(key) FROM pg_dist_placement JOIN (
        SELECT key::text, get_shard_id_for_distribution_column('names', key::text) AS shardid
        FROM generate_series(1, ?::int) key
    ) keys USING (shardid) GROUP BY groupid"""
_WORKERS = """
    SELECT COUNT(DISTINCT groupid) FROM pg_dist_placement JOIN pg_dist_shard USING (shardid)
    WHERE logicalrelid = 'names'::regclass"""


def is_present(session: Session, name: str) -> bool:
    if not session.run("SELECT 1 FROM pg_extension WHERE extname = 'citus'"):
        return False
    if session.run("SELECT 1 FROM pg_dist_local_group WHERE groupid <> 0"):
        raise LedgerError(f"{name} is a Citus worker. Give the coordinator's URL.")
    return True


def has_sharded(session: Session, schema: int) -> bool:
    sql = """SELECT 1 FROM pg_dist_partition JOIN pg_class ON oid = logicalrelid
        WHERE relnamespace = ?::bigint::oid AND partmethod = 'h' LIMIT 1"""
    return bool(session.run(sql, schema))


def prepare(session: Session) -> None:
    """Make this transaction use one connection to each worker.

    A worker shows uncommitted changes only on the connection that made them.
    """
    session.run("SET LOCAL citus.multi_shard_modify_mode = sequential")


def distribute(session: Session) -> None:
    """Shard the tables that are not sharded yet. After an upgrade, those are the new ones."""
    finish_commits(session)  # a role that may not do this is told now, not at its first chunk
    session.run(_SET_SHARD_COUNT, SHARDS_PER_WORKER)
    for table, column in SHARDED_BY.items():
        if not session.run(
            "SELECT 1 FROM pg_dist_partition WHERE logicalrelid = ?::regclass", table
        ):
            session.run("SELECT create_distributed_table(?, ?)", table, column)


def is_text_key(table: str, column: str, value: object) -> bool:
    return SHARDED_BY.get(table) == column and isinstance(value, str)


def reads_shards(sql: str) -> bool:
    """Say whether a statement names a sharded table.

    Missing one cannot cause a wrong result: Citus then refuses the statement, or runs it slowly.
    """
    return not SHARDED_BY.keys().isdisjoint(sql.split())


def table_looked_up(sql: str, parameters: Sequence[Row]) -> str | None:
    """Return the sharded table that a query looks up by its first parameter alone, if any."""
    before = sql.split("?")[:-1]
    for table, column in SHARDED_BY.items():
        lookup = f"FROM {table} WHERE {column} = "
        keys = [at for at, text in enumerate(before) if text.endswith(lookup)]
        if keys[:1] == [0] and len(keys) == sql.count("FROM ") and " OR " not in sql:
            is_one_key = all(row[at] == row[0] for row in parameters for at in keys)
            return table if is_one_key and is_text_key(table, column, parameters[0][0]) else None
    return None


def by_shard(session: Session, table: str, rows: Sequence[Row]) -> list[list[Row]]:
    """Group rows by the shard that their first value leads to."""
    places = session.run(
        "SELECT array_agg(place) FROM unnest(?::text[]) WITH ORDINALITY given(key, place)"
        " GROUP BY get_shard_id_for_distribution_column(?, key)",
        [row[0] for row in rows],
        table,
    )
    return [[rows[place - 1] for place in own] for (own,) in places]


def has_keys(table: str) -> str:
    """Return an SQL condition that limits a table to a list of keys, all from one shard.

    Citus refuses most joins with a list of values. But it sends any statement whole to a worker if
    it can tell that the statement needs only one shard. The collation stops the worker from
    searching its index by this list, so that it searches by the statement's own conditions.
    """
    return f'{table}.{SHARDED_BY[table]} = ANY(%b::text[] COLLATE "POSIX")'


def pin_snapshots(session: Session, lock: str) -> tuple[str, str]:
    """Return the SQL to run before and after a read's BEGIN, so that all Citus workers agree.

    Each worker takes its snapshot at its first query, and commits independently of the others. So
    the SQL takes a lock that holds off commits, and queries every worker over the one connection
    that the read will go on using. The first string also commits the current transaction.
    """
    ((workers,),) = session.run(_WORKERS)
    tries = 16 * workers
    while len(keys := session.run(_KEYS, tries)) < workers and tries < 1 << 20:
        tries *= 4
    listed = ", ".join(f"'{key}'" for (key,) in keys)
    return (
        f"SELECT pg_advisory_lock_shared({lock}); COMMIT",
        "SET LOCAL citus.max_adaptive_executor_pool_size = 1;"
        f" SELECT 1 FROM names WHERE name IN ({listed}); SELECT pg_advisory_unlock_shared({lock})",
    )


def commit(lock: str) -> str:
    return f"SELECT pg_advisory_xact_lock({lock}); COMMIT"


def finish_commits(session: Session) -> None:
    """Finish the commits that a crash cut short, which Citus may otherwise leave for a minute."""
    session.run("SELECT recover_prepared_transactions()")
