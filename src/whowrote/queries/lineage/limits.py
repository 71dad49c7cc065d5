"""Reports what a walk could not see: gaps, sessions that hold the poison, and unwatched copies."""

from collections.abc import Collection, Iterator
from datetime import datetime

from msgspec import Struct

from whowrote.ledger.indexes.producers import copies_of_stores
from whowrote.queries.acceptance import gap_id, mark_accepted, sort_out
from whowrote.queries.gaps import Coverage
from whowrote.queries.lineage.bystanders import Bystanders
from whowrote.queries.lineage.spread import Spread
from whowrote.queries.nodes import Node
from whowrote.queries.results import Gap, HeldSession, moment
from whowrote.rules.sessions import SessionName
from whowrote.rules.view import user_of


class Limits(Struct):
    gaps: list[Gap]
    accepted: list[Gap]
    as_of: datetime
    sessions: list[HeldSession]
    copies: list[str]


def limits_of(
    spread: Spread,
    *,
    bad: Collection[Node] | None = None,
    since: int | None = None,
    stores: Collection[str] = (),
    names: Collection[str] = (),
    more: Collection[Gap] = (),
) -> Limits:
    """Return the gaps, sessions and copies that limit what a walk can claim.

    An undo or erasure passes `bad`, the revisions that it removes, and `more`, its own gaps. An
    erasure also passes an earlier `since`, more `stores`, and the `names` of the user or tenant to
    erase.
    """
    snapshot = spread.poisoning.snapshot
    nodes = [each.node for each in spread.reached.values() if each.grade != "cleared"]
    stores = sorted({*stores, *(node.store for node in nodes)})
    coverage = Coverage(snapshot, stores, names)
    own = [*_gaps_of_walk(spread, nodes, stores), *more]
    mark_accepted(snapshot, own)
    start = spread.poisoning.since if since is None else since
    found = coverage.all_gaps(start, Bystanders(spread, coverage, stores, bad).include)
    copies = [f"{store}: {copy}" for store, copy in copies_of_stores(snapshot.session, stores)]
    return Limits(*sort_out([*own, *found]), moment(coverage.as_of), _sessions(spread), copies)


def _gaps_of_walk(spread: Spread, nodes: list[Node], stores: list[str]) -> Iterator[Gap]:
    if spread.is_truncated:
        yield Gap("truncated", "The walk stopped at its limit of revisions. Raise the limit.")
    if traces := sorted(spread.anonymous):
        message = f"{len(traces)} trace(s) read its namespace without record ids."
        yield Gap("anonymous-read", message, gap=gap_id("anonymous", *traces))
    turns = (each.judged.turn for group in (nodes, spread.sightings) for each in group)
    if any(turn.foreign for turn in turns):
        message = "Its store is seen through spans, which cannot show that no trace was lost."
        yield Gap("uncounted-pipeline", message, gap=gap_id("spans", *stores))


def _sessions(spread: Spread) -> list[HeldSession]:
    """List the sessions that the poison entered.

    A session is listed once for each transcript that keeps it, or once by name if no transcript is
    known.
    """
    found: dict[str, HeldSession] = {}
    for session, since, is_mended in spread.audience.sessions():
        name, turns = session.name.session, session.turns
        if not turns or any(judged.turn.id == name for judged in turns):
            continue  # this session only joins a nested turn to an outer turn in another trace
        users = sorted({user for judged in turns if (user := user_of(judged.turn)) is not None})
        later = sum(judged.turn.newest >= since for judged in turns)
        transcripts: list[str | None] = [*sorted(session.transcripts)]
        for transcript in transcripts or [None]:
            id = SessionName(name, None, transcript).id if transcript else session.name.id
            tenant = turns[0].identity.tenant
            held = HeldSession(id, name, transcript, tenant, users, moment(since), later, is_mended)
            if id not in found or (held.mended, held.since) < (found[id].mended, found[id].since):
                found[id] = held
    return sorted(found.values(), key=lambda held: (held.since, held.id))
