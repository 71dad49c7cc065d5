"""Applies the numbered migrations that a ledger has not had yet."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from whowrote.errors import LedgerError
from whowrote.ledger.database import Session, read_meta, write_meta

MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
VERSION = len(MIGRATIONS)
#: In `meta` while evidence from format 1 is being moved to the log: the last trace that has been.
UPGRADED_UNTIL = "upgraded_until"
#: In `meta` until a copy has been compared with its source.
COPYING = "copying"


def version_of(session: Session, name: str) -> int:
    """Call it once the ledger's tables are known to be there."""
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
    """Call it in an exclusive transaction, with the version that was read in it."""
    for migration in MIGRATIONS[version:]:
        for statement in _statements(migration.read_text()):
            session.run(statement.format_map(types))
    write_meta(session, "format", VERSION)
    if version == 1:
        write_meta(session, UPGRADED_UNTIL, "")


def _statements(script: str) -> Iterator[str]:
    return filter(None, map(str.strip, re.sub("--.*", "", script).split(";")))
