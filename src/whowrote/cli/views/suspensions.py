"""What `suspend`, `suspended` and `reinstate` print."""

import shlex

from rich.text import Text
from rich.tree import Tree

from whowrote.cli.terminal import console, count, quote, safe, suggest, when
from whowrote.cli.views import parts
from whowrote.queries.acting.outcomes import Loss, Suspended, Suspension, Suspensions
from whowrote.remedy.reinstating import Reinstatement


def _extent(suspension: Suspension) -> str:
    revisions, records = len(suspension.revisions), suspension.records
    return f"{count(revisions, 'revision')} in {count(records, 'record')}"


def print_suspended(result: Suspended, reason: str) -> None:
    out = console()
    for each in result.suspensions:
        out.print(Text.assemble("Suspended ", parts.ident(each.revision), f": {_extent(each)}."))
    if result.unfiltered:
        tree = Tree(Text("Some readers still get them. The store is not changed.", "bold red"))
        for store in result.unfiltered:
            tree.add(Text.assemble((safe(store.store), "bold"), f"  {store.message}"))
        out.print(tree)
    else:
        out.print("Within 2 seconds no watched reader gets them. The store is not changed.")
    if result.likely:
        out.print(
            f"Readers still get {count(len(result.likely), 'likely suspect')}.", style="yellow"
        )
    if result.sessions:
        held = count(result.sessions, "conversation")
        remedy = "`undo --sessions` mends those whose transcripts are watched"
        out.print(f"It is still in view in {held}. {remedy}.", style="yellow")
    if result.gaps:
        tree = Tree(Text("More may have come of it than the ledger shows:", "yellow"))
        for gap in result.gaps:
            tree.add(Text(safe(gap.message)))
        out.print(tree)
    ids = [each.revision[: parts.SHORT_ID] for each in result.suspensions]
    if result.likely:
        again = shlex.join(["whowrote", "suspend", *ids, "--likely", "--reason", reason])
        suggest(again, "withhold the likely suspects too")
    else:
        suggest(f"whowrote undo {ids[0]}", "plan its removal from the store")


def print_suspensions(result: Suspensions, limit: int) -> None:
    def line(each: Suspension) -> Text:
        return Text.assemble(
            parts.ident(each.revision),
            f"  {_extent(each)}  by {safe(each.operator, 60)}",
            (f"  {when(each.since)}", "dim"),
            f"  {quote(each.reason)}",
        )

    if not result.suspensions:
        console().print("Nothing is suspended.")
        return
    tree = Tree(Text(count(len(result.suspensions), "suspension"), "bold"))
    parts.add_all(tree, result.suspensions, line, limit)
    console().print(tree)


def print_reinstated(result: Reinstatement, limit: int) -> None:
    out = console()
    out.print(f"Within 2 seconds readers get {count(len(result.revisions), 'revision')} again.")
    if result.still_suspended:
        others = count(len(result.still_suspended), "revision")
        out.print(f"Another suspension still covers {others}. `whowrote suspended` lists it.")
    if not result.losses:
        return
    outcomes = {id(each.step): each for each in result.records}

    def line(loss: Loss) -> Text:
        return Text.assemble(parts.place(loss), "  dropped by ", parts.ident(loss.dropped_by))

    tree = Tree(Text("Agents wrote these records back without the suspended statements", "bold"))
    for loss, branch in parts.add_all(tree, result.losses, line, limit):
        if loss.step is None:
            parts.add_all(branch, loss.statements, lambda text: Text(quote(text)), limit)
            branch.add(Text("Later changes are in the way. Write it back by hand.", "yellow"))
            continue
        branch.add(parts.diff_lines(loss.step.diff))
        if outcome := outcomes.get(id(loss.step)):
            said = (
                "It is put back." if outcome.is_clean else outcome.detail or "It can be put back."
            )
            branch.add(Text(safe(said), "green" if outcome.is_clean else "yellow"))
    out.print(tree)
