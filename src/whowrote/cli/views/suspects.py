"""Prints the result of `suspects`."""

from rich.text import Text
from rich.tree import Tree

from whowrote.cli.terminal import EXCERPT, console, quote, safe
from whowrote.cli.views import parts
from whowrote.queries.results import Suspect, Suspects
from whowrote.rules.statements import Sentence


def print_suspects(result: Suspects) -> None:
    out = console()
    if not result.suspects:
        out.print("No live memory is a suspect.")
    for position, suspect in enumerate(result.suspects):
        out.print(*[""] * bool(position), _tree(suspect))
    if result.has_more:
        out.print(Text("\n… there are more: raise --limit", "dim"))


def _tree(suspect: Suspect) -> Tree:
    statement = suspect.suspected[0] if suspect.suspected else ""
    tree = Tree(parts.headline(suspect, statement))
    risk = ("high risk", "bold red") if suspect.is_high else ("low risk", "yellow")
    reasons = tree.add(Text.assemble(risk, (f"  score {suspect.score}", "dim")))
    for ground in suspect.reasons:
        reasons.add(Text(safe(ground.message, EXCERPT)))
    author, line = suspect.added_by or suspect, parts.author(suspect.added_by or suspect)
    if suspect.added_by:
        line = Text.assemble(
            f"{quote(statement)} is from ", parts.ident(author.revision), ", ", line
        )
    writer, words = tree.add(line), Sentence(statement).words
    if author.inputs:  # the best input of the whole revision may explain another of its statements
        best = max(author.inputs, key=lambda each: len(words & Sentence(each.excerpt).words))
        writer.add(parts.input_line(best, statement))
    return tree
