"""Writes to the terminal. Memory content is attacker-written, so here it always stays text."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text

from whowrote.queries.presenting.display import count as count
from whowrote.queries.presenting.display import safe as safe
from whowrote.queries.presenting.display import to_json as to_json
from whowrote.queries.presenting.excerpts import Excerpt, of_match, spelt

if TYPE_CHECKING:
    from whowrote.remedy.live.steps import Progress

EXCERPT = 200


def console(*, stderr: bool = False) -> Console:
    """Return a console that ignores markup. In a pipe it wraps no lines, so that `grep` works."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 10_000
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def quote(value: Any, around: str = "") -> str:
    """Give a value in one line. Of a long one, give the start, or the part that holds `around`."""
    text = one_line(of_match(spelt(value), around, EXCERPT))
    return f'"{text}"' if isinstance(value, str) else text


def one_line(part: Excerpt) -> str:
    skipped = f"(+{part.skipped:,} characters) …" * bool(part.skipped)
    left = f"… (+{part.left:,} characters)" * bool(part.left)
    return safe(f"{skipped}{part.before}{part.marked}{part.after}{left}")


def when(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}"


def complain(message: str) -> None:
    print(f"whowrote: {safe(message)}", file=sys.stderr)


def note_left_out(before: datetime | None, unjudged: int, as_json: bool) -> None:
    if before and not as_json:
        complain(f"Turns from before {when(before)} were pruned, but for what was still live.")
    if unjudged and not as_json:
        complain(
            f"This leaves out {unjudged:,} trace(s) that are not judged. See `whowrote audit`."
        )


def suggest(command: str, purpose: str, lead: str = "Next") -> None:
    """Print a command to run next. It is left to the terminal to wrap, so it copies as one line."""
    line = Text.assemble(f"\n{lead}: ", (safe(command), "bold cyan"), (f"   {purpose}", "dim"))
    console().print(line, soft_wrap=True)


def print_json(result: object) -> None:
    print(to_json(result, 2 if sys.stdout.isatty() else None))


@contextmanager
def progress(what: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Give a function that advances a bar. The bar is drawn only if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    terminal = console(stderr=True)
    with Progress(*columns, console=terminal, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(safe(what)), total=total)
        yield lambda amount: bar.advance(task, amount)


@contextmanager
def stages() -> Iterator["Progress"]:
    """Give a function that draws one bar for each stage of a long run."""
    with ExitStack() as stack:
        name, reached = "", 0
        advance: Callable[[int], None] = lambda _: None  # noqa: E731

        def tell(stage: str, done: int, total: int | None) -> None:
            nonlocal name, reached, advance
            if stage != name or done < reached:
                stack.close()
                name, reached, advance = stage, 0, stack.enter_context(progress(stage, total))
            advance(done - reached)
            reached = done

        yield tell
