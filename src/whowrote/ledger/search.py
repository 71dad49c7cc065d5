"""What text search looks at. The index and the final check both use these forms."""

from collections.abc import Iterable, Iterator

from whowrote.evidence import events as ev
from whowrote.evidence.content import texts_of
from whowrote.evidence.ids import column

_WITH_CONTENT = ev.Answer, ev.Outcome


def fold(text: str) -> str:
    return column(text.casefold())


def searchable(content: ev.Content | None) -> str:
    """Return a string's own text, and for any other value its JSON as well."""
    if content is None or (text := content.json) is None:
        return ""
    is_string = text.startswith('"')
    if "\\" not in text and content.form != "bytes":
        return text[1:-1] if is_string else text
    return "\n".join([*texts_of(content), *([] if is_string else [text])])


def tool_name(source: str) -> str:
    """Return a source's name for searching. Nearly every turn has the user's words."""
    return "" if source == "user" else source


def text_of(events: Iterable[ev.Event]) -> str:
    return fold("\n".join(dict.fromkeys(filter(None, _pieces(events)))))


def _pieces(events: Iterable[ev.Event]) -> Iterator[str | None]:
    for event in events:
        if type(event) is ev.Span:
            for change in event.changes:
                yield from (change.key, searchable(change.content))
            for name, content in event.sources:
                yield from (tool_name(name), searchable(content))
            yield searchable(event.answer)
            yield from _seen(event.seen)
        elif type(event) is ev.Read:
            yield from _seen(event.seen)
        elif type(event) is ev.Intent:
            yield from (event.key, searchable(event.content))
        elif type(event) is ev.Source:
            yield from (tool_name(event.name), searchable(event.content))
        elif isinstance(event, _WITH_CONTENT):
            yield searchable(event.content)


def _seen(results: Iterable[ev.Seen]) -> Iterator[str | None]:
    for seen in results:
        if seen.content is not None and seen.content.json is not None:
            yield from (seen.key, searchable(seen.content))
