"""Prints the results of `blame` and `log`."""

from rich.text import Text
from rich.tree import Tree

from whowrote.cli.terminal import console, count, safe
from whowrote.cli.views import parts
from whowrote.queries.results import Blame, Carried, Log, Revision
from whowrote.rules.inputs import EXPLAINS

DEPTH, INPUTS_SHOWN = 4, 3
_LEADS = {
    "source": "a source did. Written after it in the same turn:",
    "answer": "an answer did. Read before it:",
}
_NAMED = {"session": "Written in that session:", "finding": "That finding is about:"}


def _denial(blame: Blame, user: str | None) -> str:
    """Return the line that says no memory holds the text, and how many a filter left out."""
    if not blame.filtered_out:
        return f"No memory {'so far ' * bool(blame.more)}holds that text"
    whose = f"{safe(user, 60)}'s memories" if user else "the memories that fit those filters"
    return f"None of {whose} holds that text ({blame.filtered_out:,} or more filtered out)"


def no_match(blame: Blame, user: str | None) -> str:
    if blame.filtered_out:
        return f"{_denial(blame, user)}, and nothing else fits those filters. Try it without them."
    return (
        "No memory, source or answer holds that, of those whose text was kept and that fit the "
        "filters. `whowrote why` takes looser words."
    )


def print_blame(blame: Blame, query: str, user: str | None = None) -> None:
    out = console()
    if blame.matched_by in _NAMED:
        turns = Text(", ").join(map(parts.ident, blame.turns))
        out.print(Text(f"{count(len(blame.turns), 'turn')}: ") + turns if turns else "No turn.")
        out.print(f"\n{_NAMED[blame.matched_by]}{'' if blame.matches else ' no memory.'}")
    if blame.matched_by in _LEADS:
        found = [(s.turn, parts.source_line(s, query)) for s in blame.sources]
        found += [(a.turn, parts.answer_line(a, query)) for a in blame.answers]
        for turn, line in found:
            out.print(Text.assemble("turn ", parts.ident(turn), "  ", line))
        lead = f"{_denial(blame, user)}, but"
        out.print(f"\n{lead} {_LEADS[blame.matched_by]}{'' if blame.matches else ' nothing.'}")
    known = {revision.revision: revision for revision in (*blame.matches, *blame.ancestors)}
    for position, revision in enumerate(blame.matches):
        tree = Tree(parts.headline(revision, query))
        _add_story(tree, revision, query, known, set(), DEPTH)
        if carried := blame.carried.get(revision.revision):
            tree.add(_carried_line(carried, is_cut=bool(blame.more)))
        elif revision.replaced_by:
            tree.add(parts.replacement_line(revision.replaced_by))
        if len(revision.origins) > 1:
            ids = Text(", ").join(map(parts.ident, revision.origins[:8]))
            rest = len(revision.origins) - 8
            tree.add(Text.assemble("origins: turns ", ids, f" and {rest:,} more" * (rest > 0)))
        out.print(*[""] * bool(position), tree)
    if blame.more:
        out.print(Text("… there may be newer matches: raise --limit, or use --json", "dim"))


def _carried_line(carried: Carried, *, is_cut: bool) -> Text:
    kept = Text(f"the text was kept in {count(carried.count, 'later revision')}, up to ")
    kept += parts.ident(carried.last)
    if carried.removed_by and not is_cut:
        return kept + Text("; ") + parts.replacement_line(carried.removed_by)
    standing = {"yes": "current", "unknown": "perhaps current", "no": "at least"}[carried.current]
    return kept + Text("  ") + parts.graded(standing)


def _add_story(
    tree: Tree,
    revision: Revision,
    query: str,
    known: dict[str, Revision],
    told: set[str],
    depth: int,
) -> None:
    told.add(revision.revision)
    writer = tree.add(parts.author(revision))
    shown = [parent for parent in revision.parents if parent.revision in known][:10]
    _add_inputs(writer, revision, query, {parent.revision for parent in shown})
    for parent in shown:
        how = "perhaps " * (not parent.proved) + parts.HOW[parent.basis]
        branch = tree.add(Text(f"{how} ") + parts.headline(known[parent.revision], query))
        if depth > 1 and parent.revision not in told:
            _add_story(branch, known[parent.revision], query, known, told, depth - 1)
    if len(revision.parents) > len(shown):
        tree.add(Text(f"… {count(len(revision.parents) - len(shown), 'more parent')}", "dim"))


def _add_inputs(writer: Tree, revision: Revision, query: str, parents: set[str]) -> None:
    """Add a revision's best inputs other than its parents, or else its last sources."""
    ranked = [each for each in revision.inputs if each.revision not in parents][:INPUTS_SHOWN]
    for each in ranked:
        writer.add(parts.input_line(each, query))
    unranked = [] if any(each.score >= EXPLAINS for each in revision.inputs) else revision.sources
    names = [each.name for each in ranked if each.kind == "source"]
    unranked = [source for source in unranked if source.name not in names]
    for source in unranked:
        writer.add(Text("had in view ", "dim") + parts.source_line(source, query))
    others = len(revision.sources) + revision.more_sources - len(names) - len(unranked)
    if others > 0:
        writer.add(Text(f"… and {count(others, 'other source')}", "dim"))


def print_log(log: Log, *, with_diffs: bool) -> None:
    out = console()
    if log.more:
        out.print(Text(f"… at least {log.more:,} earlier: raise --limit, or use --json", "dim"))
    for entry in log.revisions:
        tree = Tree(parts.headline(entry))
        tree.add(parts.author(entry) + Text(f"  {count(entry.reads, 'read')}", "dim"))
        if with_diffs and any(not line.startswith("+") for line in entry.diff):
            tree.add(parts.diff_lines(entry.diff))
        out.print(tree)
