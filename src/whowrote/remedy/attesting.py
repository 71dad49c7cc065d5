"""Signs a checkpoint of the ledger's log, and later checks that the log only grew from it."""

import os
import tempfile
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal

from msgspec import Struct

from whowrote import runtime
from whowrote.disks import sync_to_disk
from whowrote.errors import UsageError
from whowrote.evidence.ids import mint
from whowrote.ledger.indexes import unjudged
from whowrote.ledger.log.entries import Removal, tree_of
from whowrote.ledger.log.notes import PublicKey, SignedCheckpoint, SigningKey
from whowrote.ledger.upkeep.reindexing import rebuild_indexes
from whowrote.ledger.upkeep.verifying import LogCheck
from whowrote.queries.api import Ledger
from whowrote.queries.results import moment
from whowrote.remedy.live.steps import Progress, unseen
from whowrote.settings import Settings, create_home

KEY_FILE = "signing.key"


class Attestation(Struct, kw_only=True):
    note: str  # the signed checkpoint. Keep it where nobody who can change the ledger can change it
    entries: int
    public_key: str
    set_aside: int  # traces whose newest evidence is not in the log yet, and so is not covered


class Rewrite(Struct, kw_only=True):
    """An erasure or a pruning, as the log records it."""

    entry: int
    cause: Literal["erase", "prune"]
    time: datetime
    operator: str | None  # None if the ledger scrubbed late evidence for an earlier erasure
    traces: int
    trace_ids: list[str]  # of an erasure
    blocks: list[int]


class Verification(Struct, kw_only=True):
    verified: bool
    entries: int
    attested: int | None  # how many of them the attestation covers, if one was given
    signed_by: str | None  # None if no key was there to check the attestation's signature with
    problems: list[str]
    rewrites: list[Rewrite]  # since the attestation, or all of them


def new_signing_key() -> SigningKey:
    return SigningKey(f"whowrote/{mint()}", os.urandom(32))


def attest() -> Attestation:
    """Sign a checkpoint of all the evidence that has been acknowledged."""
    with runtime.open() as ledger:
        return attest_ledger(ledger)


def attest_ledger(ledger: Ledger) -> Attestation:
    is_shared, settings = ledger.database.is_shared, ledger.settings
    if is_shared and not settings.signing_key:
        raise UsageError(
            "A shared ledger needs one key on every machine that attests it. Make one with "
            "`whowrote attest --new-key`, and set WHOWROTE_SIGNING_KEY to it."
        )
    key = _own_key(settings) or _make_key(settings)
    with ledger.snapshot() as snapshot:
        tree, aside = tree_of(snapshot.session), unjudged.since(snapshot.session, 0)
    note = key.sign(tree.size, tree.root)
    return Attestation(
        note=note, entries=tree.size, public_key=str(key.public), set_aside=len(aside)
    )


def verify(
    attestation: str | None = None, *, key: str | None = None, progress: Progress = unseen
) -> Verification:
    """Check the whole log and, given the text of an attestation, that the log extends it.

    `key` is the public key that should have signed it. By default it is this ledger's own.
    """
    signed = None if attestation is None else SignedCheckpoint.parse(attestation)
    if key is not None and signed is None:
        raise UsageError("A public key checks an attestation's signature. Give the attestation.")
    public = None if key is None else PublicKey.parse(key)
    with runtime.open() as ledger:
        if signed and public is None and (own := _own_key(ledger.settings)):
            public = own.public
        # Do not judge waiting evidence first, so that a suspect ledger is left as it was found.
        with ledger.database.read() as session:
            check = LogCheck(session, signed.size if signed else 0)
            check.run(lambda done: progress("Checking the log", done, None))
    problems = [*(_mismatches(signed, public, check) if signed else []), *check.problems]
    return Verification(
        verified=not problems,
        entries=check.tree.size,
        attested=signed.size if signed else None,
        signed_by=str(public) if signed and public and signed.is_signed_by(public) else None,
        problems=problems,
        rewrites=[_rewrite(*each) for each in check.removals],
    )


def reindex(*, progress: Progress = unseen) -> int:
    """Build the ledger's indexes again from its log. Return how many traces that was."""
    with runtime.open() as ledger, ledger.database.write() as session:
        return rebuild_indexes(
            session, ledger.settings, lambda done: progress("Indexing traces", done, None)
        )


def _mismatches(signed: SignedCheckpoint, key: PublicKey | None, check: LogCheck) -> list[str]:
    problems = []
    if key is not None and not signed.is_signed_by(key):
        problems.append(
            f"The attestation has been changed, or was not signed with the key {key}. If another "
            "key signed it, give that public key."
        )
    if check.root is None:
        problems.append(
            f"The log has {check.tree.size:,} of the {signed.size:,} entries that were attested. "
            "It has been rolled back or cut short, or this is another ledger."
        )
    elif check.root != signed.root:
        problems.append(
            f"The log's first {signed.size:,} entries are not those that were attested. Some have "
            "been changed, removed or reordered, or this is another ledger."
        )
    return problems


def _rewrite(entry: int, removal: Removal) -> Rewrite:
    return Rewrite(
        entry=entry,
        cause=removal.cause,
        time=moment(removal.time),
        operator=removal.operator,
        traces=removal.traces,
        trace_ids=removal.erased,
        blocks=sorted([*removal.parts, *removal.blocks]),
    )


def _own_key(settings: Settings) -> SigningKey | None:
    if settings.signing_key:
        return SigningKey.parse(settings.signing_key, "WHOWROTE_SIGNING_KEY")
    path = Path(settings.home, KEY_FILE)
    with suppress(FileNotFoundError):
        return SigningKey.parse(path.read_text(errors="replace"), str(path))
    return None


def _make_key(settings: Settings) -> SigningKey:
    """Create the signing key's file atomically. If two processes race, the first key is kept."""
    create_home(settings)
    path = Path(settings.home, KEY_FILE)
    with tempfile.NamedTemporaryFile("w", dir=settings.home) as draft:  # only its owner can read it
        print(new_signing_key().secret(), file=draft, flush=True)
        sync_to_disk(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)
    return SigningKey.parse(path.read_text(), str(path))
