"""Prints the results of `undo`, `erase` and `doctor`."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sized

from rich.text import Text
from rich.tree import Tree

from whowrote.cli.terminal import EXCERPT, console, count, quote, safe, suggest, when
from whowrote.cli.views import parts
from whowrote.cli.views.conversations import conversations_tree
from whowrote.cli.views.next_steps import next_step
from whowrote.queries.undo_results import Review, Value
from whowrote.remedy.doctor.checkup import Checkup
from whowrote.remedy.doctor.drift import Drift
from whowrote.remedy.erase.erasing import Receipt
from whowrote.remedy.live.steps import StepOutcome
from whowrote.remedy.undoing import Undo
from whowrote.rules.facts import label

_STYLES = {"done": "green", "clean": "green", "ok": "green", "warning": "yellow"}
_DONE = {"restore": "restored", "edit": "edited", "remove": "removed"}


def _evidence(value: Value) -> Text:
    text = parts.ident(value.revision)
    if value.turn:
        who = parts.identity(user=value.user, tenant=value.tenant)
        text += Text.assemble("  by turn ", parts.ident(value.turn), who)
    if value.parent and value.basis:
        how = parts.HOW.get(value.basis, "written after reading")
        text += Text.assemble(f"  {how} ", parts.ident(value.parent))
    return text


def _outcome(outcome: StepOutcome, *, has_stores: bool) -> Tree:
    step, status = outcome.step, outcome.status
    is_planned = status == "ready" or (status == "unreachable" and not has_stores)
    word = step.action if is_planned else _DONE[step.action] if status == "done" else status
    style = "cyan" if is_planned else _STYLES.get(status, "red")
    tree = Tree(Text.assemble((word, style), "  ", parts.place(step)))
    if step.conflict:
        tree.add(parts.diff_lines([f"-{step.conflict.written}", f"+{step.conflict.now}"]))
        tree.add(Text("changed in revision ") + parts.ident(step.conflict.revision))
    elif step.diff:
        tree.add(parts.diff_lines(step.diff))
    elif step.current.absent is None and not step.current.deleted:
        tree.add(Text(quote(step.current.value)))
    tree.add(Text("deleted in " if step.current.deleted else "revision ") + _evidence(step.current))
    if step.action == "restore" and step.restored:
        tree.add(Text("back to ") + _evidence(step.restored))
    for note in filter(None, [step.note, None if is_planned else outcome.detail]):
        tree.add(Text(safe(note, 2 * EXCERPT), "yellow"))
    if step.lost:
        lost = tree.add(Text(f"Lost with it: {count(len(step.lost), 'other statement')}", "yellow"))
        for statement in step.lost:
            lost.add(Text(safe(statement)))
    return tree


def _review(review: Review) -> Tree:
    value = review.current
    shown = (
        ""
        if value.absent or value.deleted
        else f"  {quote(value.value, ''.join(review.words[:1]))}"
    )
    style = "yellow" if review.unsure else "dim"
    tree = Tree(Text.assemble((review.concern, style), "  ", parts.place(review), shown))
    tree.add(_evidence(value))
    tree.add(Text(safe(review.because, 2 * EXCERPT), style))
    return tree


def _print_lists(title: str, result: Undo | Receipt, limit: int, has_stores: bool) -> Tree:
    """Print the records, reviews and sessions. Return the summary of gaps and checks, unprinted."""
    out, records, review = console(), result.records, result.review
    tree = Tree(Text(f"{title}: {count(len(records), 'record')}", "bold"))
    ordered = sorted(records, key=lambda each: each.is_clean or each.status == "ready")
    parts.add_all(tree, ordered, lambda each: _outcome(each, has_stores=has_stores), limit)
    out.print(tree)
    if review:
        concerns = Counter(each.concern for each in review)
        summary = ", ".join(f"{number:,} {concern}" for concern, number in concerns.items())
        tree = Tree(Text(f"Left alone, for review: {summary}", "bold"))
        parts.add_all(tree, review, _review, limit)
        out.print("", tree)
    if result.sessions:
        out.print("", conversations_tree(result.sessions, limit))
    lists: list[Sized] = [
        records,
        review,
        result.sessions,
        *(each.messages for each in result.sessions),
    ]
    is_cut = any(len(each) > limit for each in lists)
    as_of = result.as_of if isinstance(result, Undo) else result.time
    verdict = parts.coverage(as_of, result.gaps, result.accepted, is_cut=is_cut)
    for line in _checked(result, has_stores):
        verdict.add(Text(safe(line), "dim"))
    return verdict


def _checked(result: Undo | Receipt, has_stores: bool) -> Iterator[str]:
    live = f", and {count(result.swept, 'live record')}" * has_stores
    yield f"Swept the ledger{live} for distinctive runs of the text."
    if result.cleared or result.dismissed:
        cleared, dismissed = result.cleared, len(result.dismissed)
        yield f"Other records: {cleared:,} cleared by their own sources, {dismissed:,} dismissed."
    yield from (f"Store {name} has no records(), so it was not swept." for name in result.unlisted)
    yield from (f"Out of reach: {copy}" for copy in result.copies)
    race = "a write between the last look and ours would be overwritten"
    yield from (f"Store {name} has no conditional write: {race}." for name in result.unguarded)


def _left(result: Undo | Receipt) -> str:
    causes = (
        (sum(not each.is_clean for each in result.records), "record", "not put right"),
        (sum(each.unsure for each in result.review), "suspect", "to review"),
        (sum(each.is_open for each in result.sessions), "conversation", "that may hold it"),
        (len(result.gaps), "gap", "in the evidence"),
    )
    return ", ".join(f"{count(number, noun)} {rest}" for number, noun, rest in causes if number)


def _unchecked(result: Undo | Receipt) -> str:
    number = sum(each.status == "untracked" for each in result.sessions)
    return f" Not checked: {count(number, 'session')} with no known transcript." * bool(number)


def print_undo(undo: Undo, limit: int, words: list[str], stores: list[str]) -> None:
    """Print an undo's plan or result. `words` is the command that was run, without --apply."""
    out, can_write = console(), any(each.status == "ready" for each in undo.records)
    can_write |= "--sessions" in words and any(each.status == "holds" for each in undo.sessions)
    has_stores = bool(stores or undo.folders)
    verdict = _print_lists("Undo" if undo.applied else "Plan", undo, limit, has_stores)
    out.print("", verdict)
    if undo.clean:
        said = "Clean: each record was read back, and no suspect, copy or gap is left open."
        out.print(Text.assemble((said, "bold green"), _unchecked(undo)))
    elif undo.applied:
        out.print(Text(f"Not proved safe: {_left(undo)}.", "bold yellow"))
    elif can_write or not has_stores:
        out.print("Nothing was changed.")
    else:
        out.print(f"Nothing was changed, and the store is not proved clean: {_left(undo)}.")
    if has_stores and not (undo.applied or undo.recorded or can_write):
        out.print("--apply would only mark it as bad, so that no later undo restores it.")
    if undo.turn:
        later = "".join(f" --include {id[: parts.SHORT_ID]}" for id in undo.later_turns)
        given = "".join(f" --store {shlex.quote(store)}" for store in stores)
        command = f"whowrote undo {undo.turn[: parts.SHORT_ID]}{later}{given}"
        suggest(command, "a plan to take it back", lead="If this was a mistake")
    if not undo.clean:
        suggest(*next_step(undo, words))


def print_receipt(receipt: Receipt, limit: int, words: list[str]) -> None:
    out, has_stores = console(), "--store" in words or bool(receipt.folders)
    title = f"Erased from the ledger at {when(receipt.time)}" if receipt.is_erased else "To erase"
    tree = Tree(Text(title, "bold"))
    tenants = f", in tenant {safe(', '.join(receipt.tenants), EXCERPT)}" * bool(receipt.tenants)
    tree.add(Text(f"the content and identity of {count(receipt.turns, 'turn')}{tenants}"))
    tree.add(f"{count(receipt.revisions, 'revision')}, own or derived, with their digests")
    tree.add(f"sources, answers and span payloads in {count(receipt.traces, 'trace')}")
    out.print(tree, "")
    heading = "In the store" if receipt.applied and has_stores else "To remove from the store"
    verdict = _print_lists(heading, receipt, limit, has_stores)
    for leftover in receipt.leftovers:
        verdict.add(Text(f"{safe(leftover)} Run this again.", "red"))
    out.print("", verdict)
    if not receipt.has_match:
        out.print(Text("The ledger holds nothing of theirs. Check the name.", "bold yellow"))
    elif not receipt.applied:
        out.print("Nothing was changed. An erasure cannot be undone.")
    elif receipt.complete:
        said = "Complete: it is gone, with all that is derived from it."
        out.print(Text.assemble((said, "bold green"), _unchecked(receipt)))
    else:
        out.print(Text(f"Not proved complete: {_left(receipt) or 'see above'}.", "bold yellow"))
    if receipt.has_match and not receipt.complete:
        suggest(*next_step(receipt, words))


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
