"""Picks the newest revisions of a record or a namespace, or those that it held at a time."""

from collections.abc import Mapping
from operator import itemgetter

from msgspec.structs import replace

from whowrote.evidence.ids import derive
from whowrote.ledger.indexes.histories import written_among
from whowrote.ledger.indexes.namespaces import namespace_ids
from whowrote.ledger.indexes.turns import newest_writers, revisions_written_by
from whowrote.queries.cursors import Position
from whowrote.queries.filters import Filter
from whowrote.queries.history.before_install import OlderValues, Unwritten
from whowrote.queries.history.bulk_deletions import Clearings
from whowrote.queries.nodes import ORDER, Node
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.history import DELETED, History, StoredRevision

_PAGE = 500
#: Loading up to this many turns is taken to be quicker than reading every history in the ledger.
_FEW_TURNS = 10_000


def select(
    snapshot: Snapshot,
    key: str | None,
    namespace: str | None,
    time: int | None,
    where: Filter,
    limit: int,
    older: OlderValues | None = None,
    before: Position | None = None,
) -> tuple[list[Node], int]:
    """Return the newest revisions that fit, oldest first, and how many were not looked at.

    With `older`, values from before the install count too, at the time when they were first read.
    In a state, a user's records are all that they have ever written, whoever wrote them last.
    """
    is_whole_ledger = key is None and namespace is None
    if time is not None and where.names_someone:
        histories = _written_by_few(snapshot, where, time) if is_whole_ledger else None
        if histories is None:
            histories = _find(snapshot, key, namespace, where.store, None)[0]
        theirs = _ever_written_by(snapshot, histories, where, time)
        anyones = replace(where, tenant=None, user=None, session=None)
        return _newest(snapshot, theirs, [], time, anyones, limit, None, before)
    if is_whole_ledger and time and (nodes := _latest_at(snapshot, time, where, limit, before)):
        return nodes, 1
    found = _find(snapshot, key, namespace, where.store, None if where.names_someone else older)
    return _newest(snapshot, *found, time, where, limit, older, before)


def _latest_at(
    snapshot: Snapshot, time: int, where: Filter, limit: int, before: Position | None
) -> list[Node]:
    """List the whole ledger's live revisions at `time`, reading only the last turns before then.

    Return an empty list if the ledger has too few turns or live revisions to fill a page that way.
    """
    start = min(time, before[0] if before else time) + 1, ""
    count = 2 * limit
    while len(rows := newest_writers(snapshot.session, where.criteria, start, count)) == count:
        turns = snapshot.judged([row[:2] for row in rows])
        records = {each.record for judged in turns for each in judged.turn.attempts}
        snapshot.load_histories(records)
        histories = [*map(snapshot.history, records)]
        nodes, more = _newest(snapshot, histories, [], time, where, limit, None, before)
        if more:
            return nodes
        count *= 4
    return []


def _newest(
    snapshot: Snapshot,
    histories: list[History],
    unwritten: list[Unwritten],
    time: int | None,
    where: Filter,
    limit: int,
    older: OlderValues | None,
    before: Position | None,
) -> tuple[list[Node], int]:
    is_anyones = not where.names_someone
    since, until = where.period
    pending: list[tuple[int, str, StoredRevision | Unwritten]] = [
        (revision.time, revision.id, revision)
        for history in histories
        for revision in (history.revisions if time is None else history.current_at(time))
        if since <= revision.time <= until and (time is None or revision.digest != DELETED)
    ]
    pending += (
        (value.time, value.id, value)
        for value in unwritten
        if since <= value.time
        if time is None or not is_written_by(snapshot.history(value.record), time)
    )
    if before:  # the index's time can be later than the node's, which decides below
        latest = before[0] + snapshot.skew
        pending = [each for each in pending if each[0] <= latest or isinstance(each[2], Unwritten)]
    pending.sort(key=itemgetter(0, 1))
    nodes: list[Node] = []
    while pending and (len(nodes) < limit or nodes[-limit].order < pending[-1][:2]):
        count = min(limit - len(nodes), _PAGE) if is_anyones and len(nodes) < limit else _PAGE
        page = [each for _, _, each in pending[-count:]]
        del pending[-count:]
        snapshot.load(each.trace for each in page if isinstance(each, StoredRevision))
        for each in page:
            if isinstance(each, StoredRevision):
                node = snapshot.node(each.id, each.trace)
            elif (
                (node := older.node(each) if older else None)
                and time is not None
                and node.time > time
            ):
                continue  # nothing shows that it was there before it was read
            if node and node.is_admitted_by(where) and (not before or node.order < before):
                nodes.append(node)
        if time is not None:
            clearings = Clearings(snapshot, nodes)
            nodes = [node for node in nodes if clearings.applied_to("yes", node, time) != "no"]
        nodes.sort(key=ORDER)
    return nodes[-limit:], len(pending) + len(nodes[:-limit])


def is_written_by(history: History, time: int) -> bool:
    """Say whether a write to the record had committed by then."""
    return bool(history.revisions) and history.revisions[0].ended <= time


def _find(
    snapshot: Snapshot,
    key: str | None,
    namespace: str | None,
    store: str | None,
    older: OlderValues | None,
) -> tuple[list[History], list[Unwritten]]:
    ids = namespace_ids(snapshot.session, store, namespace)
    if key is None:
        histories = [history for id in ids for history in snapshot.histories_in(id).values()]
        return histories, [value for id in ids if older for value in older.in_namespace(id)]
    suffix = derive(key)
    possible = [id + suffix for id in ids]
    records = written_among(snapshot.session, possible)
    unwritten = older.in_records(possible) if older else []
    if not records and not unwritten and len(named := snapshot.find_revisions(key)) == 1:
        records = [named[0].record]
        unwritten = older.in_records(records) if older else []
    snapshot.load_histories(records)
    return [*map(snapshot.history, records)], unwritten


def _written_by_few(snapshot: Snapshot, where: Filter, time: int) -> list[History] | None:
    """Return the records that someone's turns wrote by `time`, or None if those turns are many."""
    criteria = replace(where, since=None, until=None).criteria
    rows = newest_writers(snapshot.session, criteria, (time + 1, ""), _FEW_TURNS + 1)
    if len(rows) > _FEW_TURNS:
        return None
    attempts = (
        a for each in snapshot.judged([row[:2] for row in rows]) for a in each.turn.attempts
    )
    records = {each.record for each in attempts if where.admits_store(each.store)}
    snapshot.load_histories(records)
    return [*map(snapshot.history, records)]


def _ever_written_by(
    snapshot: Snapshot, histories: list[History], where: Filter, time: int
) -> list[History]:
    """Return the records that held a value at `time`, and that someone had written by then."""
    criteria = replace(where, since=None, until=None).criteria
    live = {history: history.current_at(time) for history in histories}
    held = [history for history in live if any(each.digest != DELETED for each in live[history])]

    def written(among: Mapping[History, list[StoredRevision]]) -> list[History]:
        traces = {each.trace for own in among.values() for each in own}
        theirs = revisions_written_by(snapshot.session, criteria, traces) if traces else ()
        return [h for h in among if any(r.id in theirs and r.time <= time for r in among[h])]

    # Most of their records were also last written by them, which is quick to see.
    last = written({history: live[history] for history in held})
    return last + written({history: history.revisions for history in {*held} - {*last}})
