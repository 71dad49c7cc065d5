"""What text search looks at. The index and the final check both use these forms.

SQLite works a span's text out again to take it from the index. So a release that changes these
forms must rebuild the index, or erased words could stay in it.
"""

from collections.abc import Container, Iterable, Iterator

from whowrote.evidence import events as ev
from whowrote.evidence.content import texts_of
from whowrote.evidence.disguises import may_be_disguised, plain_readings
from whowrote.evidence.ids import column


def fold(text: str) -> str:
    return column(text.casefold())


def searchable(content: ev.Content | None) -> str:
    """Return a string's own text, and for any other value its JSON as well.

    Disguised lines are added in plain, so that the sweep finds a copy of the poison in them.
    """
    if content is None or (text := content.json) is None:
        return ""
    is_string = text.startswith('"')
    if "\\" not in text and content.form != "bytes":
        own = text[1:-1] if is_string else text
        if not may_be_disguised(text):
            return own
        return "\n".join([own, *plain_readings(texts_of(content))])
    texts = texts_of(content)
    return "\n".join([*texts, *plain_readings(texts), *([] if is_string else [text])])


def tool_name(source: str) -> str:
    """Return a source's name for searching, or "" for "user", which nearly every turn has."""
    return "" if source == "user" else source


def text_of(events: Iterable[ev.Event], without: Container[int] = ()) -> str:
    """Return the names and values in these events, except contents whose `id()` is in `without`."""
    texts = [
        piece if isinstance(piece, str) else searchable(piece)
        for piece in _pieces(events)
        if piece and id(piece) not in without
    ]
    return fold("\n".join(dict.fromkeys(filter(None, texts))))


def _pieces(events: Iterable[ev.Event]) -> list[str | ev.Content | None]:
    pieces: list[str | ev.Content | None] = []
    for event in events:
        if type(event) is ev.ForeignSpan:
            for change in event.changes:
                pieces += change.key, change.content
            for name, content in event.sources:
                pieces += tool_name(name), content
            pieces.append(event.answer)
            if event.seen:
                pieces += _seen(event.seen)
        elif type(event) is ev.ReadEvent:
            pieces += _seen(event.seen)
        elif type(event) is ev.Intent:
            pieces += event.key, event.content
        elif type(event) is ev.SourceEvent:
            pieces += tool_name(event.name), event.content
        elif type(event) is ev.AnswerEvent or type(event) is ev.Outcome:
            pieces.append(event.content)
    return pieces


def _seen(results: Iterable[ev.Seen]) -> Iterator[str | ev.Content | None]:
    for seen in results:
        if seen.content is not None and seen.content.json is not None:
            yield from (seen.key, seen.content)
