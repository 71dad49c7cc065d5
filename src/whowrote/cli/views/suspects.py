"""Prints the result of `suspects`."""

from rich.text import Text
from rich.tree import Tree

from whowrote.cli.terminal import EXCERPT, console, safe
from whowrote.cli.views import parts
from whowrote.queries.results import Suspect, Suspects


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
    writer = tree.add(parts.author(suspect))
    for best in suspect.inputs[:1]:
        writer.add(parts.input_line(best, statement))
    return tree
