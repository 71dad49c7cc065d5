"""What text search looks at. The index and the final check both use these forms.

SQLite works a span's text out again to take it from the index. So a release that changes these
forms must rebuild the index, or erased words could stay in it.
"""

from collections.abc import Callable, Container, Iterable

from whowrote.evidence import events as ev
from whowrote.evidence.content import texts_of
from whowrote.evidence.disguises import may_be_disguised, plain_readings
from whowrote.evidence.escapes import unescaped
from whowrote.evidence.ids import column


def fold(text: str) -> str:
    return column(text.casefold())


def searchable(content: ev.Content | None) -> str:
    """Return a string's own text, and for any other value its JSON as well."""
    if content is None or (text := content.json) is None:
        return ""
    is_string = text.startswith('"')
    if "\\" not in text and content.form != "bytes":
        return text[1:-1] if is_string else text
    texts = texts_of(content)
    decoded = (plain for each in texts if "\\" in each and (plain := unescaped(each)) != each)
    return "\n".join([*texts, *decoded, *([] if is_string else [text])])


def searchable_value(content: ev.Content | None) -> str:
    """Return the text of a record's value, followed by its disguised lines in plain.

    Those let the sweep find a disguised copy. Sources and answers have none, as they are most of
    the text that arrives.
    """
    own = searchable(content)
    if content is None or not ("\n" in own or may_be_disguised(own)):
        return own
    return "\n".join([own, *plain_readings(texts_of(content))])


def tool_name(source: str) -> str:
    """Return a source's name for searching, or "" for "user", which nearly every turn has."""
    return "" if source == "user" else source


def text_of(events: Iterable[ev.Event], without: Container[int] = ()) -> str:
    """Return the names and values in these events, except contents whose `id()` is in `without`."""
    texts: list[str | None] = []

    def add(content: ev.Content | None, read: Callable[[ev.Content], str]) -> None:
        if content is not None and id(content) not in without:
            texts.append(read(content))

    def add_seen(results: Iterable[ev.Seen]) -> None:
        for seen in results:
            if seen.content is not None and seen.content.json is not None:
                texts.append(seen.key)
                add(seen.content, searchable_value)

    for event in events:
        if type(event) is ev.ForeignSpan:
            for change in event.changes:
                texts.append(change.key)
                add(change.content, searchable_value)
            for name, content in event.sources:
                texts.append(tool_name(name))
                add(content, searchable)
            add(event.answer, searchable)
            if event.seen:
                add_seen(event.seen)
        elif type(event) is ev.ReadEvent:
            add_seen(event.seen)
        elif type(event) is ev.Intent:
            texts.append(event.key)
            add(event.content, searchable_value)
        elif type(event) is ev.Outcome:
            add(event.content, searchable_value)
        elif type(event) is ev.SourceEvent:
            texts.append(tool_name(event.name))
            add(event.content, searchable)
        elif type(event) is ev.AnswerEvent:
            add(event.content, searchable)
    return fold("\n".join(dict.fromkeys(filter(None, texts))))
