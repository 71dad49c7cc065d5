"""`undo`, `erase` and `doctor`."""

import shlex
from collections.abc import Iterable

from rich.text import Text
from rich.tree import Tree

from whowrote.cli.terminal import EXCERPT, console, count, quote, safe, suggest, when
from whowrote.cli.views import parts
from whowrote.queries.plans import CONCERNS, Review, Value
from whowrote.remedy.checkup import Checkup
from whowrote.remedy.drift import Drift
from whowrote.remedy.erasing import Receipt
from whowrote.remedy.steps import Outcome
from whowrote.remedy.undoing import Undo
from whowrote.rules.facts import label

_STYLES = {"done": "green", "clean": "green", "ok": "green", "warning": "yellow"}
_DONE = {"restore": "restored", "remove": "removed"}


def _evidence(value: Value) -> Text:
    text = parts.ident(value.revision)
    if value.turn:
        who = parts.identity(user=value.user, tenant=value.tenant)
        text += Text.assemble("  by turn ", parts.ident(value.turn), who)
    if value.parent and value.basis:
        how = parts.HOW.get(value.basis, "written after reading")
        text += Text.assemble(f"  {how} ", parts.ident(value.parent))
    return text


def _outcome(outcome: Outcome, *, has_stores: bool) -> Tree:
    step, status = outcome.step, outcome.status
    is_planned = status == "ready" or (status == "unreachable" and not has_stores)
    word = step.action if is_planned else _DONE[step.action] if status == "done" else status
    style = "cyan" if is_planned else _STYLES.get(status, "red")
    tree = Tree(Text.assemble((word, style), "  ", parts.place(step)))
    if step.diff:
        tree.add(parts.diff_lines(step.diff))
    elif step.current.absent is None and not step.current.deleted:
        tree.add(Text(quote(step.current.value)))
    tree.add(Text("deleted in " if step.current.deleted else "revision ") + _evidence(step.current))
    if step.action == "restore" and step.restored:
        tree.add(Text("back to ") + _evidence(step.restored))
    for note in filter(None, [step.note, None if is_planned else outcome.detail]):
        tree.add(Text(safe(note, 2 * EXCERPT), "yellow"))
    return tree


def _review(review: Review) -> Tree:
    value = review.current
    shown = "" if value.absent or value.deleted else f"  {quote(value.value)}"
    tree = Tree(Text.assemble(parts.place(review), shown))
    tree.add(_evidence(value))
    tree.add(Text(f"{review.concern}: {CONCERNS[review.concern]}", "yellow" * review.unsure))
    return tree


def _print_records(
    title: str, records: list[Outcome], review: list[Review], limit: int, has_stores: bool
) -> None:
    tree = Tree(Text(f"{title}: {count(len(records), 'record')}", "bold"))
    ordered = sorted(records, key=lambda each: each.is_clean or each.status == "ready")
    parts.add_all(tree, ordered, lambda each: _outcome(each, has_stores=has_stores), limit)
    console().print(tree)
    if review:
        tree = Tree(Text(f"Left alone, for review: {count(len(review), 'record')}", "bold"))
        parts.add_all(tree, review, _review, limit)
        console().print("", tree)


def _add_limits(tree: Tree, copies: Iterable[str], unguarded: Iterable[str]) -> None:
    for copy in copies:
        tree.add(Text(f"Out of reach: {safe(copy)}", "dim"))
    for store in unguarded:
        race = "a write between the last look and ours would be overwritten"
        tree.add(Text(f"Store {safe(store)} has no conditional write: {race}.", "dim"))


def print_undo(undo: Undo, limit: int, stores: list[str]) -> None:
    out, can_write = console(), any(each.status == "ready" for each in undo.records)
    _print_records(
        "Undo" if undo.applied else "Plan", undo.records, undo.review, limit, bool(stores)
    )
    verdict = parts.coverage(undo.as_of, undo.gaps)
    _add_limits(verdict, undo.copies, undo.unguarded)
    out.print("", verdict)
    if undo.clean:
        out.print(
            Text("Clean: the store was read, and nothing derived is left in it.", "bold green")
        )
    elif undo.applied:
        causes = {
            "record(s) remain": sum(not each.is_clean for each in undo.records),
            "need review": sum(each.unsure for each in undo.review),
            "gap(s) in the evidence": len(undo.gaps),
        }
        told = ", ".join(f"{number:,} {cause}" for cause, number in causes.items() if number)
        out.print(Text(f"Not proved safe: {told}.", "bold yellow"))
    elif can_write:
        out.print("Nothing was changed. Add --apply to carry this out.")
    elif stores:
        out.print("There is nothing that this undo can change, and the store is not proved clean.")
    else:
        out.print("Nothing was changed. Add --store module:attribute to check the live store.")
    if stores and not (undo.applied or undo.recorded or can_write):
        out.print("--apply would only mark it as bad, so that no later undo restores it.")
    if undo.turn:
        given = "".join(f" --store {shlex.quote(store)}" for store in stores)
        command = f"whowrote undo {undo.turn[: parts.SHORT_ID]}{given}"
        suggest(command, "a plan to take it back", lead="If this was a mistake")


def print_receipt(receipt: Receipt, limit: int, has_stores: bool) -> None:
    out = console()
    title = f"Erased from the ledger at {when(receipt.time)}" if receipt.applied else "To erase"
    tree = Tree(Text(title, "bold"))
    tenants = f", in tenant {safe(', '.join(receipt.tenants), EXCERPT)}" * bool(receipt.tenants)
    tree.add(Text(f"the content and identity of {count(receipt.turns, 'turn')}{tenants}"))
    tree.add(f"{count(receipt.revisions, 'revision')}, own or derived, with their digests")
    tree.add(f"sources, answers and span payloads in {count(receipt.traces, 'trace')}")
    out.print(tree, "")
    heading = "In the store" if receipt.applied and has_stores else "To remove from the store"
    _print_records(heading, receipt.records, receipt.review, limit, has_stores)
    verdict = parts.coverage(receipt.time, receipt.gaps)
    for leftover in receipt.leftovers:
        verdict.add(Text(f"{safe(leftover)} Run this again.", "red"))
    _add_limits(verdict, receipt.copies, receipt.unguarded)
    out.print("", verdict)
    if not receipt.has_match:
        out.print(Text("The ledger holds nothing of theirs. Check the name.", "bold yellow"))
    elif not receipt.applied:
        out.print("Nothing was changed. Add --apply to erase it. That cannot be undone.")
    elif receipt.complete:
        out.print(Text("Complete: it is gone, with all that is derived from it.", "bold green"))
    elif receipt.records and not has_stores:
        out.print(
            "The store still holds those records. Run this again with --store to remove them."
        )
    else:
        out.print(Text("Not proved complete: see above.", "bold yellow"))


def _drift(drift: Drift) -> Text:
    name = Text(safe(label(drift.store, drift.namespace, drift.key), EXCERPT), "bold")
    if drift.revision is None:
        return Text.assemble((drift.change, "yellow"), "  ", name, "  or older than the install")
    return Text.assemble((drift.change, "red"), "  ", name, "  since ", parts.ident(drift.revision))


def print_checkup(checkup: Checkup, limit: int) -> None:
    out = console()
    for check in checkup.checks:
        status = f"{check.status:8}", _STYLES.get(check.status, "red")
        out.print(Text.assemble(status, (safe(check.name), "bold"), f"  {safe(check.message)}"))
    if checkup.drift:
        tree = Tree(Text("With no recorded write", "bold"))
        ordered = sorted(checkup.drift, key=lambda drift: drift.revision is None)
        parts.add_all(tree, ordered, _drift, limit)
        out.print("", tree)
