"""Shards a ledger over Citus's workers, and gives reads one snapshot across them."""

from whowrote.errors import LedgerError
from whowrote.ledger.database import Session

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
}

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
    """Workers see what this transaction has made only over the connection that made it."""
    session.run("SET LOCAL citus.multi_shard_modify_mode = sequential")


def distribute(session: Session) -> None:
    finish_commits(session)  # a role that may not do so is told now, and not at its first chunk
    for table, column in SHARDED_BY.items():
        session.run("SELECT create_distributed_table(?, ?)", table, column)


def pin_snapshots(session: Session, lock: str) -> tuple[str, str]:
    """Return the SQL to put before and after a read's BEGIN. The first part ends this transaction.

    Each worker takes its snapshot when it is first asked something, and commits by itself. So a
    read asks them all at once, over the one connection that it will go on using, while no commit
    is under way.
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
    """A crash in mid-commit leaves a worker's part prepared and unseen, for up to a minute."""
    session.run("SELECT recover_prepared_transactions()")
