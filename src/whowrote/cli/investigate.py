"""The commands that follow lineage: `why`, `blame`, `impact`, `log` and `show`."""

import os
import re
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

import whowrote
from whowrote.cli import options as opt
from whowrote.cli.terminal import complain, note_left_out, print_json, suggest
from whowrote.errors import NotFoundError, UsageError

if TYPE_CHECKING:
    from whowrote.queries.api import Ledger, Where
    from whowrote.queries.results import Impact

PEOPLE_CAUSES, PROGRAM_CAUSES = 3, 10
_IS_ID = re.compile(r"[0-9a-f]{8,32}").fullmatch


@opt.filtered
def why(
    text: Annotated[
        list[str], typer.Argument(metavar="TEXT", help="A complaint, or a pasted answer.")
    ],
    *,
    where: "Where",
    limit: Annotated[
        int | None,
        typer.Option(min=1, max=10**9, metavar="N", help="At most so many: 3, or 10 with --json."),
    ] = None,
    as_json: opt.Json = False,
) -> None:
    """Go from loose words about what went wrong to the memory that caused it, and its source.

    --user starts from what that user wrote or was told. The cause may be anyone's.
    """
    from whowrote.cli.views.causes import nothing_fits, print_why

    with whowrote.open() as ledger:
        result = ledger.why(
            " ".join(text), limit=limit or (PROGRAM_CAUSES if as_json else PEOPLE_CAUSES), **where
        )
    if as_json:
        print_json(result)
    elif result.causes:
        print_why(result)
        suggest(f"whowrote impact {result.causes[0].revision[:12]}", "all that came of the first")
    elif result.answers or result.sources:
        print_why(result)
        if turn := (result.answers or result.sources)[0].turn:
            suggest(f"whowrote show {turn[:12]}", "the whole turn")
    else:
        complain(nothing_fits(result, is_filtered=any(where.values())))
    note_left_out(result.pruned_before, result.unjudged, as_json)
    raise typer.Exit(not result.causes)


@opt.filtered
def blame(
    query: Annotated[
        str,
        typer.Argument(
            help="Text, an id, a watched file, or the name of a record, tool or session."
        ),
    ],
    lines: Annotated[
        bool, typer.Option("--lines", help="Give each statement of that record, with its author.")
    ] = False,
    *,
    where: "Where",
    limit: opt.Limit = None,
    as_json: opt.Json = False,
) -> None:
    """Name the turn that wrote a memory, and all that it was made from."""
    from whowrote.cli.views.causes import print_lines
    from whowrote.cli.views.lineage import no_match, print_blame

    limit = opt.limit_for(limit, as_json)
    if os.path.lexists(query) and (record := _record_of_file(query)):
        query, lines = record, True
    with whowrote.open() as ledger:
        result = ledger.blame(query, limit=limit, fold=not as_json, lines=lines, **where)
        if result.matched_by == "nothing" and not as_json:
            complain(_hint_for(ledger, query) or no_match(result, where["user"]))
    if as_json:
        print_json(result)
    elif lines:
        print_lines(result.matches[0])
        suggest("whowrote blame REVISION", "where a statement came from")
    elif result.matched_by != "nothing":
        print_blame(result, query, where["user"])
        # Of several memories that an answer read, nothing says which is to blame.
        if result.matches and (result.matched_by != "answer" or len(result.matches) == 1):
            suggest(f"whowrote impact {result.matches[0].revision[:12]}", "what came of it")
        else:
            turns = [
                *result.turns,
                *(s.turn for s in result.sources),
                *(a.turn for a in result.answers),
            ]
            suggest(f"whowrote show {turns[0][:12]}", "the whole turn")
    note_left_out(result.pruned_before, result.unjudged, as_json)
    raise typer.Exit(result.matched_by == "nothing")


def _record_of_file(path: str) -> str | None:
    from whowrote.remedy.live.folders import record_at

    return record_at(path)


def _hint_for(ledger: "Ledger", text: str) -> str | None:
    """Return a hint for an unwatched file, or for the id of a turn in place of a revision."""
    if os.path.isfile(text):
        return (
            f"{text} is not in a folder that was watched with this home, and no memory holds that "
            "text. Run this where the agent runs, or see `whowrote hook --help` for Claude Code."
        )
    if not _IS_ID(text):
        return None
    with suppress(NotFoundError, UsageError):
        turn = ledger.show(text).turns[0]
        if turn.turn.startswith(text) or turn.trace_id.startswith(text):
            return f"That is a turn, not a revision. `whowrote show {text}` lists what it wrote."
    return None


@opt.filtered
def impact(
    revision: Annotated[str, typer.Argument(help="A revision's id, or a unique prefix of one.")],
    *,
    where: "Where",
    judge: opt.JudgePath = None,
    limit: opt.Limit = None,
    as_json: opt.Json = False,
) -> None:
    """List what was derived from a revision, what was exposed to it, and who read it."""
    from whowrote.cli.views.impact import print_impact

    walk = max(limit or 0, opt.PROGRAM_LIMIT)
    with whowrote.open() as ledger:
        try:
            result = ledger.impact(revision, limit=walk, judge=opt.load_judge(judge), **where)
        except NotFoundError as error:
            raise NotFoundError(_hint_for(ledger, revision) or str(error)) from None
    if as_json:
        print_json(result)
    else:
        print_impact(result, limit or opt.PEOPLE_LIMIT)
        suggest(*_after_impact(result))


def _after_impact(result: "Impact") -> tuple[str, str]:
    from whowrote.remedy.live.folders import is_known_folder

    id = result.revision.revision[:12]
    if result.revision.current == "no" and result.undone_by:
        return f"whowrote log {id}", "what its record holds now"
    purpose = "what the undo left" if result.undone_by else "a plan to undo it"
    store = "" if is_known_folder(result.revision.store) else " --store MODULE:ATTRIBUTE"
    return f"whowrote undo {id}{store}", purpose


@opt.filtered
def log(
    key: Annotated[str | None, typer.Argument(help="A record's key, or a revision's id.")] = None,
    namespace: opt.Namespace = None,
    at: Annotated[
        datetime | None, opt.time_option("Give the state at this time.", opt.parse_end)
    ] = None,
    *,
    where: "Where",
    limit: opt.Limit = None,
    as_json: opt.Json = False,
) -> None:
    """Give a record's history with diffs, a namespace's state at a time, or the latest writes."""
    from whowrote.cli.views.lineage import print_log

    with whowrote.open() as ledger:
        result = ledger.log(
            key, namespace=namespace, at=at, limit=opt.limit_for(limit, as_json), **where
        )
    if as_json:
        print_json(result)
    elif result.revisions:
        print_log(result, with_diffs=at is None)
        suggest(f"whowrote blame {result.revisions[-1].revision[:12]}", "where it came from")
    else:
        complain("No write fits. Give a record's key alone; `whowrote log` lists the latest.")
    note_left_out(result.pruned_before, result.unjudged, as_json)
    raise typer.Exit(not result.revisions)


def show(
    id: Annotated[str, typer.Argument(metavar="TURN-or-TRACE", help="An id, or a unique prefix.")],
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="List at most so many.")] = 100,
    as_json: opt.Json = False,
) -> None:
    """Show all that a turn did, and why it has its status."""
    from whowrote.cli.views.turns import print_turn

    with whowrote.open() as ledger:
        result = ledger.show(id)
    if as_json:
        print_json(result)
        return
    for turn in result.turns[:limit]:
        print_turn(turn, limit)
    if len(result.turns) > limit:
        print(f"… {len(result.turns) - limit:,} more turns: raise --limit, or use --json")
    written = [write.revision for turn in result.turns for write in turn.writes if write.revision]
    if written:
        suggest(f"whowrote impact {written[0][:12]}", "what came of its first write")
    else:
        suggest("whowrote audit", "whether any evidence is missing")
