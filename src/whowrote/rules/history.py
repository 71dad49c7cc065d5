"""A record's revisions, and which of them a read could have seen."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate
from operator import attrgetter

from whowrote.evidence.ids import column
from whowrote.rules.facts import AttemptFact, TurnFacts
from whowrote.rules.lazy import lazy
from whowrote.rules.order import NEVER, Interval, follow_both, horizon, latest_time, precedes

DELETED = "-"
#: The start time of an adopted value. With it, the value replaces no write, and explains reads from
#: before `adopt`.
UNKNOWN_START = 0
_BY_BEGINNING, _BY_END = attrgetter("began", "id"), attrgetter("ended", "id")


class StoredRevision(Interval):
    """The fields of a revision that are needed to judge other turns' reads."""

    record: str
    id: str
    trace: str
    write: str
    digest: str  # DELETED, or empty when the value is unknown
    version: str | None
    wide: int
    tenant: str | None
    alias: str = ""  # the digest with 1 for 1.0, if that differs
    clears: str = ""  # "namespace" or "store", if it deleted every record of one

    @property
    def time(self) -> int:
        """When the revision was written or, if that is not known, adopted."""
        return self.ended if self.began == UNKNOWN_START else self.began


def start_of(attempt: AttemptFact) -> int:
    return UNKNOWN_START if attempt.intent and attempt.intent.adopted else attempt.began


def revision_of(turn: TurnFacts, attempt: AttemptFact) -> StoredRevision:
    digest = attempt.content.digest if attempt.content else ""
    tenant = turn.identity.tenant if turn.identity else None
    return StoredRevision(
        attempt.host,
        start_of(attempt),
        attempt.ended,
        attempt.after,
        attempt.record,
        attempt.id,
        turn.trace,
        attempt.write,
        DELETED if attempt.operation == "delete" else digest,
        column(attempt.version),
        int(attempt.wide),
        column(tenant),
        attempt.content.alias if attempt.content and attempt.operation != "delete" else "",
        attempt.clears or "",
    )


def _later(one: Interval, other: Interval) -> Interval:
    """Return the later-starting of two intervals on one host, with the hand-offs of both."""
    later = other if other.began > one.began else one
    if not (one.after or other.after):
        return later
    return Interval(later.host, later.began, later.ended, follow_both(one.after, other.after))


class _HostRevisions:
    """One host's committed revisions, sorted by the time that they ended."""

    def __init__(self, revisions: list[StoredRevision]) -> None:
        self.host = revisions[0].host
        self.revisions = revisions
        self.ends = [revision.ended for revision in revisions]
        #: The latest start among the first i + 1 revisions.
        self.newest: list[Interval] = list(accumulate(revisions, _later))
        #: The earliest beginning from revision i on.
        self.earliest = list(accumulate((r.began for r in reversed(revisions)), min))[::-1]

    def between(self, ended_from: int, began_until: int) -> Iterator[StoredRevision]:
        for index in range(bisect_left(self.ends, ended_from), len(self.ends)):
            if self.earliest[index] > began_until:
                return
            yield self.revisions[index]


class History:
    """The revisions of one record.

    `is_whole` is False for a window, which holds only the revisions that were current around some
    reads. `unnamed` holds writes to the namespace that named no record, and so may have been to
    this one.
    """

    def __init__(
        self,
        revisions: Iterable[StoredRevision],
        skew: int,
        *,
        is_whole: bool = True,
        unnamed: Iterable[StoredRevision] = (),
    ) -> None:
        self.revisions = sorted(revisions, key=_BY_END)
        self.skew, self.is_whole = skew, is_whole
        self.unnamed = History(unnamed, skew) if unnamed else None

    @lazy
    def _timelines(self) -> list[_HostRevisions]:
        hosts: dict[str, list[StoredRevision]] = {}
        for revision in self.revisions:
            if revision.ended != NEVER:
                hosts.setdefault(revision.host, []).append(revision)
        return [_HostRevisions(revisions) for _, revisions in sorted(hosts.items())]

    @lazy
    def _in_doubt(self) -> list[StoredRevision]:
        return [revision for revision in self.revisions if revision.ended == NEVER]

    @lazy
    def by_digest(self) -> dict[str, list[StoredRevision]]:
        return self._grouped("digest")

    @lazy
    def by_alias(self) -> dict[str, list[StoredRevision]]:
        return self._grouped("alias")

    @lazy
    def by_version(self) -> dict[str, list[StoredRevision]]:
        return self._grouped("version")

    @lazy
    def by_beginning(self) -> tuple[list[StoredRevision], dict[str, int]]:
        """The revisions sorted by start time, as they are shown, and each one's position by id."""
        ordered = sorted(self.revisions, key=_BY_BEGINNING)
        return ordered, {revision.id: position for position, revision in enumerate(ordered)}

    def _grouped(self, field: str) -> dict[str, list[StoredRevision]]:
        groups: dict[str, list[StoredRevision]] = {}
        for revision in self.revisions:
            if (value := getattr(revision, field)) is not None:
                groups.setdefault(value, []).append(revision)
        return groups

    @lazy
    def latest_number(self) -> int | None:
        return max((n for n in map(number, self.by_version) if n is not None), default=None)

    def _preceding(self, read: Interval) -> list[Interval]:
        """Return, for each host, the latest start of the committed writes before the read."""
        found = []
        for timeline in self._timelines:
            if count := bisect_left(timeline.ends, horizon(read, timeline.host, self.skew)):
                found.append(timeline.newest[count - 1])
        return found

    def predates_install(self, read: Interval) -> bool:
        """Say whether the read may have seen a value from before whowrote was installed."""
        return not self._preceding(read)

    def current_at(self, time: int) -> list[StoredRevision]:
        """Return what the record may have held at a time, taking each clock at its word."""
        return self.candidates(Interval("", time + self.skew, time - self.skew, ""))

    def candidates(self, read: Interval) -> list[StoredRevision]:
        """Return the revisions that a read could have seen.

        A revision is ruled out if the read came before it, or if another write came between it and
        the read.
        """
        skew = self.skew
        if len(self.revisions) <= 1:
            return [r for r in self.revisions if not precedes(read, r, skew)]
        preceding, found = self._preceding(read), list[StoredRevision]()
        for timeline in self._timelines:
            host = timeline.host
            floor = max([horizon(write, host, skew) for write in preceding], default=0)
            ceiling = read.ended if host == read.host else latest_time(read) + skew
            found += timeline.between(floor, ceiling)
        return [r for r in (*found, *self._in_doubt) if not precedes(read, r, skew)]


def number(token: str) -> int | None:
    """Return the number in a token such as `13` or `v13`."""
    digits = token.removeprefix("v")
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 40 else None
