"""Prints the results of `why` and `blame --lines`."""

from collections.abc import Iterator

from rich.cells import cell_len, set_cell_size
from rich.text import Text
from rich.tree import Tree

from whowrote.cli.terminal import console, count, quote, safe, when
from whowrote.cli.views import parts
from whowrote.queries.presenting.display import HOW_IT_WENT, field_name, standing
from whowrote.queries.results import Cause, Hop, Input, Revision, Statement, Unexplained, Why
from whowrote.rules.inputs import EXPLAINS

#: A long path is shortened to this many steps at each end.
HOPS_AT_EACH_END = 3
_NAME_WIDTH = 24


def nothing_fits(why: Why, *, is_filtered: bool) -> str:
    return (
        f"No memory, answer or source {'within those filters ' * is_filtered}fits those words well "
        f"(looked for: {', '.join(why.words)}). Try words that the agent itself used"
        f"{', or leave out the filters' * is_filtered}."
    )


def print_why(why: Why) -> None:
    out = console()
    for number, cause in enumerate(why.causes, 1):
        out.print(*[""] * (number > 1), _cause_tree(number, cause))
    if why.causes and why.has_more:
        out.print(Text("\n… there may be weaker causes: raise --limit, or use --json", "dim"))
    if why.answers:
        out.print(
            *[""] * bool(why.causes),
            "No memory explains these answers, which also fit:"
            if why.causes
            else "No memory explains the answers that fit:",
        )
    for answer in why.answers:
        out.print(_answer_tree(answer))
    if why.sources:
        out.print(*[""] * bool(why.answers), "No memory fits, but these sources do:")
    for source in why.sources:
        who = f"  turn {source.turn[: parts.SHORT_ID]}{parts.identity(user=source.user)}"
        name, said = (safe(source.name, 60), "magenta"), f"  {quote(source.statement)}"
        out.print(Text.assemble("source ", name, said, (f"{who}  {when(source.time)}", "dim")))


def _cause_tree(number: int, cause: Cause) -> Tree:
    standing = ("still in memory", "red") if cause.is_held else ("no longer in this record", "dim")
    head = [parts.ident(cause.revision), parts.place(cause), Text(quote(cause.statement))]
    tree = Tree(Text(f"{number}. ", "bold") + Text("  ").join([*head, Text(*standing)]))
    tree.add(parts.author(cause))
    if cause.source:
        tree.add(_source_line(cause.source))
    elif cause.turn:
        tree.add(Text("no recorded source explains it", "dim"))
    for line in _path_lines(cause.path[1:]):
        tree.add(line)
    tree.add(Text(f"matched: {safe(', '.join(cause.words))}  score {cause.score:.2f}", "dim"))
    return tree


def _source_line(source: Input) -> Text:
    name = Text(safe(source.name, 60), "magenta")
    return Text.assemble(_grade(False), "taken from source ", name, f"  {quote(source.excerpt)}")


def _grade(proved: bool) -> Text:
    return Text("proved  ", "green") if proved else Text("likely  ", "yellow")


def _path_lines(hops: list[Hop]) -> Iterator[Text]:
    if len(hops) <= 2 * HOPS_AT_EACH_END + 1:
        yield from map(_hop_line, hops)
        return
    hidden = hops[HOPS_AT_EACH_END:-HOPS_AT_EACH_END]
    likely = sum(not hop.proved for hop in hidden)
    yield from map(_hop_line, hops[:HOPS_AT_EACH_END])
    yield Text(f"… {len(hidden):,} more steps, {likely:,} of them only likely: use --json", "dim")
    yield from map(_hop_line, hops[-HOPS_AT_EACH_END:])


def _hop_line(hop: Hop) -> Text:
    line = _grade(hop.proved) + Text(f"{HOW_IT_WENT[hop.how]} ")
    if hop.revision:
        line += Text.assemble(parts.ident(hop.revision), "  ", (safe(hop.name or "", 80), "bold"))
    else:
        line += Text("an answer", "cyan")
    line.append(f"  {quote(hop.text)}")
    if hop.turn:
        line.append(f"  turn {hop.turn[: parts.SHORT_ID]}{parts.identity(user=hop.user)}", "dim")
    return line


def _answer_tree(answer: Unexplained) -> Tree:
    who = f"  turn {answer.turn[: parts.SHORT_ID]}{parts.identity(user=answer.user)}"
    head = (
        ("answer", "cyan"),
        f"  {quote(answer.statement)}",
        (f"{who}  {when(answer.time)}", "dim"),
    )
    tree = Tree(Text.assemble(*head))
    for source in [each for each in answer.inputs if each.kind == "source"][:1]:
        tree.add(_source_line(source))
    if answer.in_prompt and not answer.inputs:
        tree.add(Text("its prompt held ") + Text(", ").join(map(parts.ident, answer.in_prompt)))
    return tree


def print_lines(revision: Revision) -> None:
    """Print in `git blame`'s order: the revision, who and when, the place, and the statement."""
    out, statements = console(), revision.statements
    out.print(parts.headline(revision) if not statements else _title(revision), soft_wrap=True)
    rows = [_cells(statement) for statement in statements]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for statement, row in zip(statements, rows, strict=True):
        id, turn, user, time, source, place = map(set_cell_size, row, widths)
        lines.append(
            Text.assemble(
                (id, "yellow"),
                f" ({turn} {user} ",
                (time, "dim"),
                " ",
                (source, "magenta"),
                f" {place}) {safe(statement.text)}",
            )
        )
    out.print(Text("\n").join(lines), soft_wrap=True)
    _print_long_names(statements)
    if not all(statement.proved for statement in statements):
        out.print(Text("^ or earlier: a value before it was pruned, erased or not kept", "dim"))


def _title(revision: Revision) -> Text:
    authors = len({statement.revision for statement in revision.statements})
    summary = f"{count(len(revision.statements), 'statement')} from {count(authors, 'revision')}"
    return Text.assemble(
        parts.ident(revision.revision),
        "  ",
        parts.place(revision),
        (f"  {standing(revision)}, {summary}\n", "dim"),
        ("revision (turn, user, time, likely source, line) statement", "dim"),
    )


def _source_name(statement: Statement) -> str:
    best = statement.inputs[0] if statement.inputs else None
    return safe(best.name) if best and best.score >= EXPLAINS else "-"


def _print_long_names(statements: list[Statement]) -> None:
    """Spell out each source whose name was cut short in its column, as a page's address is."""
    for name in dict.fromkeys(map(_source_name, statements)):
        if _short(name) != name:
            line = Text.assemble((f"{_short(name)} is ", "dim"), (name, "magenta"))
            console().print(line, soft_wrap=True)


def _cells(statement: Statement) -> tuple[str, ...]:
    return (
        "^" * (not statement.proved) + statement.revision[: parts.SHORT_ID],
        (statement.turn or "no turn")[: parts.SHORT_ID],
        _short(safe(statement.user or "-")),
        when(statement.time),
        _short(_source_name(statement)),
        safe(field_name(statement)),
    )


def _short(name: str) -> str:
    return name if len(name) <= _NAME_WIDTH else f"…{name[1 - _NAME_WIDTH :]}"
