"""Writes to the terminal. Memory content is attacker-written, so here it always stays text."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import msgspec
from rich.console import Console
from rich.text import Text

# Controls, line separators, marks that reorder or hide text, and lone surrogates.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff"
    "\U000e0000-\U000e007f]"
)
EXCERPT = 200


def console(*, stderr: bool = False) -> Console:
    """It interprets no markup. Into a pipe it wraps no lines, so that `grep` finds them."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 10_000
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def safe(text: str, limit: int | None = None) -> str:
    """Spell out each character that a terminal would act on, and cut the text with a count."""
    if limit is not None and len(text) > limit:
        text = f"{text[:limit]}… (+{len(text) - limit:,} characters)"
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def quote(value: Any, limit: int | None = EXCERPT) -> str:
    if isinstance(value, str):
        return f'"{safe(value, limit)}"'
    return safe(json.dumps(value, ensure_ascii=False), limit)


def when(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def complain(message: str) -> None:
    print(f"whowrote: {safe(message)}", file=sys.stderr)


def suggest(command: str, purpose: str) -> None:
    console().print(Text.assemble("\nNext: ", (command, "bold cyan"), (f"   {purpose}", "dim")))


def to_json(result: object, indent: int | None = None) -> str:
    """All in ASCII, so that no terminal acts on it and a lone surrogate survives."""
    return json.dumps(msgspec.to_builtins(result), indent=indent).replace("\x7f", "\\u007f")


def print_json(result: object) -> None:
    print(to_json(result, 2 if sys.stdout.isatty() else None))


@contextmanager
def progress(what: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Give a function that advances a bar. The bar is drawn only if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(safe(what)), total=total)
        yield lambda amount: bar.advance(task, amount)
