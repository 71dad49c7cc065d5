"""A turn, the turns of a trace, and the whole text of what a turn took in or gave out."""

from typing import Any

from whowrote.errors import NotFoundError
from whowrote.otlp.attributes import attributes_of
from whowrote.queries.api import Ledger, causes_of
from whowrote.queries.results import Span, Turn
from whowrote.queries.show import show
from whowrote.queries.snapshot import Snapshot
from whowrote.web.pages.visit import PAGE_SIZE, Page, Visit
from whowrote.web.timeline import Timeline

ROWS = 150


def turn(ledger: Ledger, visit: Visit) -> Page:
    with ledger.snapshot(show) as snapshot:
        turns = show(snapshot, visit.id).turns
        if len(turns) > 1:
            listed = visit.window("turns", turns, PAGE_SIZE, "turn")
            return Page("trace.html", {"first": turns[0], "turns": listed})
        timeline = Timeline(turns[0])
        rows = visit.window("timeline", timeline.rows, ROWS)
        spans = {row.item.span for row in rows.items if isinstance(row.item, Span)}
        attributes = _attributes(snapshot, turns[0], spans)
    return Page(
        "turn.html",
        {
            "turn": turns[0],
            "causes": visit.window("why", causes_of(turns[0]), PAGE_SIZE),
            "findings": visit.window("findings", turns[0].findings, PAGE_SIZE, "finding"),
            "timeline": timeline,
            "rows": rows,
            "attributes": attributes,
        },
    )


def _attributes(snapshot: Snapshot, turn: Turn, ids: set[str]) -> dict[str, dict[str, Any]]:
    spans = (span for judged in snapshot.turns(turn.trace_id) for span in judged.turn.spans)
    return {
        each.span: attributes_of(each.raw) for each in spans if each.span in ids and not each.log
    }


def whole_text(ledger: Ledger, visit: Visit) -> Page:
    """Show the full text of a turn's sources or answers, or of a span's attributes.

    Sources and answers have no ids, so the address picks them by their time.
    """
    kind, time, span = visit.get("kind"), visit.time("time"), visit.get("span")
    with ledger.snapshot() as snapshot:
        turn = show(snapshot, visit.id).turns[0]
        attributes = _attributes(snapshot, turn, {span} if span else set())
    texts: list[tuple[str, Any]] = [*attributes.get(span or "", {}).items()]
    if kind in ("source", "answer"):
        items = turn.sources if kind == "source" else turn.answers
        texts = [(f"{kind} {each.name or ''}", each.value) for each in items if each.time == time]
    if not texts:
        raise NotFoundError(
            f"Turn {turn.turn} has no such source, answer or span. Choose one from the turn's page."
        )
    return Page("whole_text.html", {"turn": turn, "texts": texts})
