"""One box for text, an id, a user or a trace."""

from msgspec.structs import replace

from whowrote.errors import UsageError
from whowrote.queries.api import Ledger
from whowrote.queries.lineage.blame import SURELY_AN_ID, blame
from whowrote.queries.listings import list_turns
from whowrote.queries.snapshot import Snapshot
from whowrote.web import links
from whowrote.web.pages.visit import Page, Redirect, Visit

USER_TURNS = 5


def search(ledger: Ledger, visit: Visit) -> Page | Redirect:
    if not (query := visit.fields.get("q", "").strip()):
        return Redirect("/")
    with ledger.snapshot() as snapshot:
        named = _named(snapshot, query)
        if len(named) == 1 and len(query) >= SURELY_AN_ID:
            return Redirect(named[0][2])
        of_user = list_turns(snapshot, where=replace(visit.where, user=query), limit=USER_TURNS)
        try:
            found = blame(snapshot, query, visit.where, visit.limit + 1)
        except UsageError:  # no text matches, and it starts the ids of several: all are listed
            if not named:
                raise
            found = None
    return Page("search.html", {"query": query, "named": named, "of_user": of_user, "found": found})


def _named(snapshot: Snapshot, query: str) -> list[tuple[str, str, str]]:
    """Return the kind, id and address of everything whose id starts so."""
    revisions = [node.id for node in snapshot.find_revisions(query)]
    named = [("revision", id, links.revision(id)) for id in revisions]
    turns = [
        id
        for id, trace in snapshot.named(query).items()
        if any(judged.turn.id == id for judged in snapshot.turns(trace))
    ]
    named += [("turn", id, links.turn(id)) for id in turns]
    return named + [("trace", id, links.turn(id)) for id in snapshot.traces_named(query)]
