"""Takes suspended statements out of a value, and leaves its shape as programs expect it."""

from collections.abc import Container, Iterable
from typing import Any, NamedTuple

from whowrote.evidence.suspensions import mark_of
from whowrote.rules.authorship import wording_of
from whowrote.rules.reverting import ABSENT, RevertConflict, revert, without
from whowrote.rules.statements import Sentence, Text


class Withheld(NamedTuple):
    kept: Any  # JSON data, or `ABSENT` if nothing can be kept
    positions: tuple[int, ...]  # of what was taken out, among the value's sentences


def statement_mark(record: str, sentence: Sentence) -> str:
    return mark_of(record, *wording_of(sentence))


def withhold(data: Any, records: Iterable[tuple[str, Container[str]]]) -> Withheld | None:
    """Return a value without the statements marked for these records, or None if it has none."""
    text, marked = Text.of_data(data), [*records]
    positions = tuple(
        at
        for at, sentence in enumerate(text.sentences)
        if any(statement_mark(record, sentence) in marks for record, marks in marked)
    )
    if not positions:
        return None
    bad = {wording_of(text.sentences[at]) for at in positions}
    if all(wording_of(each) in bad for each in text.prose.sentences):
        return Withheld(ABSENT, positions)
    try:
        kept = without(data, lambda sentence: wording_of(sentence) in bad)
    except (RevertConflict, RecursionError):
        return Withheld(ABSENT, positions)
    if kept is ABSENT or any(wording_of(each) in bad for each in Text.of_data(kept).sentences):
        return Withheld(ABSENT, positions)
    return Withheld(_with_every_field(data, kept), positions)


def _with_every_field(whole: Any, kept: Any) -> Any:
    """Add back, empty, each field that lost all its content. A program may rely on the field."""
    if not (isinstance(whole, dict) and isinstance(kept, dict)):
        return kept
    return {
        name: _with_every_field(item, kept[name]) if name in kept else _emptied(item)
        for name, item in whole.items()
    }


def _emptied(item: Any) -> Any:
    if isinstance(item, dict):
        return {name: _emptied(each) for name, each in item.items()}
    return type(item)() if isinstance(item, str | list) else None


def put_back(lost: Iterable[Sentence], whole: Any, present: Any) -> Any:
    """Return the present value with `lost` statements of `whole` restored, or `ABSENT` if it fails.

    Withholding them was an edit of the earlier value, so reverting that edit puts them back.
    """
    wordings = {*map(wording_of, lost)}
    try:
        if present is ABSENT:
            value = _with_every_field(
                whole, without(whole, lambda s: wording_of(s) not in wordings)
            )
        else:
            kept = without(whole, lambda sentence: wording_of(sentence) in wordings)
            served = _emptied(whole) if kept is ABSENT else _with_every_field(whole, kept)
            value = revert(whole, served, present)
    except RevertConflict:
        return ABSENT
    if value is ABSENT:
        return ABSENT
    wanted = wordings.union(
        map(wording_of, () if present is ABSENT else Text.of_data(present).sentences)
    )
    return (
        value
        if wanted <= {wording_of(s.sentence) for s in Text.of_data(value).statements}
        else ABSENT
    )
