"""Applies the numbered migrations that a ledger has not had yet."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from whowrote.errors import LedgerError
from whowrote.ledger.database import Session, read_meta, write_meta

MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
VERSION = len(MIGRATIONS)
#: A key of `meta` during an upgrade from format 1. Its value is the last trace moved to the log.
UPGRADED_UNTIL = "upgraded_until"
#: A key of `meta` that is set until a copy has been compared with its source.
COPYING = "copying"


def version_of(session: Session, name: str) -> int:
    """Return the ledger's format. Call this once its tables are known to exist."""
    if (version := read_meta(session, "format")) is None:
        raise LedgerError(
            f"The ledger {name} is from before format 1. Export it with the whowrote that wrote "
            "it, and move it aside to start a new one."
        )
    return int(version)


def is_current(version: int, name: str) -> bool:
    if version > VERSION:
        raise LedgerError(
            f"The ledger {name} has format {version}, from a newer whowrote; this one reads up to "
            f"{VERSION}. Upgrade whowrote."
        )
    return version == VERSION


def migrate(session: Session, version: int, types: Mapping[str, str]) -> None:
    """Apply the migrations after `version`. Call this in the exclusive transaction that read it."""
    for migration in MIGRATIONS[version:]:
        for statement in _statements(migration.read_text()):
            session.run(statement.format_map(types))
    write_meta(session, "format", VERSION)
    if version == 1:
        write_meta(session, UPGRADED_UNTIL, "")


def _statements(script: str) -> Iterator[str]:
    return filter(None, map(str.strip, re.sub("--.*", "", script).split(";")))
