"""One box for a complaint, any text, an id or a name."""

from msgspec.structs import replace

from whowrote.errors import UsageError
from whowrote.queries.api import Ledger
from whowrote.queries.lineage.blame import SURELY_AN_ID, blame
from whowrote.queries.listings import list_turns
from whowrote.queries.results import Blame
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.why.causes import why
from whowrote.rules.relevance import Question
from whowrote.web import links
from whowrote.web.pages.visit import Page, Redirect, Visit

USER_TURNS = 5
CAUSES, MOST_CAUSES = 3, 20


def search(ledger: Ledger, visit: Visit) -> Page | Redirect:
    if not (query := visit.fields.get("q", "").strip()):
        return Redirect("/")
    with ledger.snapshot() as snapshot:
        named = _named(snapshot, query)
        if len(named) == 1 and len(query) >= SURELY_AN_ID:
            return Redirect(named[0][2])
        of_user = list_turns(snapshot, where=replace(visit.where, user=query), limit=USER_TURNS)
        try:
            found = blame(snapshot, query, visit.where, visit.limit + 1, fold=True)
        except UsageError:  # no text matches, and it starts the ids of several: all are listed
            if not named:
                raise
            found = None
        is_asked = visit.page == 1 and not of_user.turns and _is_complaint(query, found)
        wanted = MOST_CAUSES if visit.get("causes") else CAUSES
        causes = why(snapshot, query, visit.where, wanted) if is_asked else None
    if causes and found and found.sources:
        causes.sources = []  # the page already lists the sources that hold the text
    return Page(
        "search.html",
        {
            "query": query,
            "named": named,
            "of_user": of_user,
            "found": found,
            "why": causes,
            "more_causes": visit.changed(causes="more") if wanted == CAUSES else None,
        },
    )


def _is_complaint(query: str, found: Blame | None) -> bool:
    """An id, a name, or one word that memories hold is answered by the list of its matches."""
    if found is None or found.matched_by not in ("value", "source", "answer", "nothing"):
        return False
    return len(Question(query).words) > (found.matched_by == "value")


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
