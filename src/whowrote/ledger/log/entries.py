"""The log's entries. Each is a leaf of the Merkle tree, and its digest never changes."""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from whowrote.ledger.database import Session
from whowrote.ledger.log.tree import MerkleTree

EntryKind = Literal["block", "note"]
ActName = Literal["include", "dismiss", "suspend", "reinstate"]
_BODIES_AT_ONCE = 32
_LEAVES_AT_ONCE = 10_000


class LogEntry(NamedTuple):
    position: int  # counted from 0
    kind: EntryKind
    digest: bytes
    body: bytes


class Removal(Struct, tag="removal"):
    """Says which evidence an erasure or a pruning took out of earlier blocks."""

    cause: Literal["erase", "prune"]
    time: int
    operator: str | None  # None if evidence came late for an earlier erasure, and was scrubbed
    traces: int
    erased: list[str]  # the ids of the traces. Pruning keeps none, so that it bounds the ledger
    parts: dict[int, list[int]]  # for each block that still holds something, the parts that went
    blocks: list[int]  # those that now hold nothing


class Acknowledgement(Struct, tag="ack"):
    """An operator accepted a finding or a gap."""

    finding: str
    time: int
    reason: str
    operator: str | None


class Act(Struct, tag="act"):
    """An operator decided on some suspects of a revision, or suspended or reinstated it."""

    action: ActName
    about: str  # that revision
    subjects: list[str]  # the suspects, or all the revisions that the suspension covers
    time: int
    operator: str
    reason: str


#: What the ledger itself writes in the log, beside the blocks of evidence.
Note = Removal | Acknowledgement | Act
decode_note = msgspec.msgpack.Decoder(Note).decode


def leaf_of(kind: str, digest: bytes) -> bytes:
    return f"{kind}\n".encode() + digest


def next_position(session: Session) -> int:
    return int(session.run("SELECT COALESCE(MAX(position), -1) + 1 FROM log")[0][0])


def add_entries(session: Session, entries: Iterable[LogEntry]) -> None:
    """Append entries, numbered from `next_position`. Call this in an exclusive transaction."""
    session.insert("log", "position, kind, digest, body", entries)


def add_notes(session: Session, notes: Iterable[Note]) -> None:
    bodies = enumerate(map(msgspec.msgpack.encode, notes), next_position(session))
    add_entries(session, [LogEntry(at, "note", sha256(body).digest(), body) for at, body in bodies])


def replace_body(session: Session, position: int, body: bytes) -> None:
    session.run("UPDATE log SET body = ? WHERE position = ?", body, position)


def bodies_at(session: Session, positions: Sequence[int]) -> Iterator[tuple[int, bytes]]:
    for at in range(0, len(positions), _BODIES_AT_ONCE):
        some = [*positions[at : at + _BODIES_AT_ONCE]]
        if len(some) == 1:  # most queries want one, and this is quicker than a list
            yield from session.run("SELECT position, body FROM log WHERE position = ?", *some)
        else:
            yield from session.run("SELECT position, body FROM log WHERE position IN (?*)", some)


def all_entries(session: Session) -> Iterator[LogEntry]:
    sql = "SELECT position, kind, digest, body FROM log WHERE position > ? ORDER BY 1 LIMIT ?"
    after = -(1 << 63)  # so that `verify` sees a row that was put before the first
    while rows := session.run(sql, after, _BODIES_AT_ONCE):
        yield from map(LogEntry._make, rows)
        after = rows[-1][0]


def tree_of(session: Session) -> MerkleTree:
    """Compute the tree from the entries' digests. No body is read, so none is checked."""
    sql = "SELECT position, kind, digest FROM log WHERE position > ? ORDER BY 1 LIMIT ?"
    tree, after = MerkleTree(), -1
    while rows := session.run(sql, after, _LEAVES_AT_ONCE):
        for _, kind, digest in rows:
            tree.add(leaf_of(kind, digest))
        after = rows[-1][0]
    return tree
