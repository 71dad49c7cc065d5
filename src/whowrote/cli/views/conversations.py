"""Prints the conversations of an undo or an erasure."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace
from rich.text import Text
from rich.tree import Tree

from whowrote.cli.terminal import EXCERPT, count, quote, safe
from whowrote.cli.views import parts
from whowrote.remedy.transcripts.inspection import SessionOutcome, SuspectMessage

_STATUS_WORDS = {"holds": "to mend", "theirs": "to delete"}
_STYLES = {"holds": "cyan", "theirs": "cyan", "failed": "red", "unreachable": "red"}
_FATE_STYLES = {"replace": "cyan", "replaced": "green", "open": "yellow"}


def conversations_tree(outcomes: Sequence[SessionOutcome], limit: int) -> Tree:
    statuses = Counter(map(_word, outcomes))
    summary = ", ".join(f"{number:,} {status}" for status, number in statuses.items())
    tree = Tree(Text(f"Conversations: {count(len(outcomes), 'session')} ({summary})", "bold"))
    if slight := sum(m.fate == "listed" for each in outcomes for m in each.messages):
        note = "are unexplained, but short and with no word of the poison. They are only listed."
        tree.add(Text(f"{slight:,} message(s) {note}", "dim"))
    ordered = sorted(outcomes, key=lambda each: (not each.is_open, not each.messages))
    parts.add_all(tree, ordered, lambda each: _session(each, limit), limit)
    return tree


def _word(outcome: SessionOutcome) -> str:
    if outcome.is_open and outcome.status in ("clean", "mended"):
        return "to review"
    return _STATUS_WORDS.get(outcome.status, outcome.status)


def _session(outcome: SessionOutcome, limit: int) -> Tree:
    style = _STYLES.get(outcome.status, "yellow" if outcome.is_open else "green")
    line = parts.session_line(replace(outcome.session, mended=False))  # the status says that
    tree = Tree(Text.assemble((_word(outcome), style), "  ", line))
    if outcome.detail:
        tree.add(Text(safe(outcome.detail, 2 * EXCERPT), "yellow"))
    ordered = sorted(outcome.messages, key=lambda each: each.fate != "open")
    parts.add_all(tree, ordered, _message, limit)
    return tree


def _message(message: SuspectMessage) -> Text:
    fate = "review" if message.fate == "open" else message.fate
    shown = "" if message.text is None else f"  {quote(message.text)}"
    label = f"  {message.id}  {message.grade}, {message.role}"
    return Text.assemble((fate, _FATE_STYLES.get(message.fate, "dim")), label, shown)
