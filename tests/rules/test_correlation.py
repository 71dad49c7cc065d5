"""Each row of the correlation table. Times are seconds, and the skew is 1."""

import pytest

from whowrote.evidence.events import Content, Seen
from whowrote.rules.correlation import correlate
from whowrote.rules.facts import ReadFact
from whowrote.rules.history import DELETED, History, StoredRevision
from whowrote.rules.order import NEVER

A, B, C = (letter * 32 for letter in "abc")


def wrote(id, began, ended, digest="", version=None, host="here", write=None, record="r"):
    return StoredRevision(
        host, began, ended, "", record, id, "t", write or id, digest, version, 0, None
    )


def read(began, ended, digest=None, version=None, export=None, key="k", after="", **more):
    seen = Seen("ns", key, digest and Content(digest), version, partial=more.pop("partial", False))
    return ReadFact(
        "here", began, ended, after, "b", ended, "r", "s", seen, export or ended, **more
    )


V12, V13 = wrote("v12", 0, 1, A, "v12"), wrote("v13", 20, 21, B, "v13")
FAR = wrote("far", 10, 11, B, host="there")
TICKETED = wrote("ticketed", 10, 10, B, host="third")
TICKETED.after = "there=11"

TABLE = {
    "one write": ([V12], read(5, 6, A), "digest", "v12"),
    "a write before export": ([V12, V13], read(5, 6, A, "v12", export=30), "digest", "v12"),
    "a write during the read": ([V12, V13], read(19, 22, B), "digest", "v13"),
    "two attempts": (
        [V12, wrote("again", 5, 7, A, write="v12")],
        read(6, 8, A),
        "digest",
        "again v12",
    ),
    "two writes": ([V12, wrote("x", 5, 7, A)], read(6, 8, A), "several-writes", "v12 x"),
    "the same value, replaced": ([V12, wrote("x", 2, 3, A)], read(6, 8, A), "digest", "x"),
    "in doubt": ([wrote("x", 2, NEVER, C), V13], read(30, 31, C), "digest", "x"),
    "replaced": ([V12, V13], read(30, 31, A), "stale-read", "v12"),
    "replaced, with another token": (
        [V12, V13],
        read(30, 31, A, "v13"),
        "unknown-token",
        "v13 v12",
    ),
    "replaced by an unknown value": (
        [V12, wrote("opaque", 2, 3)],
        read(5, 6, A),
        "incomparable",
        "opaque v12",
    ),
    "deleted": ([V12, wrote("gone", 2, 3, DELETED)], read(5, 6, A), "stale-read", "v12"),
    "no history": ([], read(5, 6, A), "older-than-install", ""),
    "only later history": ([V13], read(5, 6, B), "older-than-install", ""),
    "no match": ([V12], read(5, 6, C), "bypass", "v12"),
    "within the skew": ([V12, FAR], read(12, 13, A), "digest", "v12"),
    "beyond the skew": ([V12, FAR], read(13, 14, A), "stale-read", "v12"),
    "after a ticket": ([V12, FAR], read(12, 13, A, after="there=12"), "stale-read", "v12"),
    "replaced by ticket, with a later write on that host": (
        [wrote("old", 9, 10, A, host="there"), TICKETED, wrote("next", 11, 11, C, host="third")],
        read(20, 21, A),
        "stale-read",
        "old",
    ),
    "a quiet token": ([V12, V13], read(5, 6, None, "v12", export=11), "token", "v12"),
    "a write before the token's export": (
        [V12, V13, wrote("v14", 90, 91, C, "v14")],
        read(15, 16, None, "v12", export=21),
        "overlapping-write",
        "v12 v13",
    ),
    "the token's own write": ([V13], read(20, 22, None, "v13"), "overlapping-write", "v13"),
    "a namespace's token, and another record": (
        [V12, wrote("x", 7, 8, version="v13", record="other")],
        read(5, 6, None, "v12", export=11, key=None),
        "overlapping-write",
        "v12 x",
    ),
    "a token from the future": ([V12, V13], read(5, 6, None, "v13"), "late-capture", "v12"),
    "captured late": ([V12], read(5, 6, A, "v12", captured_at=7), "late-capture", "v12"),
    "a token above the latest": ([V12], read(5, 6, A, "13"), "diverged", "v12"),
    "a token, and no history": ([], read(5, 6, None, "v13"), "unknown-token", ""),
    "an unknown token": ([V12], read(5, 6, None, "etag"), "unknown-token", "v12"),
    "a partial value": ([V12], read(5, 6, A, partial=True), "no-value", "v12"),
    "another key": ([V12], read(5, 6, f"12345678:{A}"), "incomparable", "v12"),
    "nothing": ([V12], read(5, 6), "no-value", "v12"),
    "no record": ([V12], read(5, 6, key=None), "no-record-id", ""),
}


@pytest.mark.parametrize(("history", "seen", "reason", "candidates"), TABLE.values(), ids=TABLE)
def test_the_table(history, seen, reason, candidates):
    result = correlate(seen, History(history, skew=1))
    assert (result.reason, [each.id for each in result.candidates]) == (reason, candidates.split())
