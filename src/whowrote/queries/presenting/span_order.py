"""The order in which a trace's spans are listed."""

from collections.abc import Iterator

from whowrote.queries.results import Span


def nested(spans: list[Span], deepest: int) -> Iterator[tuple[Span, int]]:
    """Yield each span with its depth, parents before their children.

    A span counts as a root if its parent is missing, or is one of its own descendants.
    """
    ordered = sorted(spans, key=lambda span: span.began)
    ids = {span.span for span in spans}
    children: dict[str | None, list[Span]] = {}
    for span in ordered:
        children.setdefault(span.parent if span.parent in ids else None, []).append(span)
    stack = [(span, 0) for span in reversed([*children.get(None, []), *ordered])]
    listed: set[int] = set()
    while stack:
        span, depth = stack.pop()
        if id(span) not in listed:
            listed.add(id(span))
            yield span, min(depth, deepest)
            stack += ((child, depth + 1) for child in reversed(children.pop(span.span, [])))
