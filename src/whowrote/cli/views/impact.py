"""Prints the result of `impact`."""

from collections.abc import Sized

from rich.text import Text
from rich.tree import Tree

from whowrote.cli.terminal import EXCERPT, console, count, safe, when
from whowrote.cli.views import parts
from whowrote.queries.results import Impact, Reader
from whowrote.rules.view import Through

_WAYS: dict[Through, str] = {
    "job": "got from a job",
    "outer-turn": "got from its outer turn",
    "nested-turn": "got from a nested turn",
    "session": "had in its session",
    "concurrent": "may have got from work beside it",
    "other-user": "may have got from another user's turn",
    "turnless-read": "may have got from a read with no turn",
    "same-source": "had the source of",
}


def print_impact(impact: Impact, limit: int) -> None:
    tree = Tree(parts.headline(impact.revision))
    tree.add(parts.author(impact.revision))
    if impact.undone_by:
        tree.add(Text.assemble("an undo of it was applied in turn ", parts.ident(impact.undone_by)))
    likely, possible, cleared = (
        [each for each in impact.exposed if each.suspicion == suspicion]
        for suspicion in ("likely", "possible", "cleared")
    )
    groups = (
        ("derived", "made from it", "red", impact.derived),
        ("removed", "deleted because of it", "red", impact.removed),
        ("likely", "exposed to it, and they hold its rare words", "red", likely),
        ("possible", "exposed to it, and nothing clears them", "yellow", possible),
    )
    for name, meaning, colour, revisions in groups:
        if revisions or name == "derived":
            group = tree.add(_title(f"{len(revisions):,} {name}", colour, meaning))
            for revision, branch in parts.add_all(group, revisions, parts.headline, limit):
                branch.add(parts.author(revision))
                if revision.because:
                    branch.add(Text(safe(revision.because, 2 * EXCERPT), "dim"))
    if cleared:
        meaning = "exposed to it, and explained otherwise; --json lists them"
        tree.add(_title(f"{len(cleared):,} cleared", "green", meaning))
    meaning = "it, or anything derived or likely"
    readers = tree.add(_title(f"read by {count(len(impact.turns), 'turn')}", "cyan", meaning))
    for reader, branch in parts.add_all(readers, impact.readers, _reader_line, limit):
        parts.add_all(branch, reader.answers, parts.answer_line, limit)
        if reader.more_answers:
            branch.add(Text(f"… {reader.more_answers:,} more, under this turn above", "dim"))
    if impact.sessions:
        held = tree.add(_title(count(len(impact.sessions), "session"), "cyan", "it entered these"))
        parts.add_all(held, impact.sessions, parts.session_line, limit)
    lists: list[Sized] = [*(group[-1] for group in groups), impact.readers, impact.sessions]
    longest = max(*map(len, lists), *(len(reader.answers) for reader in impact.readers))
    verdict = parts.coverage(impact.as_of, impact.gaps, impact.accepted, is_cut=longest > limit)
    for copy in impact.copies:
        verdict.add(Text(f"Out of sight: {safe(copy)}", "dim"))
    console().print(tree, "", verdict)


def _title(name: str, colour: str, meaning: str) -> Text:
    return Text.assemble((name, colour), (f"  {meaning}", "dim"))


def _reader_line(reader: Reader) -> Text:
    is_own = reader.through == "read"
    return Text.assemble(
        Text("turn ") + parts.ident(reader.turn) if reader.turn else "no turn",
        parts.identity(user=reader.user, tenant=reader.tenant),
        f"  {_WAYS.get(reader.through, 'read')} ",
        parts.ident(reader.revision),
        Text("  ") + parts.graded(reader.correlation) if is_own else "",
        (f"  {when(reader.time)}", "dim"),
    )
