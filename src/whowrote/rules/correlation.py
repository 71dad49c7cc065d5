"""Joins a read to the revision that it saw, or says why it cannot be.

| Evidence                                                       | Result                     |
|----------------------------------------------------------------|----------------------------|
| A token captured late, or naming a revision after the read     | quarantined: late capture  |
| A numeric token above the latest known, with no write in doubt | unverified, then diverged  |
| The digest matches the candidates of one write                 | verified                   |
| It matches candidates of several writes                        | unverified                 |
| It matches no candidate, and one replaced revision             | verified, as a stale read  |
| Its revision's whole namespace or store had been deleted       | verified, as a stale read  |
| It matches nothing                                             | unverified: older, bypass  |
| A token alone, and no write from the read's start to export    | verified                   |
| A token alone, and some write in that time                     | unverified                 |
| An unknown token, a partial value, another key, nothing        | unverified                 |
"""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from whowrote.evidence.content import key_of
from whowrote.evidence.ids import column
from whowrote.rules.facts import ReadFact
from whowrote.rules.history import DELETED, History, StoredRevision, number
from whowrote.rules.order import NEVER, Interval, precedes

Result = Literal["verified", "unverified", "quarantined"]
Reason = Literal[
    "digest",
    "token",
    "stale-read",
    "late-capture",
    "diverged",
    "several-writes",
    "older-than-install",
    "bypass",
    "deleted-record",
    "overlapping-write",
    "unknown-token",
    "incomparable",
    "no-value",
    "no-record-id",
    "found-nothing",
]

EXPLANATIONS: dict[Reason, str] = {
    "digest": "its value matches exactly one write",
    "token": "its version names one write, and no other ran before it was exported",
    "stale-read": "its value had already been replaced",
    "late-capture": "its version was resolved after the read",
    "diverged": "its version is above any that was recorded",
    "several-writes": "more than one write could have left its value",
    "older-than-install": "its value is older than the install",
    "bypass": "no recorded write left its value",
    "deleted-record": "the store returned the key of a record that had been deleted",
    "overlapping-write": "it has only a version, and a write ran before it was exported",
    "unknown-token": "no recorded write has its version",
    "incomparable": "a candidate's value is unknown, or digested under another key",
    "no-value": "neither its whole value nor a version was recorded",
    "found-nothing": "it found nothing",
    "no-record-id": "the store did not say which records it returned",
}
#: The reasons that leave a read's value with no recorded write to explain it.
UNRECORDED = ("older-than-install", "bypass", "incomparable")


class Correlation(Struct, gc=False):
    reason: Reason
    candidates: Sequence[
        StoredRevision
    ] = ()  # if verified: the one credited, then its other attempts
    #: For a numeric token: a later write can change the answer by having a version this high.
    awaits_number: int | None = None


def is_verified(reason: Reason) -> bool:
    return reason in ("digest", "token", "stale-read")


def result_of(reason: Reason, *, overdue: bool) -> Result:
    if is_verified(reason):
        return "verified"
    if reason == "late-capture" or (reason == "diverged" and overdue):
        return "quarantined"
    return "unverified"


def correlate(read: ReadFact, history: History) -> Correlation | None:
    """Match a read to the revisions that it may have seen.

    Return None if `history` is only a window, and the whole history is needed.

    For a namespace-wide version, the history is that of the whole namespace.
    """
    seen, digest = read.seen, read.digest
    token = column(seen.version) if seen.since is None else None
    if token is not None:
        if not history.is_whole:
            return None
        if digest and seen.key is not None:
            result = _by_both(read, digest, token, history)
        else:
            result = _token_objection(read, token, history) or _by_token(read, token, history)
        if result is not None:
            result.awaits_number = _awaited_number(token, history)
        return result
    if seen.key is None:
        return Correlation("no-record-id")
    if not digest or (seen.since is not None and seen.version is None):
        return Correlation("no-value", history.candidates(read))
    return _by_digest(read, digest, history)


def after_clearings(
    read: ReadFact, result: Correlation, clearings: Sequence[StoredRevision], skew: int
) -> Correlation:
    """Make a verified read stale if its whole namespace or store was deleted since the write."""
    if result.reason in ("digest", "token") and read.seen.key is not None:
        for clearing in (each for each in clearings if precedes(each, read, skew)):
            if all(precedes(revision, clearing, skew) for revision in result.candidates):
                return Correlation("stale-read", result.candidates, result.awaits_number)
    return result


def _awaited_number(token: str, history: History) -> int | None:
    """Return the version number that a later write must reach to change this read's result.

    That is 0 if the record has no numbered version yet, and None if no later write can change it.
    """
    claimed, latest = number(token), history.latest_number
    if claimed is None or (latest is not None and latest >= claimed):
        return None
    return 0 if latest is None else claimed


def _until_export(read: ReadFact) -> Interval:
    return Interval(read.host, read.began, read.exported, read.after)


def _by_both(read: ReadFact, digest: str, token: str, history: History) -> Correlation | None:
    result = _by_digest(read, digest, history)
    if result and is_verified(result.reason) and result.candidates[0].version != token:
        # Ignore writes after the read's export. Otherwise every new write would cause all verified
        # reads to be judged again.
        history = History(history.candidates(_until_export(read)), history.skew)
    return _token_objection(read, token, history) or result


def _token_objection(read: ReadFact, token: str, history: History) -> Correlation | None:
    named = history.by_version.get(token)
    if read.captured_at is not None and read.captured_at > read.began:
        return Correlation("late-capture", history.candidates(read))
    if named and all(precedes(read, revision, history.skew) for revision in named):
        return Correlation("late-capture", history.candidates(read))
    claimed, latest = number(token), history.latest_number
    if not named and claimed is not None and latest is not None and claimed > latest:
        candidates = history.candidates(read)
        # A record's own history cannot say how far its namespace's version has come.
        is_comparable = read.seen.key is None or not any(r.wide for r in candidates)
        if is_comparable and not any(r.ended == NEVER and r.version is None for r in candidates):
            return Correlation("diverged", candidates)
    return None


def _by_digest(read: ReadFact, digest: str, history: History) -> Correlation | None:
    candidates = history.candidates(read)
    matching = _holding(read, digest, candidates)
    is_doubtful = len(matching) < len(candidates) and any(
        is_incomparable(revision.digest, digest) for revision in candidates
    )
    replaced = []
    if not matching and not history.predates_install(read):
        if not history.is_whole:
            return None
        holding = _holding(read, digest, _alike(read, history))
        replaced = [revision for revision in holding if not precedes(read, revision, history.skew)]
    if is_doubtful:
        return Correlation("incomparable", [*candidates, *replaced])
    if matching:
        if not (attempts := _of_one_write(matching)):
            return Correlation("several-writes", matching)
        if _has_another_token(read, attempts[0]):
            return Correlation("unknown-token", candidates)
        return Correlation("digest", attempts)
    if history.predates_install(read):
        return Correlation("older-than-install", candidates)
    if read.seen.hollow and all(revision.digest == DELETED for revision in candidates):
        return Correlation("deleted-record", candidates)
    if len(replaced) > 1:
        return Correlation("several-writes", replaced)
    if replaced and _has_another_token(read, replaced[0]):
        return Correlation("unknown-token", [*candidates, *replaced])
    return Correlation("stale-read", replaced) if replaced else Correlation("bypass", candidates)


def _has_another_token(read: ReadFact, revision: StoredRevision) -> bool:
    token = column(read.seen.version)
    return token is not None and not revision.wide and revision.version not in (None, token)


def _by_token(read: ReadFact, token: str, history: History) -> Correlation:
    until_export = _until_export(read)
    candidates = history.candidates(until_export)
    named = [r for r in history.by_version.get(token, ()) if not precedes(read, r, history.skew)]
    if not named:
        return Correlation("unknown-token", candidates)
    possible = [*candidates, *(revision for revision in named if revision not in candidates)]
    nearby = history.unnamed.candidates(until_export) if history.unnamed else ()
    if not all(precedes(revision, read, history.skew) for revision in (*possible, *nearby)):
        return Correlation("overlapping-write", possible)
    current = [revision for revision in named if revision in candidates]
    if not (attempts := _of_one_write(current or named)):
        return Correlation("several-writes", current or named)
    return Correlation("token" if current else "stale-read", attempts)


def is_incomparable(written: str, seen: str) -> bool:
    return written != DELETED and (not written or key_of(written) != key_of(seen))


def _alike(read: ReadFact, history: History) -> Sequence[StoredRevision]:
    """Return all the revisions that have the read's value, however they spell whole numbers."""
    indexes, digests = (
        (history.by_digest, history.by_alias),
        filter(None, (read.digest, read.alias)),
    )
    found = {r.id: r for digest in digests for index in indexes for r in index.get(digest, ())}
    return [*found.values()]


def _holding(
    read: ReadFact, digest: str, revisions: Sequence[StoredRevision]
) -> list[StoredRevision]:
    """Return the revisions with the read's value. A range's rolling digest must match too."""
    digests = digest, read.alias or digest
    holding = [r for r in revisions if r.digest in digests or r.alias in digests]
    if read.seen.since is not None:
        return [revision for revision in holding if revision.version == read.seen.version]
    return holding


def _of_one_write(revisions: Sequence[StoredRevision]) -> Sequence[StoredRevision]:
    """Return the revisions, newest first, if all are attempts at one write.

    Otherwise return none.
    """
    if len(revisions) == 1:
        return revisions
    if len({(revision.write, revision.record) for revision in revisions}) > 1:
        return ()
    return sorted(revisions, key=lambda revision: (revision.began, revision.id), reverse=True)
