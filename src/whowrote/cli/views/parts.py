"""The lines that several views share."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Protocol, TypeVar

from rich.console import RenderableType
from rich.text import Text
from rich.tree import Tree

from whowrote.cli.terminal import EXCERPT, count, one_line, quote, safe, when
from whowrote.queries.presenting.display import SHORT_ID as SHORT_ID
from whowrote.queries.presenting.display import standing
from whowrote.queries.presenting.excerpts import of_diff
from whowrote.queries.results import (
    Account,
    Answer,
    Gap,
    HeldSession,
    Input,
    Replacement,
    Revision,
    Source,
)
from whowrote.rules.facts import label
from whowrote.rules.inputs import EXPLAINS

T = TypeVar("T")

HOW = {
    "declared": "derived from",
    "compaction": "merged from",
    "text": "copies text of",
    "restore": "restores",
}
_COLOURS = {
    "green": ("complete", "verified", "committed", "current", "trusted"),
    "yellow": (
        "open",
        "incomplete",
        "unverified",
        "in-doubt",
        "held",
        "unknown",
        "perhaps current",
    ),
    "red": ("quarantined", "aborted", "refused", "unrecorded", "untrusted"),
}
_STYLES = {word: colour for colour, words in _COLOURS.items() for word in words}
_DIFF_STYLES = {"+": "green", "-": "red"}


class Placed(Protocol):
    store: str
    namespace: str

    @property
    def key(self) -> str | None: ...


def graded(word: str) -> Text:
    return Text(word, _STYLES.get(word, ""))


def ident(id: str) -> Text:
    return Text(id[:SHORT_ID], "yellow")


def place(item: Placed) -> Text:
    return Text(safe(label(item.store, item.namespace, item.key), EXCERPT), "bold")


def identity(**parts: str | None) -> str:
    return "".join(f"  {name} {safe(value, 60)}" for name, value in parts.items() if value)


def value_of(revision: Revision, around: str) -> Text:
    if revision.operation == "delete":
        return Text("deleted", "dim")
    if revision.absent:
        return Text(f"(value {revision.absent})", "dim")
    return Text(quote(revision.value, around))


def headline(revision: Revision, around: str = "") -> Text:
    text = Text("  ").join([ident(revision.revision), place(revision), value_of(revision, around)])
    if revision.state != "committed":
        text += Text("  ") + graded(revision.state)
    if word := standing(revision):
        text.append(f"  {word}", _STYLES.get(word, "dim"))
    if revision.suspended:
        text.append("  suspended", "bold yellow")
    if revision.trust and revision.trust != "unknown":
        text += Text("  ") + graded(revision.trust)
    return text


def author(revision: Revision) -> Text:
    time = (f"  {when(revision.time)}", "dim")
    if revision.turn is None:
        is_write = revision.attempts > 0
        said = "written outside any turn" if is_write else "first read"
        line = Text.assemble("found on disk, writer unknown" if revision.outside else said, time)
        return line + (
            Text("  unverified lead: turn ") + ident(revision.lead) if revision.lead else ""
        )
    tries = f"  {count(revision.attempts, 'attempt')}" if revision.attempts > 1 else ""
    who = identity(user=revision.user, tenant=revision.tenant)
    if revision.adopted:
        return Text.assemble("adopted, so its writer is not known", who, time)
    verb = "written by an undo, in" if revision.undoes else "written by"
    return Text.assemble(f"{verb} turn ", ident(revision.turn), who, time, tries)


def replacement_line(by: Replacement) -> Text:
    verb = "deleted" if by.operation == "delete" else "replaced"
    writer = Text("turn ") + ident(by.turn) if by.turn else Text("a write outside any turn")
    return Text.assemble(
        f"{verb} by {'an undo, in ' * by.is_undo}",
        writer,
        identity(user=by.user),
        (f"  {when(by.time)}  as ", "dim"),
        ident(by.revision),
    )


def _kept(value: object, around: str) -> Text:
    return Text("  (not kept)", "dim") if value is None else Text(f"  {quote(value, around)}")


def source_line(source: Source, around: str = "") -> Text:
    return Text.assemble("source ", (safe(source.name, 60), "magenta"), _kept(source.value, around))


def input_line(ranked: Input, around: str = "") -> Text:
    """Return a line for a ranked input. It says "likely" or "perhaps", as a rank is no proof."""
    name = safe(ranked.name, 60)
    what = (
        Text(name, "magenta")
        if ranked.revision is None
        else ident(ranked.revision) + Text(f"  {name}", "bold")
    )
    return Text.assemble(
        f"{'likely' if ranked.score >= EXPLAINS else 'perhaps'} from {ranked.kind} ",
        what,
        f"  {quote(ranked.excerpt, around)}",
        (f"  {ranked.score:.0%} match", "dim"),
    )


def answer_line(answer: Answer, around: str = "") -> Text:
    return Text.assemble(("answer", "cyan"), _kept(answer.value, around))


def diff_lines(lines: Sequence[str]) -> Text:
    return Text("\n").join(
        Text(sign + one_line(part), _DIFF_STYLES.get(sign, "dim"))
        for sign, part in of_diff(lines, EXCERPT)
    )


def add_all(
    tree: Tree, items: Sequence[T], line: Callable[[T], RenderableType], limit: int
) -> list[tuple[T, Tree]]:
    added = [(item, tree.add(line(item))) for item in items[:limit]]
    if len(items) > limit:
        tree.add(more(len(items) - limit))
    return added


def more(number: int) -> Text:
    return Text(f"… {number:,} more: raise --limit, or use --json", "dim")


def coverage(
    as_of: datetime, gaps: Sequence[Gap], accepted: Sequence[Gap] = (), *, is_cut: bool = False
) -> Tree:
    """Return the summary of gaps. `is_cut` says that a list printed above it was shortened."""
    verdict = ("Not exhaustive", "bold yellow") if gaps else ("Exhaustive", "bold green")
    if is_cut and not gaps:
        verdict = "The lists above are cut, but the evidence has no gap", "bold"
    tree = Tree(Text.assemble(verdict, f" as of {when(as_of)}"))
    for gap in gaps:
        tree.add(Text.assemble((f"{gap.gap}  " if gap.gap else "", "yellow"), safe(gap.message)))
    for gap in accepted:
        if by := gap.accepted:
            said = f"Accepted by {by.operator or 'an operator'} ({by.reason}): {gap.message}"
            tree.add(Text(safe(said), "dim"))
    return tree


def session_line(held: HeldSession) -> Text:
    who = identity(user=", ".join(held.users), tenant=held.tenant)
    kept = f"in {safe(held.transcript, 60)}" if held.transcript else "with no known transcript"
    state = ("  mended", "green") if held.mended else (f"  since {when(held.since)}", "dim")
    return Text.assemble((safe(held.session, 60), "bold"), f"  {kept}", who, state)


def balance(account: Account) -> str:
    return (
        f"{account.emitted:,} emitted = {account.stored:,} stored + {account.held:,} held"
        f" + {account.rejected:,} rejected + {account.missing:,} missing"
    )
