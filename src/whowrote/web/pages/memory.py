"""A revision, a record, a namespace, and the latest writes."""

from typing import Any

from msgspec.structs import replace

from whowrote.errors import DeadlineError
from whowrote.queries.api import Ledger
from whowrote.queries.filters import Filter
from whowrote.queries.history.log import log
from whowrote.queries.lineage.blame import blame
from whowrote.queries.lineage.impact import impact
from whowrote.queries.listings import list_readers
from whowrote.queries.results import Entry, Revision, moment
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.undo.undo_plan import undo_plan
from whowrote.web.lineage import REACHES, draw
from whowrote.web.pages.visit import Page, Visit

READERS_SHOWN = 4  # for each revision in a history
LISTED = 10  # of each kind of thing that came of a revision


def memory(ledger: Ledger, visit: Visit) -> Page:
    """A namespace opens on its state now, and a record on its history."""
    key, namespace, at = visit.fields.get("key"), visit.fields.get("namespace"), visit.time("at")
    view = visit.get("view") or ("state" if key is None and namespace is not None else "history")
    where = visit.where
    if namespace is not None:  # here an empty store is a name, and not a box left empty
        where = replace(where, store=visit.fields.get("store"))
    with ledger.snapshot() as snapshot:
        if at is None and view == "state":
            at = moment(snapshot.now)
        is_table = key is None and (namespace is None or at is not None)
        listed = log(snapshot, key, namespace, at, where, visit.limit)
        entries = visit.cut(listed.revisions[::-1])
        readers = {
            entry.revision: list_readers(snapshot, entry.revision, READERS_SHOWN)
            for entry in entries
            if entry.reads and not is_table
        }
    return Page(
        "memory.html",
        {
            "key": key,
            "namespace": namespace,
            "at": at,
            "is_table": is_table,
            "pruned_before": listed.pruned_before,
            "unjudged": listed.unjudged,
            "entries": entries,
            "readers": readers,
            "has_more": bool(listed.more),
        },
    )


def revision(ledger: Ledger, visit: Visit) -> Page:
    """If what came of it takes too long to find, the page still says where it came from."""
    level = visit.number("reach", len(REACHES))
    reach = REACHES[level - 1]
    further = visit.changed(reach=level + 1) if level < len(REACHES) else None
    found: dict[str, Any] = {"impact": None, "plan": None, "further": further}
    blamed = None
    try:
        with ledger.snapshot() as snapshot:
            id = snapshot.revision(visit.id).id
            story = blame(snapshot, id)
            found["entry"], blamed = _entry(snapshot, story.matches[0]), story
            found["impact"] = impact(snapshot, id, limit=reach.walk)
            if story.matches[0].state not in ("aborted", "no-effect", "refused"):
                found["plan"] = undo_plan(snapshot, id, limit=reach.walk)
    except DeadlineError:
        if blamed is None:
            raise
    assert blamed is not None
    focus, unfold = blamed.matches[0], f"{further}#lineage" if further else "#consequences"
    graph = draw(focus, blamed.ancestors, found["impact"], reach, unfold)
    window = {"start": (visit.page - 1) * LISTED, "end": visit.page * LISTED, "walk": reach.walk}
    return Page("revision.html", {"revision": focus, "graph": graph, **window, **found})


def _entry(snapshot: Snapshot, revision: Revision) -> Entry | None:
    """Return its place in its record's history. A value that no write left has none."""
    where = Filter(store=revision.store, since=revision.time, until=revision.time)
    entries = log(snapshot, revision.key, revision.namespace, where=where).revisions
    return next((entry for entry in entries if entry.revision == revision.revision), None)
