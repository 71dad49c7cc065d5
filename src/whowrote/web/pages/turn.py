"""A turn, or the turns of a trace."""

from whowrote.queries.api import Ledger, causes_of
from whowrote.web.pages.visit import Page, Visit
from whowrote.web.timeline import Timeline

ROWS = 150


def turn(ledger: Ledger, visit: Visit) -> Page:
    turns = ledger.show(visit.id).turns
    if len(turns) > 1:
        return Page("trace.html", {"turns": turns})
    timeline, end = Timeline(turns[0]), visit.page * ROWS
    return Page(
        "turn.html",
        {
            "turn": turns[0],
            "causes": causes_of(turns[0]),
            "timeline": timeline,
            "rows": timeline.rows[end - ROWS : end],
            "has_more": len(timeline.rows) > end,
        },
    )
