"""The search page: one box for a complaint, any text, an id or a name."""

from msgspec.structs import replace

from whowrote.errors import UsageError
from whowrote.queries.answers import describe_answer
from whowrote.queries.api import Ledger
from whowrote.queries.filters import Filter
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.blame import blame
from whowrote.queries.lineage.naming import SURELY_AN_ID
from whowrote.queries.lineage.revisions import describe_source
from whowrote.queries.lineage.text_search import TextSearch
from whowrote.queries.listings import list_turns
from whowrote.queries.results import Blame
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.why.causes import why
from whowrote.rules.relevance import Question
from whowrote.web.links import Links
from whowrote.web.pages.visit import PAGE_SIZE, Page, Redirect, Visit

USER_TURNS = 5
CAUSES, MOST_CAUSES = 3, 20
#: Matches are found oldest first, so a later part of the list costs as much as all before it.
MOST_MATCHES = 10_000
#: If memories fill the page, this many traces are still searched for sources and answers.
TRACES_SEARCHED = 150


def search(ledger: Ledger, visit: Visit) -> Page | Redirect:
    if not (query := visit.fields.get("q", "").strip()):
        return Redirect(visit.links.url("/"))
    skipped = visit.number("after", MOST_MATCHES) if visit.get("after") else 0
    end, is_only_said = skipped + PAGE_SIZE, visit.get("only") == "said"
    with ledger.snapshot() as snapshot:
        where, named = visit.where(snapshot), _named(snapshot, query, visit.links)
        if len(named) == 1 and len(query) >= SURELY_AN_ID:
            return Redirect(named[0][2])
        of_user = list_turns(snapshot, where=replace(where, user=query), limit=USER_TURNS)
        try:
            found = blame(snapshot, query, where, end + 1, fold=True)
        except UsageError:  # no text matches, and it starts the ids of several: all are listed
            if not named:
                raise
            found = None
        has_more_said = False
        if found and found.more and found.matched_by == "value":
            most = None if is_only_said else TRACES_SEARCHED + skipped
            has_more_said = _add_said(snapshot, found, query, where, end + 1, most)
        is_asked = not (skipped or is_only_said or of_user.turns) and _is_complaint(query, found)
        wanted = MOST_CAUSES if visit.get("causes") else CAUSES
        causes = why(snapshot, query, where, wanted) if is_asked else None
    if causes and found and found.sources:
        causes.sources = []  # the page already lists the sources that hold the text
    if found and is_only_said:
        found.matches = []
    return Page(
        "search.html",
        {
            "query": query,
            "named": named,
            "of_user": of_user,
            "found": found,
            "skipped": skipped,
            "end": end,
            "is_last": end > MOST_MATCHES,
            "is_only_said": is_only_said,
            "has_more_said": has_more_said,
            "why": causes,
            "more_causes": visit.changed(causes="more") if wanted == CAUSES else None,
        },
    )


def _add_said(
    snapshot: Snapshot, found: Blame, query: str, where: Filter, limit: int, traces: int | None
) -> bool:
    """Search sources and answers alone, because matching memories may have used up the limit.

    The matches are put in `found`. Return whether there may be still more.
    """
    said = TextSearch(snapshot, Ancestry(snapshot), query, where, limit)
    said.run_without_values(traces)
    if len(said.sources) >= len(found.sources):
        found.sources = [describe_source(*source) for source in said.sources[:limit]]
    if len(said.answers) >= len(found.answers):
        found.answers = [describe_answer(*answer) for answer in said.answers[:limit]]
    return bool(said.more)


def _is_complaint(query: str, found: Blame | None) -> bool:
    """Say whether the search text should be treated as a complaint and given to `why`.

    An id, a name, or a single word that was found in memories is not a complaint.
    """
    if found is None or found.matched_by not in ("value", "source", "answer", "nothing"):
        return False
    return len(Question(query).words) > (found.matched_by == "value")


def _named(snapshot: Snapshot, query: str, links: Links) -> list[tuple[str, str, str]]:
    """Return the kind, id and address of everything whose id has this prefix."""
    revisions = [node.id for node in snapshot.find_revisions(query)]
    named = [("revision", id, links.revision(id)) for id in revisions]
    turns = [
        id
        for id, trace in snapshot.named(query).items()
        if any(judged.turn.id == id for judged in snapshot.turns(trace))
    ]
    named += [("turn", id, links.turn(id)) for id in turns]
    return named + [("trace", id, links.turn(id)) for id in snapshot.traces_named(query)]
