"""A revision: its lineage, its lines with their authors, and its whole value."""

from typing import Any

from whowrote.errors import DeadlineError
from whowrote.queries.api import Ledger
from whowrote.queries.filters import EVERYTHING, Filter
from whowrote.queries.incident.audience import first_of_each_turn, replies_of, users_of
from whowrote.queries.incident.incident import mark_current, remaining_of, suspensions_of
from whowrote.queries.lineage.blame import blame
from whowrote.queries.lineage.impact import impact
from whowrote.queries.lineage.lines import with_authors
from whowrote.queries.lineage.revisions import describe_briefly, describe_value
from whowrote.queries.log import Neighbours, log
from whowrote.queries.results import Entry, Impact, Reader, Revision
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.undo.undo_plan import undo_plan
from whowrote.web.lineage import REACHES, draw
from whowrote.web.pages.visit import Page, Visit

LISTED = 10  # of each kind of thing that came of a revision
LINES = 500


def revision(ledger: Ledger, visit: Visit) -> Page:
    """Show a revision. If its impact takes too long to find, still show where it came from."""
    level = visit.number("reach", len(REACHES))
    reach = REACHES[level - 1]
    further = visit.changed(reach=level + 1) if level < len(REACHES) else None
    found: dict[str, Any] = {
        "impact": None,
        "remaining": None,
        "further": further,
        "walk": reach.walk,
    }
    blamed = None
    try:
        with ledger.snapshot() as snapshot:
            node = snapshot.revision(visit.id)
            story = blame(snapshot, node.id)
            found["entry"], found["previous"] = _entry(snapshot, story.matches[0]), None
            if previous := Neighbours(snapshot, node).previous:
                found["previous"] = previous.id
            found["suspensions"], blamed = suspensions_of(snapshot, node), story
            reached = impact(snapshot, node.id, limit=reach.walk, describe=describe_briefly)
            found |= _consequences(snapshot, visit, reached)
            if found["impact"].undone_by:
                plan = undo_plan(snapshot, node.id, limit=max(reach.walk, REACHES[1].walk))
                found["remaining"] = remaining_of(plan)
    except DeadlineError:
        if blamed is None:
            raise
    assert blamed is not None
    focus = blamed.matches[0]
    found["graph"] = draw(blamed, found["impact"], reach, visit.links, further)
    found["parents"] = visit.window("parents", focus.parents, 3 * LISTED, "revision")
    found["origins"] = visit.window("origins", focus.origins, LISTED, str)
    return Page("revision.html", {"revision": focus, **found})


def _entry(snapshot: Snapshot, revision: Revision) -> Entry | None:
    """Return a revision's entry in its record's history. A value that no write left has none."""
    where = Filter(store=revision.store, since=revision.time, until=revision.time)
    entries = log(
        snapshot,
        revision.key,
        revision.namespace,
        where=where,
        statements=False,
        describe=describe_briefly,
    ).revisions
    return next((entry for entry in entries if entry.revision == revision.revision), None)


def _consequences(snapshot: Snapshot, visit: Visit, found: Impact) -> dict[str, Any]:
    groups = {
        name: visit.window(name, getattr(found, name), LISTED, "revision")
        for name in ("derived", "removed", "exposed")
    }
    mark_current(snapshot, [*groups["derived"].items, *groups["exposed"].items])
    turns, wanted = first_of_each_turn(found.readers), visit.get("reader")
    users = users_of(turns, replies_of(turns))
    listed = [each for each in turns if wanted in (None, (each.user or "").strip())]
    return {
        "impact": found,
        "groups": groups,
        "users": visit.window("users", users, LISTED, lambda it: f"{it.tenant}/{it.user}"),
        "reader_turns": len(turns),
        "readers": visit.window("readers", listed, LISTED, _name_of),
    }


def _name_of(reader: Reader) -> str:
    return reader.turn or reader.time.isoformat()


def lines(ledger: Ledger, visit: Visit) -> Page:
    with ledger.snapshot() as snapshot:
        value = with_authors(snapshot, snapshot.revision(visit.id).id, EVERYTHING)
    shown = visit.window("lines", value.statements, LINES)
    authors = len({each.revision for each in value.statements})
    return Page("lines.html", {"revision": value, "lines": shown, "authors": authors})


def whole_value(ledger: Ledger, visit: Visit) -> Page:
    with ledger.snapshot() as snapshot:
        value = describe_value(snapshot.revision(visit.id))
    return Page("whole_value.html", {"revision": value})
